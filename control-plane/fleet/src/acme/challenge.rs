//! Gets an answer onto the gateways before the CA asks for it, since it asks only once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::time::sleep;

use super::replicas::others_serve;
use crate::Gateways;
use crate::store::Store;

const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_mins(1);
const MAX_TOKEN: usize = 1024;

/// An answer that is served until this is dropped.
pub struct ServedChallenge<'a> {
    gateways: &'a Gateways,
    token: String,
}

impl<'a> ServedChallenge<'a> {
    pub async fn everywhere(
        gateways: &'a Gateways,
        store: &Arc<Store>,
        token: &str,
        answer: &str,
    ) -> anyhow::Result<Self> {
        // It becomes part of a route (RFC 8555, section 8.3).
        let is_base64url = |b: u8| b.is_ascii_alphanumeric() || b"-_".contains(&b);
        ensure!(
            (1..=MAX_TOKEN).contains(&token.len()) && token.bytes().all(is_base64url),
            "the CA's token is malformed"
        );
        let token = token.to_owned();
        gateways.runtime.send_modify(|runtime| {
            runtime.challenges.insert(token.clone(), answer.to_owned());
        });
        let served = Self { gateways, token };
        let generation = gateways.publish().await?;
        let started = Instant::now();
        loop {
            let nodes = gateways.serving();
            let late = nodes.iter().find(|node| node.generation < Some(generation));
            let cause = match late {
                Some(node) => format!("node {} did not take the challenge", node.id),
                None if nodes.is_empty() => "no Envoy is connected".to_owned(),
                None if !others_serve(store, &served.token) => {
                    "another replica's Envoys did not take the challenge".to_owned()
                }
                None => return Ok(served),
            };
            ensure!(started.elapsed() < PATIENCE, cause);
            sleep(POLL).await;
        }
    }
}

impl Drop for ServedChallenge<'_> {
    fn drop(&mut self) {
        let runtime = &self.gateways.runtime;
        runtime.send_if_modified(|runtime| runtime.challenges.remove(&self.token).is_some());
    }
}

/// An order that nobody could answer would count against the CA's limits.
pub async fn until_a_gateway_serves(gateways: &Gateways) {
    while gateways.serving().is_empty() {
        sleep(POLL).await;
    }
}
