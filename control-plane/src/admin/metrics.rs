//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use redan_fleet::Fleet;
use redan_fleet::rollout::Stage;
use redan_fleet::stats::{Histogram, histogram};
use redan_xds::Progress;

use super::{Admin, Reading, help};

type Labels<'a> = [(&'a str, &'a str)];

/// Metric name, then label set, then the lines of that series.
#[derive(Default)]
struct Page(BTreeMap<String, BTreeMap<String, String>>);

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
        let labels = braced(labels);
        let line = format!("{name}{labels} {value}\n");
        self.0
            .entry(name.to_owned())
            .or_default()
            .insert(labels, line);
    }

    fn latency(&mut self, labels: &Labels, latency: &Histogram) {
        let (name, count) = (histogram::METRIC, latency.count);
        let mut lines = String::new();
        let buckets = (latency.buckets.iter()).map(|(bound, within)| (bound.to_string(), *within));
        for (bound, within) in buckets.chain([("+Inf".to_owned(), count)]) {
            let labels = braced(&[labels, &[("le", bound.as_str())]].concat());
            lines += &format!("{name}_bucket{labels} {within}\n");
        }
        let (labels, sum) = (braced(labels), latency.sum_secs);
        lines += &format!("{name}_sum{labels} {sum}\n{name}_count{labels} {count}\n");
        self.0
            .entry(name.to_owned())
            .or_default()
            .insert(labels, lines);
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for (name, series) in &self.0 {
            let kind = match name.as_str() {
                histogram::METRIC => "histogram",
                name if name.ends_with("_total") => "counter",
                _ => "gauge",
            };
            text += &format!("# HELP {name} {}\n# TYPE {name} {kind}\n", help::of(name));
            text.extend(series.values().map(String::as_str));
        }
        text
    }
}

fn braced(labels: &Labels) -> String {
    let escape = |text: &str| {
        text.replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n")
    };
    let pairs = (labels.iter()).map(|(name, text)| format!("{name}=\"{}\"", escape(text)));
    match labels {
        [] => String::new(),
        _ => format!("{{{}}}", Vec::from_iter(pairs).join(",")),
    }
}
