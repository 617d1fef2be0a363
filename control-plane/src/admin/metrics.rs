//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use prometheus::TextEncoder;
use prometheus::proto::{
    self, Bucket, Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType,
};
use redan_fleet::Fleet;
use redan_fleet::rollout::Stage;
use redan_fleet::stats::{Histogram, histogram};
use redan_xds::Progress;

use super::{Admin, Reading, help};

type Labels<'a> = [(&'a str, &'a str)];

/// By the metric's name, and then by its labels. Of two nodes with one id, the later counts.
#[derive(Default)]
struct Page(BTreeMap<String, BTreeMap<Vec<(String, String)>, Metric>>);

pub async fn render(admin: &Admin) -> String {
    let nodes = admin.nodes(Reading::Everything).await;
    let file = admin.file.borrow().clone();
    let in_force = admin.file_is_in_force();
    let rejecting = (nodes.iter()).filter(|(n, _)| matches!(n.progress, Progress::Rejected { .. }));

    let mut page = Page::default();
    page.add(
        "redan_build_info",
        &[("version", env!("CARGO_PKG_VERSION"))],
        1,
    );
    page.plain("redan_config_generation", admin.hub.served().generation());
    page.plain("redan_config_last_reload_successful", in_force.into());
    page.plain("redan_config_reload_failures_total", file.failures);
    tokio::task::block_in_place(|| page.fleet(&admin.fleet));
    page.plain("redan_xds_nodes", nodes.len() as u64);
    page.plain("redan_xds_refused_nodes", admin.hub.refusals().len() as u64);
    page.plain("redan_xds_rejecting_nodes", rejecting.count() as u64);
    for renewal in admin.fleet.certificates.renewals() {
        let expiry = renewal.term.as_ref().map_or(0, |term| term.not_after);
        for (name, value) in [
            ("redan_acme_certificate_expiry_timestamp_seconds", expiry),
            (
                "redan_acme_last_attempt_failed",
                renewal.error.is_some().into(),
            ),
            ("redan_acme_failures_total", renewal.failures),
        ] {
            page.add(name, &[("domain", &*renewal.domain)], value);
        }
    }
    if let Some(envoy) = &admin.envoy {
        page.plain("redan_envoy_up", envoy.is_ready().await.into());
        page.plain("redan_envoy_restarts_total", envoy.restarts.load(Relaxed));
        page.plain("redan_audit_dropped_total", envoy.records.dropped());
    }
    for (node, stats) in &nodes {
        let node_label = admin
            .supervised(node)
            .is_none()
            .then_some(("node", &*node.id));
        let identity = node.identity.as_deref().map(|name| ("identity", name));
        let origin = Vec::from_iter(node_label.into_iter().chain(identity));
        if let Some(version) = &node.envoy_version {
            let labels = [&[("version", version.as_str())], &origin[..]].concat();
            page.add("redan_envoy_info", &labels, 1);
        }
        let Some(stats) = stats else { continue };
        for sample in &stats.samples {
            let own = (sample.labels.iter()).map(|(name, value)| (&**name, &**value));
            let labels = Vec::from_iter(own.chain(origin.iter().copied()));
            page.add(&sample.name, &labels, sample.value);
        }
        if let Some(latency) = &stats.latency {
            page.latency(&origin, latency);
        }
    }
    page.text()
}

impl Page {
    fn fleet(&mut self, fleet: &Fleet) {
        let Fleet {
            limits, reputation, ..
        } = fleet;
        self.plain("redan_store_up", fleet.store.failure().is_none().into());
        self.plain(
            "redan_purges_accepted_total",
            fleet.purges.accepted.load(Relaxed),
        );
        self.plain("redan_reputation_clients", reputation.clients() as u64);
        self.plain(
            "redan_reputation_bans_total",
            reputation.banned.load(Relaxed),
        );
        for (source, count) in ["operator", "reputation", "list"]
            .into_iter()
            .zip(fleet.bans.counts())
        {
            self.add("redan_bans", &[("source", source)], count as u64);
        }
        if let Some((is_attached, dropped)) = fleet.bans.drops() {
            self.plain("redan_xdp_attached", is_attached.into());
            self.plain("redan_xdp_dropped_packets_total", dropped);
        }
        for (name, result, count) in [
            (
                "redan_global_limit_checks_total",
                "allowed",
                &limits.allowed,
            ),
            (
                "redan_global_limit_checks_total",
                "refused",
                &limits.refused,
            ),
            ("redan_global_limit_checks_total", "failed", &limits.failed),
            (
                "redan_reputation_blocks_total",
                "counted",
                &reputation.counted,
            ),
            (
                "redan_reputation_blocks_total",
                "ignored",
                &reputation.ignored,
            ),
        ] {
            self.add(name, &[("result", result)], count.load(Relaxed));
        }
        let (current, is_held_back) = fleet.rollouts.current_stage();
        self.plain("redan_rollout_rolled_back", is_held_back.into());
        for stage in Stage::ALL {
            self.add(
                "redan_rollout_stage",
                &[("stage", stage.name())],
                (current == Some(stage)).into(),
            );
        }
    }

    fn plain(&mut self, name: &str, value: u64) {
        self.add(name, &[], value);
    }

    fn add(&mut self, name: &str, labels: &Labels, value: u64) {
        let (mut counter, mut gauge) = (Counter::default(), Gauge::default());
        counter.set_value(value as f64);
        gauge.set_value(value as f64);
        // The family's type decides which of the two is written.
        let mut metric = Metric::from_gauge(gauge);
        metric.set_counter(counter);
        self.insert(name, labels, metric);
    }

    fn latency(&mut self, labels: &Labels, latency: &Histogram) {
        let bucket = |&(bound, within): &(f64, u64)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(within);
            bucket
        };
        let (mut metric, mut histogram) = (Metric::default(), proto::Histogram::default());
        histogram.set_bucket(latency.buckets.iter().map(bucket).collect());
        histogram.set_sample_count(latency.count);
        histogram.set_sample_sum(latency.sum_secs);
        metric.set_histogram(histogram);
        self.insert(histogram::METRIC, labels, metric);
    }

    fn insert(&mut self, name: &str, labels: &Labels, mut metric: Metric) {
        let labels = Vec::from_iter(
            labels
                .iter()
                .map(|&(name, text)| (name.to_owned(), text.to_owned())),
        );
        let pair = |(name, text)| {
            let mut pair = LabelPair::default();
            pair.set_name(name);
            pair.set_value(text);
            pair
        };
        metric.set_label(labels.iter().cloned().map(pair).collect());
        self.0
            .entry(name.to_owned())
            .or_default()
            .insert(labels, metric);
    }

    fn text(self) -> String {
        let family = |(name, series): (String, BTreeMap<_, _>)| {
            let mut family = MetricFamily::default();
            family.set_field_type(match name.as_str() {
                histogram::METRIC => MetricType::HISTOGRAM,
                name if name.ends_with("_total") => MetricType::COUNTER,
                _ => MetricType::GAUGE,
            });
            family.set_help(help::of(&name).to_owned());
            family.set_name(name);
            family.set_metric(series.into_values().collect());
            family
        };
        let text = TextEncoder.encode_to_string(&Vec::from_iter(self.0.into_iter().map(family)));
        text.expect("each family has a name and a metric")
    }
}
