//! Envoy's metrics service, by which gateways send their statistics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use envoy_types::pb::envoy::service::metrics::v3::metrics_service_server::MetricsService;
use envoy_types::pb::envoy::service::metrics::v3::{StreamMetricsMessage, StreamMetricsResponse};
use envoy_types::pb::io::prometheus::client::MetricFamily;
use parking_lot::Mutex;
use redan_config::text::printable;
use redan_translate::latency;
use redan_xds::transport::Peer;
use redan_xds::{Node, Service};
use tonic::{Request, Status, Streaming};

use super::{Histogram, Ledger, Stats};

/// The statistics that each gateway last sent, for as long as its stream lasts.
#[derive(Default)]
pub struct Sink {
    opened: AtomicU64,
    /// By the node's id, its identity and the stream's number. The identity keeps one node from
    /// reporting as another.
    latest: Mutex<BTreeMap<Key, Arc<Stats>>>,
}

type Key = (String, Option<String>, u64);

impl Sink {
    pub fn of(&self, node: &Node) -> Option<Arc<Stats>> {
        let key = |stream| (node.id.clone(), node.identity.clone(), stream);
        let latest = self.latest.lock();
        let own = latest.range(key(0)..=key(u64::MAX)).map(|(_, stats)| stats);
        let newest = own.max_by_key(|stats| stats.taken);
        newest.filter(|_| node.service == Service::Ads).cloned()
    }
}

/// A stream's place in the sink. tonic drops the stream's task when its connection ends.
struct Slot<'a>(&'a Sink, Key);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.latest.lock().remove(&self.1);
    }
}

#[tonic::async_trait]
impl MetricsService for Sink {
    async fn stream_metrics(
        &self,
        request: Request<Streaming<StreamMetricsMessage>>,
    ) -> Result<tonic::Response<StreamMetricsResponse>, Status> {
        let peer = Peer::of(&request)?;
        peer.require_gateway()?;
        let mut messages = request.into_inner();
        let (number, mut slot) = (self.opened.fetch_add(1, Relaxed), None);
        let (mut ledger, mut latency) = (Ledger::default(), None::<Histogram>);
        while let Some(message) = messages.message().await? {
            // Only a stream's first message names the node.
            let node = message.identifier.and_then(|identifier| identifier.node);
            let id = || printable(&node.unwrap_or_default().id);
            let Slot(_, key) = slot.get_or_insert_with(|| Slot(self, (id(), peer.name(), number)));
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
            self.latest.lock().insert(key.clone(), Arc::new(stats));
        }
        Ok(tonic::Response::new(StreamMetricsResponse {}))
    }
}

/// Unlike a counter, a histogram holds only what has happened since the last message.
fn new_latencies(family: &MetricFamily) -> Option<Histogram> {
    let metric = (family.metric.first()).filter(|_| family.name() == latency::STAT)?;
    let sent = metric.histogram.as_ref()?;
    let buckets = (sent.bucket.iter()).map(|b| (b.upper_bound(), b.cumulative_count()));
    Some(Histogram::from_micros(
        buckets,
        sent.sample_count(),
        sent.sample_sum(),
    ))
}
