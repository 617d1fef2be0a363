//! `/status`, which `redan status` shows.

use std::fmt;

use redan_config::text::{self, printable};
use redan_fleet::stats::Stats;
use redan_translate::{CACHE, Feed, PolicyVersions, WAF};
use redan_xds::{Node, Progress, Refusal, Rejection, Served, Service};
use serde::{Deserialize, Serialize};

use super::certificates::CertificateStatus;
use super::{Admin, Reading};

#[derive(Serialize, Deserialize)]
pub struct Status {
    ready: bool,
    pub config_path: Option<String>,
    /// Whether it is the Kubernetes controller, which has no file.
    #[serde(default, skip_serializing)]
    pub kubernetes: bool,
    generation: u64,
    version: String,
    /// The gateway's. A file without listeners has them unless it has groups.
    waf_policy_version: Option<String>,
    cache_policy_version: Option<String>,
    #[serde(default)]
    groups: Vec<GroupStatus>,
    config_error: Option<String>,
    rejection: Option<Rejection>,
    restart_needed: Vec<String>,
    nodes: Vec<NodeStatus>,
    #[serde(default)]
    refused: Vec<Refusal>,
    #[serde(default)]
    certificates: Vec<CertificateStatus>,
    /// Whether other replicas may serve further nodes.
    #[serde(default)]
    pub shared_store: bool,
    store_error: Option<String>,
    /// The stage of a roll-out, or `rolled_back` while that keeps the file's policy from the nodes.
    rollout: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct GroupStatus {
    name: String,
    waf_policy_version: String,
    cache_policy_version: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NodeStatus {
    pub id: String,
    pub identity: Option<String>,
    service: Option<Service>,
    group: Option<String>,
    envoy_version: Option<String>,
    pub state: State,
    generation: Option<u64>,
    connected_secs: u64,
    /// As the filter reports it, since Envoy can acknowledge a policy without applying it. With
    /// standalone ECDS there is no report, and this is what was acknowledged.
    waf_policy_version: Option<String>,
    cache_policy_version: Option<String>,
    pub report_age_secs: Option<u64>,
    error: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The node accepted the generation being served, and its filters report that generation's policies.
    InSync,
    /// The node accepted it, but its filters have not confirmed.
    Unconfirmed,
    /// The node accepted it by standalone ECDS, and so sends no statistics that could confirm.
    Accepted,
    Updating,
    Rejected,
}

fn hex(version: u64) -> String {
    format!("{version:012x}")
}

/// What a group gets by standalone ECDS.
fn policies_of(group: Option<&String>, served: &Served) -> Option<PolicyVersions> {
    let of = |name| {
        Some(
            served
                .feeds
                .get(&Feed::Filter(group.cloned(), name))?
                .snapshot
                .policies,
        )
    };
    Some(PolicyVersions {
        waf: of(WAF)?.waf,
        ..of(CACHE)?
    })
}

fn groups(served: &Served) -> Vec<GroupStatus> {
    let status = |feed: &Feed| {
        let Feed::Filter(Some(name), WAF) = feed else {
            return None;
        };
        let policies = policies_of(Some(name), served)?;
        Some(GroupStatus {
            name: printable(name),
            waf_policy_version: hex(policies.waf),
            cache_policy_version: hex(policies.cache),
        })
    };
    served.feeds.keys().filter_map(status).collect()
}

impl Status {
    pub(super) async fn of(admin: &Admin) -> Self {
        let ready = admin.is_ready().await;
        let nodes = admin.nodes(Reading::Filters).await;
        let served = admin.hub.served();
        let file = admin.file.borrow().clone();
        let gateway = served
            .feeds
            .get(&Feed::Gateway)
            .map(|g| g.snapshot.policies);
        let policies = gateway.or_else(|| policies_of(None, &served));
        Self {
            ready,
            kubernetes: false,
            config_path: file.path.map(|path| path.display().to_string()),
            generation: served.generation(),
            version: served.version(),
            waf_policy_version: policies.map(|policies| hex(policies.waf)),
            cache_policy_version: policies.map(|policies| hex(policies.cache)),
            groups: groups(&served),
            refused: admin.hub.refusals(),
            certificates: (admin.fleet.certificates.renewals().iter())
                .map(CertificateStatus::of)
                .collect(),
            shared_store: admin.fleet.store.is_shared(),
            store_error: admin.fleet.store.failure(),
            rollout: match admin.fleet.rollouts.current_stage() {
                (Some(stage), _) => Some(stage.name().to_owned()),
                (None, is_held_back) => is_held_back.then(|| "rolled_back".to_owned()),
            },
            config_error: file.error,
            rejection: admin.hub.rejection(),
            restart_needed: file.restart_needed.into_iter().map(str::to_owned).collect(),
            nodes: (nodes.into_iter())
                .map(|(node, stats)| {
                    NodeStatus::of(node, stats.as_deref(), gateway.unwrap_or_default())
                })
                .collect(),
        }
    }
}

impl NodeStatus {
    pub(super) fn of(node: Node, stats: Option<&Stats>, mut wanted: PolicyVersions) -> Self {
        wanted.waf = node.waf_on_trial.unwrap_or(wanted.waf);
        let reported = |name| stats?.value(name);
        let version = |wanted, name, acknowledged| match (wanted, &node.progress) {
            // Only a gateway leaves a filter out.
            (0, Progress::Accepted) if node.service != Service::Ecds => Some(0),
            _ => reported(name).or(acknowledged),
        };
        let waf = version(wanted.waf, "redan_waf_policy_version", node.waf);
        let cache = version(wanted.cache, "redan_cache_policy_version", node.cache);
        let has_sites =
            wanted.sites.is_none() || wanted.sites == reported("redan_site_bundle_version");
        let confirmed = waf == Some(wanted.waf) && cache == Some(wanted.cache) && has_sites;
        let (state, error) = match node.progress {
            Progress::Rejected { .. } if node.lacks_v8 => (
                State::Rejected,
                Some("this Envoy was built without V8".to_owned()),
            ),
            Progress::Rejected { kind, message } => {
                let message = printable(message.trim());
                (
                    State::Rejected,
                    Some(format!("{}: {message}", kind.service())),
                )
            }
            Progress::Accepted if node.service == Service::Ecds => (State::Accepted, None),
            Progress::Accepted if confirmed => (State::InSync, None),
            Progress::Accepted => (State::Unconfirmed, None),
            Progress::Updating => (State::Updating, None),
        };
        Self {
            id: node.id,
            identity: node.identity,
            service: Some(node.service),
            group: node.group.as_deref().map(printable),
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

    pub fn cells(&self) -> [String; 8] {
        let or_dash = |value: Option<String>| value.unwrap_or_else(|| "-".to_owned());
        let state = match self.state {
            State::InSync => "in sync",
            State::Unconfirmed => "unconfirmed",
            State::Accepted => "accepted",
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
            self.group.clone().unwrap_or_default(),
        ]
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let readiness = if self.ready { "ready" } else { "not ready" };
        let source = self.config_path.as_deref().unwrap_or("no file");
        writeln!(f, "{source}: {readiness}, generation {}", self.generation)?;
        if let (Some(waf), Some(cache)) = (&self.waf_policy_version, &self.cache_policy_version) {
            writeln!(f, "WAF policy {waf}, cache policy {cache}")?;
        }
        for group in &self.groups {
            let (waf, cache) = (&group.waf_policy_version, &group.cache_policy_version);
            writeln!(
                f,
                "Group {}: WAF policy {waf}, cache policy {cache}",
                group.name
            )?;
        }
        for certificate in &self.certificates {
            writeln!(f, "{certificate}")?;
        }
        writeln!(f)?;
        self.node_table(f)?;
        for Refusal { node, reason } in &self.refused {
            writeln!(f, "\nnode {node} gets nothing: {reason}")?;
        }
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
        match self.rollout.as_deref() {
            Some("rolled_back") => writeln!(
                f,
                "\nThe file's WAF policy was rolled back; see `redan rollout`."
            )?,
            Some(stage) => writeln!(
                f,
                "\nA roll-out is in its {stage} stage; see `redan rollout`."
            )?,
            None => {}
        }
        if let Some(error) = &self.store_error {
            writeln!(f, "\n{error}")?;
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
            if self.groups.is_empty() { "" } else { "GROUP" },
        ];
        let mut rows = vec![titles.map(str::to_owned)];
        rows.extend(self.nodes.iter().map(NodeStatus::cells));
        writeln!(f, "{}", text::table(&rows))
    }
}
