//! `/status`, which `redan status` shows.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Admin;
use crate::stats::Stats;
use crate::xds::{Node, Progress, Publication, Rejection};

#[derive(Serialize, Deserialize)]
pub struct Status {
    ready: bool,
    pub config_path: Option<String>,
    generation: u64,
    version: String,
    waf_policy_version: String,
    cache_policy_version: String,
    config_error: Option<String>,
    rejection: Option<Rejection>,
    restart_needed: Vec<String>,
    nodes: Vec<NodeStatus>,
}

#[derive(Serialize, Deserialize)]
struct NodeStatus {
    id: String,
    identity: Option<String>,
    envoy_version: Option<String>,
    state: State,
    generation: Option<u64>,
    connected_secs: u64,
    /// As the filter reports it. Envoy can acknowledge a policy without applying it.
    waf_policy_version: Option<String>,
    cache_policy_version: Option<String>,
    report_age_secs: Option<u64>,
    error: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    /// The node accepted the generation being served, and its filters report that generation's policies.
    InSync,
    /// The node accepted it, but its filters have not confirmed.
    Unconfirmed,
    Updating,
    Rejected,
}

fn hex(version: u64) -> String {
    format!("{version:012x}")
}

impl Status {
    pub(super) async fn of(admin: &Admin) -> Self {
        let ready = admin.is_ready().await;
        let nodes = admin.nodes().await;
        let served = admin.hub.served();
        let file = admin.file.borrow().clone();
        Self {
            ready,
            config_path: file.path.map(|path| path.display().to_string()),
            generation: served.generation,
            version: served.configured.version(),
            waf_policy_version: hex(served.snapshot.policies.waf),
            cache_policy_version: hex(served.snapshot.policies.cache),
            config_error: file.error,
            rejection: admin.hub.rejection(),
            restart_needed: file.restart_needed.into_iter().map(str::to_owned).collect(),
            nodes: (nodes.into_iter())
                .map(|(node, stats)| NodeStatus::of(node, stats.as_deref(), &served))
                .collect(),
        }
    }
}

impl NodeStatus {
    fn of(node: Node, stats: Option<&Stats>, served: &Publication) -> Self {
        let reported = |name| stats?.value(name);
        let waf = reported("redan_waf_policy_version");
        let cache = reported("redan_cache_policy_version");
        let wanted = served.snapshot.policies;
        let has_sites =
            wanted.sites.is_none() || wanted.sites == reported("redan_site_bundle_version");
        let confirmed = waf == Some(wanted.waf) && cache == Some(wanted.cache) && has_sites;
        let (state, error) = match node.progress {
            Progress::Rejected { .. } if node.lacks_v8 => (
                State::Rejected,
                Some("this Envoy was built without V8".to_owned()),
            ),
            Progress::Rejected { kind, message } => {
                let message = crate::config::printable(message.trim());
                (
                    State::Rejected,
                    Some(format!("{}: {message}", kind.service())),
                )
            }
            Progress::Accepted if node.generation == Some(served.generation) => (
                if confirmed {
                    State::InSync
                } else {
                    State::Unconfirmed
                },
                None,
            ),
            _ => (State::Updating, None),
        };
        Self {
            id: node.id,
            identity: node.identity,
            envoy_version: node.envoy_version,
            state,
            generation: node.generation,
            connected_secs: node.connected.elapsed().as_secs(),
            waf_policy_version: waf.map(hex),
            cache_policy_version: cache.map(hex),
            report_age_secs: stats.map(|stats| stats.taken.elapsed().as_secs()),
            error,
        }
    }

    fn cells(&self) -> [String; 7] {
        let or_dash = |value: Option<String>| value.unwrap_or_else(|| "-".to_owned());
        let state = match self.state {
            State::InSync => "in sync",
            State::Unconfirmed => "unconfirmed",
            State::Updating => "updating",
            State::Rejected => "rejected",
        };
        [
            match &self.identity {
                Some(identity) => format!("{} ({identity})", self.id),
                None => self.id.clone(),
            },
            or_dash(self.envoy_version.clone()),
            state.to_owned(),
            or_dash(self.generation.map(|generation| generation.to_string())),
            or_dash(self.waf_policy_version.clone()),
            or_dash(self.cache_policy_version.clone()),
            or_dash(self.report_age_secs.map(|age| format!("{age}s ago"))),
        ]
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let readiness = if self.ready { "ready" } else { "not ready" };
        let source = self.config_path.as_deref().unwrap_or("no file");
        writeln!(f, "{source}: {readiness}, generation {}", self.generation)?;
        let (waf, cache) = (&self.waf_policy_version, &self.cache_policy_version);
        writeln!(f, "WAF policy {waf}, cache policy {cache}\n")?;
        self.node_table(f)?;
        for node in &self.nodes {
            if let Some(error) = &node.error {
                writeln!(f, "\nnode {} rejects its configuration: {error}", node.id)?;
            }
        }
        if let Some(rejection) = &self.rejection {
            writeln!(f, "\n{rejection}")?;
        }
        if let Some(error) = &self.config_error {
            writeln!(f, "\nThe last edit was not applied:\n{error}")?;
        }
        if !self.restart_needed.is_empty() {
            writeln!(f, "\nRestart to apply: {}", self.restart_needed.join(", "))?;
        }
        Ok(())
    }
}

impl Status {
    fn node_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nodes.is_empty() {
            return writeln!(f, "No Envoy is connected.");
        }
        let titles = [
            "NODE",
            "ENVOY",
            "STATE",
            "GENERATION",
            "WAF",
            "CACHE",
            "REPORTED",
        ];
        let mut rows = vec![titles.map(str::to_owned)];
        rows.extend(self.nodes.iter().map(NodeStatus::cells));
        let widths: [usize; 7] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].len()).max().unwrap_or(0)
        });
        for row in &rows {
            let cells = row.iter().zip(widths);
            let line: String = cells
                .map(|(cell, width)| format!("{cell:width$}  "))
                .collect();
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
