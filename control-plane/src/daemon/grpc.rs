//! The gRPC server, with all the services of the xDS port.

use std::sync::Arc;

use envoy_types::pb::envoy::service::metrics::v3::metrics_service_server::MetricsServiceServer;
use redan_fleet::{Fleet, events, limits};
use redan_translate::Feed;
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
    let (reputation, rollouts) = (fleet.reputation.clone(), fleet.rollouts.clone());
    let events = events::Service {
        hub: hub.clone(),
        recent: fleet.events.clone(),
        on_report: Arc::new(move |report| {
            let (feed, client) = (&report.feed, report.client);
            if report.has_trapped {
                rollouts.note_trap(feed, client.rank(), &client.id);
            }
            rollouts.note_tallies(feed, report.tallies.into_iter());
            reputation.note(*feed == Feed::Gateway, report.blocks.into_iter());
        }),
    };
    let router = redan_xds::server()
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
