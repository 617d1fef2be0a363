//! How the fleet's tasks change what gateways get, without knowing who builds it.

use std::sync::Arc;

use anyhow::Context;
use redan_config::Config;
use redan_translate::RuntimeState;
use redan_xds::{Hub, Node, Service};
use tokio::sync::{mpsc, oneshot, watch};

/// Asks for new snapshots. The answer is a generation that has all that changed before the request.
pub type PublishRequest = oneshot::Sender<anyhow::Result<u64>>;

/// A task's handle on what nodes are served.
#[derive(Clone)]
pub struct Gateways {
    pub hub: Arc<Hub>,
    /// The configuration that they are being served.
    pub config: watch::Receiver<Arc<Config>>,
    /// Each change is published, but only [`Self::publish`] waits for that.
    pub runtime: watch::Sender<RuntimeState>,
    pub requests: mpsc::Sender<PublishRequest>,
}

impl Gateways {
    /// One that has never accepted anything has no listener, and must not hold up the others.
    pub fn serving(&self) -> Vec<Node> {
        let mut nodes = self.hub.nodes();
        nodes.retain(|node| node.service == Service::Ads && node.generation.is_some());
        nodes
    }

    /// Returns a generation that has the runtime state and the roll-out as they are now.
    pub async fn publish(&self) -> anyhow::Result<u64> {
        let (request, answer) = oneshot::channel();
        _ = self.requests.send(request).await;
        answer.await.context("the control plane is stopping")?
    }
}
