//! Envoy's metrics service, by which gateways send their statistics.

use std::sync::Arc;

use envoy_types::pb::envoy::service::metrics::v3::metrics_service_server::MetricsService;
use envoy_types::pb::envoy::service::metrics::v3::{StreamMetricsMessage, StreamMetricsResponse};
use envoy_types::pb::io::prometheus::client::MetricFamily;
use tonic::{Request, Status, Streaming};

use super::Hub;
use crate::auth::Peer;
use crate::config::printable;
use crate::stats::{Histogram, Ledger, Stats, histogram};

pub struct Sink(pub Arc<Hub>);

#[tonic::async_trait]
impl MetricsService for Sink {
    async fn stream_metrics(
        &self,
        request: Request<Streaming<StreamMetricsMessage>>,
    ) -> Result<tonic::Response<StreamMetricsResponse>, Status> {
        let peer = Peer::of(&request)?;
        peer.require_gateway()?;
        let identity = peer.name();
        let mut messages = request.into_inner();
        let mut id = String::new();
        let (mut ledger, mut latency) = (Ledger::default(), None::<Histogram>);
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
            let mut stats = Stats::with_traffic(&Vec::from_iter(values), &mut ledger);
            if let Some(more) = message.envoy_metrics.iter().find_map(new_latencies) {
                latency.get_or_insert_default().add(more);
            }
            stats.latency.clone_from(&latency);
            self.0.record_stats((id.clone(), identity.clone()), stats);
        }
        Ok(tonic::Response::new(StreamMetricsResponse {}))
    }
}

/// Unlike a counter, a histogram holds only what has happened since the last message.
fn new_latencies(family: &MetricFamily) -> Option<Histogram> {
    let metric = (family.metric.first()).filter(|_| family.name() == histogram::STAT)?;
    let sent = metric.histogram.as_ref()?;
    let buckets = (sent.bucket.iter()).map(|b| (b.upper_bound(), b.cumulative_count()));
    Some(Histogram::from_micros(
        buckets,
        sent.sample_count(),
        sent.sample_sum(),
    ))
}
