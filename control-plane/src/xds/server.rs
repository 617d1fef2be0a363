//! The gRPC services: discovery, and the sink for Envoy's statistics.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use envoy_types::pb::envoy::config::core::v3::{self as core, node::UserAgentVersionType};
use envoy_types::pb::envoy::service::discovery::v3::aggregated_discovery_service_server::{
    AggregatedDiscoveryService, AggregatedDiscoveryServiceServer,
};
use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, DiscoveryRequest, DiscoveryResponse,
};
use envoy_types::pb::envoy::service::metrics::v3::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use envoy_types::pb::envoy::service::metrics::v3::{StreamMetricsMessage, StreamMetricsResponse};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::transport::Server;
use tonic::{Request, Status, Streaming};

use super::session::{Response, Session};
use super::{Hub, Kind, Node, Progress};
use crate::auth::{Incoming, Peer};
use crate::config::printable;
use crate::stats::Stats;

/// A large Envoy's statistics exceed tonic's default of 4 MiB.
const MAX_MESSAGE_BYTES: usize = 32 << 20;

pub async fn serve(incoming: Incoming, hub: Arc<Hub>) -> anyhow::Result<()> {
    let discovery = AggregatedDiscoveryServiceServer::new(Service(hub.clone()));
    let metrics = MetricsServiceServer::new(Service(hub));
    let router = Server::builder()
        .http2_keepalive_interval(Some(Duration::from_secs(30)))
        .http2_keepalive_timeout(Some(Duration::from_secs(5)))
        .add_service(discovery.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(metrics.max_decoding_message_size(MAX_MESSAGE_BYTES));
    let incoming = incoming.map(Ok::<_, std::io::Error>);
    router.serve_with_incoming(incoming).await?;
    Ok(())
}

struct Service(Arc<Hub>);

type Responses<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

#[tonic::async_trait]
impl AggregatedDiscoveryService for Service {
    type StreamAggregatedResourcesStream = Responses<DiscoveryResponse>;
    type DeltaAggregatedResourcesStream = Responses<DeltaDiscoveryResponse>;

    async fn stream_aggregated_resources(
        &self,
        request: Request<Streaming<DiscoveryRequest>>,
    ) -> Result<tonic::Response<Responses<DiscoveryResponse>>, Status> {
        let peer = Peer::of(&request)?;
        peer.require_gateway()?;
        // One queue keeps the order. Each type has at most one response in it.
        let (queue, responses) = mpsc::channel(Kind::ALL.len());
        tokio::spawn(attend(self.0.clone(), peer, request.into_inner(), queue));
        let responses = ReceiverStream::new(responses).map(|response| Ok(response.into()));
        Ok(tonic::Response::new(Box::pin(responses)))
    }

    async fn delta_aggregated_resources(
        &self,
        _: Request<Streaming<DeltaDiscoveryRequest>>,
    ) -> Result<tonic::Response<Responses<DeltaDiscoveryResponse>>, Status> {
        Err(Status::unimplemented(
            "set api_type to GRPC, not DELTA_GRPC",
        ))
    }
}

async fn attend(
    hub: Arc<Hub>,
    peer: Peer,
    mut requests: Streaming<DiscoveryRequest>,
    queue: mpsc::Sender<Response>,
) {
    let Ok(Some(first)) = requests.message().await else {
        return;
    };
    let node = describe(first.node.as_ref().unwrap_or(&core::Node::default()), &peer);
    let id = node.id.clone();
    tracing::info!("node {id} connected");
    let stream = hub.connect(node);
    converse(&hub, stream, first, requests, queue).await;
    hub.disconnect(stream);
    tracing::info!("node {id} disconnected");
}

/// Returns when the stream ends.
async fn converse(
    hub: &Hub,
    stream: u64,
    first: DiscoveryRequest,
    mut requests: Streaming<DiscoveryRequest>,
    queue: mpsc::Sender<Response>,
) -> Option<()> {
    let mut updates = hub.subscribe();
    let mut target = updates.borrow_and_update().clone();
    let mut session = Session::new(target.snapshot.clone());
    session.receive(&first);
    loop {
        for response in session.poll(Instant::now()) {
            queue.send(response).await.ok()?;
        }
        hub.report(stream, &target, session.progress());
        if session.has_accepted(Kind::Filter) {
            hub.record_purges(stream, target.purges);
        }
        let deadline = session.deadline();
        tokio::select! {
            request = requests.message() => session.receive(&request.ok()??),
            Ok(()) = updates.changed(), if session.is_idle() => {
                target = updates.borrow_and_update().clone();
                session.retarget(target.snapshot.clone());
            }
            Some(()) = sleep_until(deadline) => {}
        }
    }
}

async fn sleep_until(deadline: Option<Instant>) -> Option<()> {
    tokio::time::sleep_until(deadline?.into()).await;
    Some(())
}

fn describe(node: &core::Node, peer: &Peer) -> Node {
    let version = match &node.user_agent_version_type {
        Some(UserAgentVersionType::UserAgentBuildVersion(build)) => build.version.as_ref(),
        _ => None,
    };
    let has_v8 = (node.extensions.iter()).any(|found| found.name == "envoy.wasm.runtime.v8");
    Node {
        id: printable(&node.id),
        identity: peer.name(),
        envoy_version: version
            .map(|v| format!("{}.{}.{}", v.major_number, v.minor_number, v.patch)),
        lacks_v8: !has_v8 && !node.extensions.is_empty(),
        connected: Instant::now(),
        progress: Progress::Updating,
        generation: None,
        purges: 0,
    }
}

#[tonic::async_trait]
impl MetricsService for Service {
    async fn stream_metrics(
        &self,
        request: Request<Streaming<StreamMetricsMessage>>,
    ) -> Result<tonic::Response<StreamMetricsResponse>, Status> {
        let identity = Peer::of(&request)?.name();
        let mut messages = request.into_inner();
        let mut id = String::new();
        while let Some(message) = messages.message().await? {
            // Only a stream's first message names the node.
            if let Some(node) = message.identifier.and_then(|identifier| identifier.node) {
                id = printable(&node.id);
            }
            let values = message.envoy_metrics.iter().filter_map(|family| {
                let metric = family.metric.first()?;
                let counter = metric.counter.as_ref().and_then(|counter| counter.value);
                let value = counter.or(metric.gauge.as_ref().and_then(|gauge| gauge.value))?;
                Some((family.name(), value as u64))
            });
            self.0
                .record_stats((id.clone(), identity.clone()), Stats::new(values));
        }
        Ok(tonic::Response::new(StreamMetricsResponse {}))
    }
}
