//! `[[route]]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use redan_routing::Bodies;
use schemars::JsonSchema;
use serde::Deserialize;

use super::OrFalse;
use super::fleet::{OnFailure, Scope};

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
    /// In a file without listeners, selects requests by a string in the metadata of Envoy's route.
    pub metadata: Option<Metadata>,
    /// In a file without listeners, the `[nodes.NAME]` groups that get the route. Default: all.
    pub nodes: Option<Vec<String>>,
    /// A name from `[upstreams]`.
    pub upstream: Option<String>,
    /// In place of `upstream`, several upstreams with weights from 0 to 10000, such as
    /// `{ stable = 90, canary = 10 }`.
    pub split: Option<BTreeMap<String, u32>>,
    /// In place of `upstream`, the path or URL to send clients to. It may use the parameters of
    /// `path`.
    pub redirect: Option<String>,
    /// 301, 302, 303, 307 or 308. Default: 302.
    pub redirect_status: Option<u16>,
    /// In place of `upstream`, the body of a fixed response, up to 4,096 bytes. It is plain text, unless
    /// `response_headers` sets `content-type`.
    pub respond: Option<String>,
    /// The status of that response. Default: 200.
    pub respond_status: Option<u16>,
    /// The protocols besides WebSocket to which a client may upgrade, such as
    /// `["tailscale-control-protocol"]`. The WAF inspects only the request for it. Default: none.
    pub upgrades: Option<Vec<String>>,
    /// The path that the upstream gets. It may use the parameters of `path`, and the query stays.
    /// Default: the client's.
    pub rewrite: Option<String>,
    /// In place of `rewrite`, replaces all that comes before the `{*rest}` of `path`. `"/"` strips it.
    pub prefix_rewrite: Option<String>,
    /// The `Host` that the upstream gets. `"{upstream}"` is the host in the chosen server's URL.
    /// Default: the client's.
    pub host_rewrite: Option<String>,
    /// Edits the headers that the upstream gets.
    pub request_headers: Option<HeaderEdits>,
    /// Edits the headers that the client gets.
    pub response_headers: Option<HeaderEdits>,
    /// The timeout from the end of the request to the end of the response, including retries. It
    /// does not apply to a WebSocket. Default: 0, for no limit.
    pub timeout_secs: Option<f64>,
    /// Ends a request, response or WebSocket that is idle for this long. 0 is no limit. Default:
    /// that of `[limits]`.
    pub idle_timeout_secs: Option<f64>,
    /// `"static_cache"` caches for the upstream's TTL, or for one hour if it sends none. `"static"`
    /// [serves a directory](protect/static-sites.md) from memory. Default: `"proxy"`.
    #[serde(default)]
    pub mode: RouteMode,
    /// The directory that a static route serves.
    pub root: Option<PathBuf>,
    /// On a static route, serves `index.html` for pages that do not exist. Default: `false`.
    #[serde(default)]
    pub spa: bool,
    /// The name of a `[waf_profile.NAME]`, or `false` for no WAF. Default:
    /// [inherited](protect/routing.md#inheritance).
    pub waf_profile: Option<OrFalse<String>>,
    /// Shadow mode: logs and counts what the profile would block, but lets it pass. Default:
    /// `false` if the route sets `waf_profile`, otherwise inherited.
    pub waf_shadow: Option<bool>,
    /// With `"files"`, the WAF takes each request body [for a file](protect/waf.md#uploads), whatever
    /// its type. Default: `"data"`.
    pub bodies: Option<Bodies>,
    /// The WAF's limit for this route's bodies. Default: that of its profile.
    pub max_body_mb: Option<f64>,
    /// The name of a `[cache_profile.NAME]`. Default: no cache.
    pub cache_profile: Option<String>,
    /// The name of a `[cors_profile.NAME]`. Default: CORS is left to the upstream.
    pub cors_profile: Option<String>,
    /// The name of an `[auth_profile.NAME]`, or `false` for no authentication. Default: inherited.
    pub auth_profile: Option<OrFalse<String>>,
    /// Requests per second for each client on this route, on top of the limit in `[server]`.
    pub rate_limit_rps: Option<f64>,
    /// The seconds over which `rate_limit_rps` is averaged. Default: 1.
    pub rate_limit_window_secs: Option<u32>,
    /// `"global"` counts across all Envoys, and `"local"` in each one separately. Default:
    /// `"local"`.
    pub rate_limit_scope: Option<Scope>,
    /// If a global limit cannot be checked, `"open"` allows the request and `"closed"` returns 503.
    /// Default: `"open"`.
    pub rate_limit_on_failure: Option<OnFailure>,
    /// What identifies a client: `"address"`, `"header:NAME"` or `"claim:NAME"`. With `"route"`,
    /// all clients share one token bucket. Default: `"address"`.
    pub rate_limit_key: Option<String>,
    /// With a `"header:NAME"` key, how many clients' worth of requests one address may send, so
    /// that invented values cannot bypass the limit. Default: 10.
    pub rate_limit_keys_per_address: Option<u32>,
    /// Only clients with these addresses and networks are served. Others get 403. `false` serves
    /// all. Default: inherited.
    pub allow: Option<OrFalse<Vec<String>>>,
    /// Clients with these addresses and networks get 403, even if `allow` lists them. Default:
    /// inherited.
    pub deny: Option<OrFalse<Vec<String>>>,
    /// Clients with one of these tags from `[origins]` get 403. Default: inherited.
    pub deny_tags: Option<OrFalse<Vec<String>>>,
    /// Serves only clients in the `internal_networks` of `[server]`. Default: inherited.
    pub internal_only: Option<bool>,
    /// The allowed methods, replacing those in `[limits]`. Others get 405.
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
        self.upstream.is_some()
            || self.split.is_some()
            || self.redirect.is_some()
            || self.respond.is_some()
            || self.root.is_some()
            || matches!(self.mode, RouteMode::Static)
    }

    /// The keys that need an upstream, and whether each is written.
    pub fn proxy_keys(&self) -> [(&'static str, bool); 9] {
        [
            ("upstream", self.upstream.is_some()),
            ("split", self.split.is_some()),
            ("upgrades", self.upgrades.is_some()),
            ("rewrite", self.rewrite.is_some()),
            ("prefix_rewrite", self.prefix_rewrite.is_some()),
            ("host_rewrite", self.host_rewrite.is_some()),
            ("request_headers", self.request_headers.is_some()),
            ("timeout_secs", self.timeout_secs.is_some()),
            ("idle_timeout_secs", self.idle_timeout_secs.is_some()),
        ]
    }

    /// The written keys that keep requests out, and that no other route inherits.
    pub fn own_gate_keys(&self) -> Vec<&'static str> {
        written([
            ("rate_limit_rps", self.rate_limit_rps.is_some()),
            ("methods", self.methods.is_some()),
            ("cors_profile", self.cors_profile.is_some()),
        ])
    }

    /// The other written keys that neither filter acts on, but for `upstream` and `root`.
    pub fn shaping_keys(&self) -> Vec<&'static str> {
        let others = [
            ("redirect", self.redirect.is_some()),
            ("respond", self.respond.is_some()),
            ("response_headers", self.response_headers.is_some()),
            ("csp", self.csp.is_some()),
            ("compress", self.compress.is_some()),
        ];
        let proxying = self.proxy_keys().into_iter();
        written(proxying.filter(|(key, _)| *key != "upstream").chain(others))
    }
}

fn written(keys: impl IntoIterator<Item = (&'static str, bool)>) -> Vec<&'static str> {
    let name = |(key, is_written): (_, bool)| is_written.then_some(key);
    keys.into_iter().filter_map(name).collect()
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HeaderEdits {
    /// Headers to set, replacing any existing values, such as `{ x-team = "shop" }`.
    pub set: BTreeMap<String, String>,
    /// Headers to add, keeping any existing values.
    pub add: BTreeMap<String, String>,
    /// Headers to remove.
    pub remove: Vec<String>,
}

/// A string in the metadata of Envoy's route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    /// A name in the route's `filter_metadata`.
    pub filter: String,
    /// A key under that name.
    pub key: String,
    /// The value that the key must have.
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
