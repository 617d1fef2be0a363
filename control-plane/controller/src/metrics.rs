//! The port for the kubelet's probes and for Prometheus. It shows counts, and no names.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use prometheus::{IntGaugeVec, Opts, Registry, TextEncoder};
use redan_resources::Kind;
use redan_xds::{Hub, Progress};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::status::{Written, is_true};

#[derive(Clone)]
pub struct Metrics {
    pub hub: Arc<Hub>,
    pub written: watch::Receiver<Written>,
    pub is_leader: watch::Receiver<bool>,
}

impl Metrics {
    pub async fn serve(self, listener: TcpListener) -> anyhow::Result<()> {
        let page = async |State(metrics): State<Self>| metrics.render().unwrap_or_default();
        let router = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/metrics", get(page));
        Ok(axum::serve(listener, router.with_state(self)).await?)
    }

    fn render(&self) -> prometheus::Result<String> {
        let registry = Registry::new();
        let family = |name: &str, help: &str, labels: &[&str]| {
            let gauges = IntGaugeVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(gauges.clone())).map(|()| gauges)
        };
        let version = family("redan_build_info", "Always 1.", &["version"])?;
        version
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let (nodes, written) = (self.hub.nodes(), self.written.borrow());
        let rejecting = nodes
            .iter()
            .filter(|node| matches!(node.progress, Progress::Rejected { .. }));
        let are_accepted = written
            .values()
            .all(|(_, status)| is_true(status, "Accepted"));
        for (name, help, value) in [
            (
                "redan_controller_leader",
                "1 on the replica that holds the Lease.",
                usize::from(*self.is_leader.borrow()),
            ),
            (
                "redan_config_generation",
                "Rises with each change that is sent to proxies.",
                self.hub.served().generation() as usize,
            ),
            (
                "redan_config_last_reload_successful",
                "0 while a policy is not accepted.",
                are_accepted.into(),
            ),
            ("redan_xds_nodes", "Connected proxies.", nodes.len()),
            (
                "redan_xds_rejecting_nodes",
                "Proxies that reject their configuration.",
                rejecting.count(),
            ),
            (
                "redan_xds_refused_nodes",
                "Proxies that were denied a configuration.",
                self.hub.refusals().len(),
            ),
        ] {
            family(name, help, &[])?
                .with_label_values::<&str>(&[])
                .set(value as i64);
        }
        let policies = family(
            "redan_policies",
            "Policies, by how far they have come.",
            &["kind", "state"],
        )?;
        for kind in Kind::ALL {
            let [refused, accepted, enforced] = ["refused", "accepted", "enforced"]
                .map(|state| policies.with_label_values(&[kind.name(), state]));
            for (_, (_, status)) in written.iter().filter(|(key, _)| key.kind() == kind) {
                match (is_true(status, "Accepted"), is_true(status, "Enforced")) {
                    (false, _) => refused.inc(),
                    (true, false) => accepted.inc(),
                    (true, true) => enforced.inc(),
                }
            }
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}
