//! `[[route]]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Route {
    /// A pattern such as `/login`, `/users/{id}` or `/api/{*rest}`. Default: every path.
    pub path: Option<String>,
    /// A list such as `["example.com", "*.example.com"]`. The wildcard covers any depth, but not
    /// the domain itself. Default: every host.
    pub hosts: Option<Vec<String>>,
    /// In a file without listeners, selects requests by the name of Envoy's route.
    pub envoy_route: Option<String>,
    /// In a file without listeners, selects requests by a text in the metadata of Envoy's route.
    pub metadata: Option<Metadata>,
    /// In a file without listeners, the `[nodes.NAME]` groups that get the route. Default: all.
    pub nodes: Option<Vec<String>>,
    /// A name from `[upstreams]`.
    pub upstream: Option<String>,
    /// `"static_cache"` caches for the origin's lifetime, or one hour where it gives none.
    /// `"static"` [serves a folder](static-sites.md) from memory. Default: `"proxy"`.
    #[serde(default)]
    pub mode: RouteMode,
    /// The folder that a static route serves.
    pub root: Option<PathBuf>,
    /// On a static route, serves `index.html` for pages that do not exist. Default: `false`.
    #[serde(default)]
    pub spa: bool,
    /// The name of a `[waf_profile.NAME]`. Default: no WAF.
    pub waf_profile: Option<String>,
    /// Logs and counts what the profile would block, and lets it pass. Default: `false`.
    #[serde(default)]
    pub waf_shadow: bool,
    /// The name of a `[cache_profile.NAME]`. Default: no cache.
    pub cache_profile: Option<String>,
    /// The name of a `[cors_profile.NAME]`. Default: CORS is left to the upstream.
    pub cors_profile: Option<String>,
    /// The name of an `[auth_profile.NAME]`. Default: no token is needed.
    pub auth_profile: Option<String>,
    /// Requests per second for each client on this route, on top of the limit in `[server]`.
    pub rate_limit_rps: Option<f64>,
    /// The seconds over which `rate_limit_rps` is averaged. Default: 1.
    pub rate_limit_window_secs: Option<u32>,
    /// What makes one client: `"address"`, `"header:NAME"` or `"claim:NAME"`. Default: `"address"`.
    pub rate_limit_key: Option<String>,
    /// Only clients with these addresses and networks are served. Others get 403. Default: all.
    pub allow: Option<Vec<String>>,
    /// Clients with these addresses and networks get 403, even if `allow` lists them.
    pub deny: Option<Vec<String>>,
    /// Serves only clients in the `internal_networks` of `[server]`. Default: `false`.
    #[serde(default)]
    pub internal_only: bool,
    /// The methods that the route takes, in place of those in `[limits]`. Others get 405.
    pub methods: Option<Vec<String>>,
    /// The `Content-Security-Policy` of its responses, in place of the one in `[security_headers]`.
    /// `""` sets none.
    pub csp: Option<String>,
    /// Whether its responses are compressed. Default: `true` if there is a `[compression]` table.
    pub compress: Option<bool>,
}

impl Route {
    /// Whether it says who answers, which only a gateway's route does.
    pub fn serves(&self) -> bool {
        self.upstream.is_some() || self.root.is_some() || matches!(self.mode, RouteMode::Static)
    }
}

/// A text in the metadata of Envoy's route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    pub filter: String,
    pub key: String,
    pub value: String,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RouteMode {
    #[default]
    Proxy,
    StaticCache,
    Static,
}
