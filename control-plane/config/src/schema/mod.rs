//! `redan.toml` as it is written. The doc comments here are the configuration reference.

pub mod acme;
pub mod edge;
pub mod fleet;
pub mod gates;
mod or_false;
mod ports;
mod route;
mod server;
mod tls;
mod upstream;

use std::collections::BTreeMap;

use redan_compiler::Profile;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::Value;

pub use or_false::OrFalse;
pub use ports::*;
pub use route::*;
pub use server::*;
pub use tls::*;
pub use upstream::*;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    /// The listeners, and settings that apply to every client.
    pub server: Server,
    /// Certificates and settings for `listen_https`.
    pub tls: Option<Tls>,
    /// Certificates that Redan obtains and renews by itself.
    pub acme: Option<acme::Acme>,
    /// Size, method and time limits for every request.
    pub limits: edge::Limits,
    /// Headers that every response gets, unless the upstream has set them.
    pub security_headers: edge::SecurityHeaders,
    /// The page that browsers get for a block or another error. Default: a plain one.
    pub error_page: Option<edge::ErrorPage>,
    /// Compresses responses. An empty table enables it.
    pub compression: Option<edge::Compression>,
    /// Writes a line for each request. An empty table enables it.
    pub access_log: Option<edge::AccessLog>,
    /// Gives each request a W3C `traceparent`, and sends its span to an OpenTelemetry collector.
    pub tracing: Option<edge::Tracing>,
    /// The applications behind Redan, by name. Each is a URL or a table.
    pub upstreams: BTreeMap<String, UpstreamEntry>,
    /// Selects requests by host and path, and gives them an upstream and profiles.
    pub route: Vec<Route>,
    /// WAF settings, which routes select with `waf_profile`.
    pub waf_profile: BTreeMap<String, Profile>,
    /// Cache settings, which routes select with `cache_profile`.
    pub cache_profile: BTreeMap<String, redan_cache_core::Profile>,
    /// CORS settings, which routes select with `cors_profile`.
    pub cors_profile: BTreeMap<String, gates::Cors>,
    /// Tokens, logins, forward authentication or passwords, which routes select with `auth_profile`.
    pub auth_profile: BTreeMap<String, gates::Auth>,
    /// Settings shared by all cache profiles.
    pub cache: Cache,
    /// The port for probes, metrics, status, purges, bans and rollouts.
    pub admin: Admin,
    /// The port from which Envoys get their configuration.
    pub xds: Xds,
    /// Groups of Envoys that get rules of their own, in a file without listeners.
    pub nodes: BTreeMap<String, Nodes>,
    /// The database that several replicas share. A change needs a restart. Default: a file in the
    /// state directory.
    pub store: Option<fleet::Store>,
    /// The recent audit records that `redan events` shows.
    pub events: fleet::Events,
    /// Block lists, and the clients that are never banned.
    pub bans: fleet::Bans,
    /// Keeps a score for each client that the WAF blocks. An empty table enables it.
    pub reputation: Option<fleet::Reputation>,
    /// Tags each request with its client's country, network or address list.
    pub origins: Option<fleet::Origins>,
    /// Delays rejections, to slow scanners down. An empty table enables it.
    pub tarpit: Option<fleet::Tarpit>,
    /// Rolls out each change to the WAF's policy in stages. An empty table enables it.
    pub rollout: Option<fleet::Rollout>,
}

/// The profile that a filter gives to requests that no rule selects.
pub(crate) const DEFAULT_PROFILE: &str = "default";

impl File {
    /// Whether a profile serves requests although no route names it.
    pub(crate) fn implies<T>(&self, name: &str, all: &BTreeMap<String, T>) -> bool {
        !self.is_gateway() && (name == DEFAULT_PROFILE || (self.route.is_empty() && all.len() == 1))
    }

    /// Whether it describes a whole proxy, and not just policies for someone else's.
    pub fn is_gateway(&self) -> bool {
        // Any instance has a state folder, and any filter a runtime.
        let state_dir = self.server.state_dir.clone();
        self.server
            != Server {
                state_dir,
                filter_runtime: self.server.filter_runtime,
                ..Server::default()
            }
            || self.tls.is_some()
            || self.acme.is_some()
            || !self.upstreams.is_empty()
            || self.route.iter().any(Route::serves)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    /// The cache's memory budget in each Envoy. Default: 256.
    pub max_memory_mb: Option<u32>,
    /// Lets a `PURGE` request with `Authorization: Bearer TOKEN` purge the Envoy that it reaches.
    /// The value is the token's SHA-256, in hexadecimal. `redan purge` does not need it.
    pub purge_token_sha256: Option<String>,
}

/// For editors, and the source of `docs/reference.md`.
pub fn json_schema() -> serde_json::Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(without_null));
    let mut schema = settings.into_generator().into_root_schema_for::<File>();
    schema.insert("title".into(), "redan.toml".into());
    schema.into()
}

/// TOML has no null: a key without a value is left out.
fn without_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    for keyword in ["type", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| choice != "null" && choice["type"] != "null");
        }
    }
}
