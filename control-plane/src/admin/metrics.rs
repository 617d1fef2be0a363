//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::Admin;
use crate::xds::Progress;

/// Metric name, then label set, then value.
#[derive(Default)]
struct Page(BTreeMap<String, BTreeMap<String, u64>>);

pub async fn render(admin: &Admin) -> String {
    let nodes = admin.nodes().await;
    let file = admin.file.borrow().clone();
    let in_force = file.error.is_none() && admin.hub.rejection().is_none();
    let rejecting = (nodes.iter()).filter(|(n, _)| matches!(n.progress, Progress::Rejected { .. }));

    let mut page = Page::default();
    page.plain("redan_config_generation", admin.hub.served().generation());
    page.plain("redan_config_last_reload_successful", in_force.into());
    page.plain("redan_config_reload_failures_total", file.failures);
    page.plain("redan_purges_accepted_total", admin.hub.served().purges);
    page.plain("redan_xds_nodes", nodes.len() as u64);
    page.plain("redan_xds_refused_nodes", admin.hub.refusals().len() as u64);
    page.plain("redan_xds_rejecting_nodes", rejecting.count() as u64);
    for standing in &admin.learned.borrow().standings {
        let expiry = standing.term.as_ref().map_or(0, |term| term.not_after);
        for (name, value) in [
            ("redan_acme_certificate_expiry_timestamp_seconds", expiry),
            (
                "redan_acme_last_attempt_failed",
                standing.error.is_some().into(),
            ),
            ("redan_acme_failures_total", standing.failures),
        ] {
            page.add(name, [("domain", &*standing.domain)].into_iter(), value);
        }
    }
    if let Some(envoy) = &admin.envoy {
        page.plain("redan_envoy_restarts_total", envoy.restarts.load(Relaxed));
        page.plain(
            "redan_audit_dropped_total",
            envoy.audit_dropped.load(Relaxed),
        );
    }
    for (node, stats) in &nodes {
        let node_label = admin
            .supervised(node)
            .is_none()
            .then_some(("node", &*node.id));
        let identity = node.identity.as_deref().map(|name| ("identity", name));
        for sample in stats.iter().flat_map(|stats| &stats.samples) {
            let labels = sample
                .labels
                .iter()
                .map(|(name, value)| (&**name, &**value));
            page.add(
                &sample.name,
                labels.chain(node_label).chain(identity),
                sample.value,
            );
        }
    }
    page.text()
}

impl Page {
    fn plain(&mut self, name: &str, value: u64) {
        self.add(name, std::iter::empty(), value);
    }

    fn add<'a>(
        &mut self,
        name: &str,
        labels: impl Iterator<Item = (&'a str, &'a str)>,
        value: u64,
    ) {
        let escape = |text: &str| {
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        };
        let pairs: Vec<_> = labels
            .map(|(name, text)| format!("{name}=\"{}\"", escape(text)))
            .collect();
        let labels = match pairs.as_slice() {
            [] => String::new(),
            pairs => format!("{{{}}}", pairs.join(",")),
        };
        self.0
            .entry(name.to_owned())
            .or_default()
            .insert(labels, value);
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for (name, series) in &self.0 {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            text += &format!("# TYPE {name} {kind}\n");
            for (labels, value) in series {
                text += &format!("{name}{labels} {value}\n");
            }
        }
        text
    }
}
