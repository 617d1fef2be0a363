//! The gRPC server, with all the services of the xDS port.

use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::metrics::v3::metrics_service_server::MetricsServiceServer;
use redan_fleet::{Fleet, events, limits};
use redan_xds::transport::Incoming;
use redan_xds::{Ads, Ecds, Hub, MAX_MESSAGE_BYTES};
use tokio_stream::StreamExt;
use tonic::transport::Server;

pub fn serve(
    incoming: Incoming,
    hub: Arc<Hub>,
    fleet: &Fleet,
) -> impl Future<Output = anyhow::Result<()>> + use<> {
    let metrics = MetricsServiceServer::from_arc(fleet.stats.clone());
    let limits = limits::Service(fleet.limits.clone());
    let events = events::Service {
        hub: hub.clone(),
        reputation: fleet.reputation.clone(),
        rollouts: fleet.rollouts.clone(),
        recent: fleet.events.clone(),
    };
    let router = Server::builder()
        // A worker has one for each request that waits for a global limit.
        .max_concurrent_streams(1000)
        .http2_keepalive_interval(Some(Duration::from_secs(30)))
        // A ping waits behind the megabytes that a slow node has yet to read. Dropped for that, the
        // node would start its download again, and never finish.
        .http2_keepalive_timeout(Some(Duration::from_secs(60)))
        .add_service(Ads::new(hub.clone()))
        .add_service(Ecds::new(hub))
        .add_service(limits)
        .add_service(events)
        .add_service(metrics.max_decoding_message_size(MAX_MESSAGE_BYTES));
    let incoming = incoming.map(Ok::<_, std::io::Error>);
    async { Ok(router.serve_with_incoming(incoming).await?) }
}

/// For an Envoy that takes no traffic.
pub async fn serve_only_ads(incoming: Incoming, hub: Arc<Hub>) -> anyhow::Result<()> {
    let incoming = incoming.map(Ok::<_, std::io::Error>);
    let router = Server::builder().add_service(Ads::new(hub));
    Ok(router.serve_with_incoming(incoming).await?)
}
