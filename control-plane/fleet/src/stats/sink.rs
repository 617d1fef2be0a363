//! Envoy's metrics service, by which gateways send their statistics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use envoy_types::pb::envoy::service::metrics::v3::metrics_service_server::MetricsService;
use envoy_types::pb::envoy::service::metrics::v3::{StreamMetricsMessage, StreamMetricsResponse};
use envoy_types::pb::io::prometheus::client::MetricFamily;
use parking_lot::Mutex;
use redan_config::text::printable;
use redan_translate::latency;
use redan_xds::transport::Peer;
use redan_xds::{Hub, Node, Service};
use tonic::{Request, Status, Streaming};

use super::{Histogram, Ledger, Stats};

/// The statistics that each gateway last sent.
pub struct Sink {
    hub: Arc<Hub>,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    /// By the node's id and its identity, which keeps one node from reporting as another.
    by_node: BTreeMap<(String, Option<String>), Arc<Stats>>,
    /// At this many, those of the nodes that have left are dropped.
    limit: usize,
}

impl Sink {
    pub fn new(hub: Arc<Hub>) -> Self {
        let latest = Mutex::default();
        Self { hub, latest }
    }

    /// What the node has sent since it connected.
    pub fn of(&self, node: &Node) -> Option<Arc<Stats>> {
        let key = (node.id.clone(), node.identity.clone());
        let stats = self.latest.lock().by_node.get(&key).cloned();
        stats.filter(|stats| node.service == Service::Ads && stats.taken >= node.connected)
    }

    fn record(&self, key: (String, Option<String>), stats: Stats) {
        let latest = &mut *self.latest.lock();
        if latest.by_node.len() > latest.limit {
            let nodes = self.hub.nodes().into_iter();
            let connected = BTreeSet::from_iter(nodes.map(|node| (node.id, node.identity)));
            latest.by_node.retain(|key, _| connected.contains(key));
            latest.limit = 2 * latest.by_node.len() + 16;
        }
        latest.by_node.insert(key, Arc::new(stats));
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
            self.record((id.clone(), peer.name()), stats);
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
