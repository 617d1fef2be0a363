//! `[store]`, `[bans]`, `[reputation]`, `[origins]`, `[tarpit]` and `[rollout]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Store {
    /// Valkey or Redis: `redis://HOST:PORT/DATABASE`, `rediss://` for TLS, or `unix:///PATH`.
    pub url: String,
    /// A file with the password. The user's name goes in the URL. Default: the URL's password.
    pub password_path: Option<PathBuf>,
    /// A PEM file with the roots that verify the server. Default: the system's.
    pub ca_path: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bans {
    /// Block lists: files with one address or network on each line. They are watched.
    pub list_paths: Vec<PathBuf>,
    /// Addresses and networks that no ban applies to. Trusted proxies need not be listed.
    pub allow: Vec<String>,
    /// A network interface on which `redan run` has Linux drop banned clients' packets to its
    /// listeners, before Envoy sees them. Default: they get 403.
    pub xdp_interface: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reputation {
    /// How long a score takes to halve. Each request that the WAF blocks adds 1. Default: 600.
    pub half_life_secs: Option<u32>,
    /// Challenges a client whose score exceeds this, on each route with a WAF profile. Default:
    /// scores challenge nobody.
    pub challenge_above: Option<u32>,
    /// Bans a client whose score exceeds this. Default: scores ban nobody.
    pub ban_above: Option<u32>,
    /// How long such a ban lasts. Default: 3600.
    pub ban_secs: Option<u32>,
    /// The networks of proxies in front of your Envoys, where `trusted_proxies` does not list them.
    /// They are trusted to forward the client's address, and are never banned. Use `[]` if there
    /// are none.
    pub proxies: Option<Vec<String>>,
    /// Also counts cross-site requests and TLS early data, which a third party can cause. Default:
    /// `false`.
    pub count_cross_site: bool,
    /// How often nodes get the scores for `X-Redan-Score`. Default: 2.
    pub update_secs: Option<u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Origins {
    /// MaxMind databases. They give the tags `country:DE`, `continent:EU` and `asn:64500`, and are
    /// watched.
    pub maxmind_paths: Vec<PathBuf>,
    /// Tags, each with a file of its addresses and networks, such as `{ tor = "exits.txt" }`.
    pub tags: BTreeMap<String, PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tarpit {
    /// How long a rejection is delayed, from 0.1 to 60. Default: 5.
    pub delay_secs: Option<f64>,
    /// How many rejections one Envoy delays at a time. Further ones are sent at once. Default:
    /// 1000.
    pub max_held: Option<u32>,
    /// Which rejections are delayed. Default: all but `"rate_limit"`.
    pub hold: Option<Vec<Refusal>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    Waf,
    Ban,
    Address,
    Tag,
    RateLimit,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollout {
    /// The percentage of nodes that are canaries and try a new policy first. There is at least one,
    /// and never all of several. Default: 10.
    pub share_percent: Option<f64>,
    /// How long the canaries run a new policy in shadow mode. 0 skips the stage. Default: 300.
    pub shadow_secs: Option<u32>,
    /// How long only the canaries enforce it. 0 skips the stage. Default: 300.
    pub share_secs: Option<u32>,
    /// How long automatic rollback stays active once all nodes enforce it. Default: 300.
    pub watch_secs: Option<u32>,
    /// How many requests a stage compares before it can end. Default: 100.
    pub min_requests: Option<u32>,
    /// Rolls back if the new policy blocks more than this percentage of requests, not counting
    /// those that the live one blocks too. Default: 1.
    pub max_new_blocks_percent: Option<f64>,
    /// Each stage before the last waits for `redan rollout advance`. Default: `false`.
    pub manual: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Local,
    Global,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    #[default]
    Open,
    Closed,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Events {
    /// The memory for them, up to 256. With 0, none is kept. Default: 16, for about 25,000.
    pub max_mb: Option<f64>,
    /// How long one is kept at most. Default: 604800 (a week).
    pub max_age_secs: Option<f64>,
}
