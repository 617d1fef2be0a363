//! `/snapshot.json`, which `redan top` reads. Counts are totals: a reader takes their differences.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use redan_fleet::stats::{Histogram, Stats};
use redan_offline::recording::Event;
use redan_translate::Feed;
use serde::{Deserialize, Serialize};

use super::status::NodeStatus;
use super::{Admin, Reading};

/// Rises when a field goes or changes its meaning.
pub const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub version: u32,
    pub redan_version: String,
    pub ready: bool,
    pub generation: u64,
    pub last_reload_successful: bool,
    pub nodes: Vec<Node>,
    /// `redan top` adds these from `/events`, as they name clients. The oldest is first.
    #[serde(skip)]
    pub latest_events: Vec<Event>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Node {
    #[serde(flatten)]
    pub status: NodeStatus,
    pub traffic: Option<Traffic>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    /// When the node reported this, by Redan's clock.
    pub taken_unix_ms: u64,
    #[serde(flatten)]
    pub counts: Counts,
    pub latency: Histogram,
    pub upstreams: BTreeMap<String, Health>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Health {
    pub healthy: u64,
    pub endpoints: u64,
    /// Without health checks, an endpoint that refuses connections counts as healthy.
    pub probed: bool,
}

pub type Tally = BTreeMap<String, u64>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub requests_by_class: Tally,
    pub requests_by_route: Tally,
    pub errors_by_route: Tally,
    pub waf_events_by_action: Tally,
    pub blocks_by_rule: Tally,
    pub refusals_by_gate: Tally,
    pub cache_by_outcome: Tally,
    pub requests_by_upstream: Tally,
    pub connect_failures_by_upstream: Tally,
}

impl Counts {
    pub fn tallies(&mut self) -> [&mut Tally; 9] {
        [
            &mut self.requests_by_class,
            &mut self.requests_by_route,
            &mut self.errors_by_route,
            &mut self.waf_events_by_action,
            &mut self.blocks_by_rule,
            &mut self.refusals_by_gate,
            &mut self.cache_by_outcome,
            &mut self.requests_by_upstream,
            &mut self.connect_failures_by_upstream,
        ]
    }
}

impl Snapshot {
    pub(super) async fn of(admin: &Admin) -> Self {
        let ready = admin.is_ready().await;
        let nodes = admin.nodes(Reading::Everything).await;
        let served = admin.hub.served();
        let wanted = (served.feeds.get(&Feed::Gateway)).map(|feed| feed.snapshot.policies);
        let nodes = nodes.into_iter().map(|(node, stats)| Node {
            status: NodeStatus::of(node, stats.as_deref(), wanted.unwrap_or_default()),
            traffic: stats.as_deref().map(Traffic::of),
        });
        Self {
            version: VERSION,
            latest_events: Vec::new(),
            redan_version: env!("CARGO_PKG_VERSION").to_owned(),
            ready,
            generation: served.generation(),
            last_reload_successful: admin.file_is_in_force(),
            nodes: nodes.collect(),
        }
    }
}

impl Traffic {
    fn of(stats: &Stats) -> Self {
        let only = |metric: &str, by: &str, wanted: Option<(&str, &str)>| {
            let mut tally = Tally::new();
            for sample in stats.samples.iter().filter(|sample| sample.name == metric) {
                if let Some(key) = sample.label(by)
                    && wanted.is_none_or(|(label, value)| sample.label(label) == Some(value))
                {
                    let sum = tally.entry(key.to_owned()).or_default();
                    *sum = sum.saturating_add(sample.value);
                }
            }
            tally
        };
        let all = |metric, by| only(metric, by, None);
        let healthy = all("redan_upstream_healthy_endpoints", "upstream");
        let probes = all("redan_upstream_probes_total", "upstream");
        let health = |(name, endpoints): (String, u64)| {
            let healthy = healthy.get(&name).copied().unwrap_or(0);
            let probed = probes.contains_key(&name);
            (
                name,
                Health {
                    healthy,
                    endpoints,
                    probed,
                },
            )
        };
        let (requests, rules) = ("redan_http_requests_total", "redan_waf_rule_events_total");
        let taken = stats.date.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            taken_unix_ms: taken.as_millis() as u64,
            counts: Counts {
                requests_by_class: all(requests, "class"),
                requests_by_route: all(requests, "route"),
                errors_by_route: only(requests, "route", Some(("class", "5xx"))),
                waf_events_by_action: all("redan_waf_events_total", "action"),
                blocks_by_rule: only(rules, "rule", Some(("action", "block"))),
                refusals_by_gate: all("redan_gate_refusals_total", "gate"),
                cache_by_outcome: all("redan_cache_requests_total", "outcome"),
                requests_by_upstream: all("redan_upstream_requests_total", "upstream"),
                connect_failures_by_upstream: all(
                    "redan_upstream_connect_failures_total",
                    "upstream",
                ),
            },
            latency: stats.latency.clone().unwrap_or_default(),
            upstreams: (all("redan_upstream_endpoints", "upstream").into_iter())
                .map(health)
                .collect(),
        }
    }
}
