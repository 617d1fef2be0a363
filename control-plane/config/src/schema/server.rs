//! `[server]`.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use super::fleet::{OnFailure, Scope};

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The address for plain HTTP, such as `":8080"`. With `listen_https` it only redirects there.
    pub listen_http: Option<String>,
    /// The address for HTTPS. Needs `[tls]` or `[acme]`.
    pub listen_https: Option<String>,
    /// Also serves HTTP/3 on the UDP port of `listen_https`. Default: `false`.
    pub http3: bool,
    /// The UDP port that `Alt-Svc` names, for when clients reach Redan through a port mapping.
    /// Default: the port of `listen_https`.
    pub alt_svc_port: Option<u16>,
    /// The addresses and networks of a load balancer that starts each connection with a PROXY
    /// header, version 1 or 2. TCP connections from elsewhere are closed. Default: off.
    #[serde(deserialize_with = "balancers")]
    pub proxy_protocol: Option<Vec<String>>,
    /// Options of the listening sockets.
    pub tcp: Tcp,
    /// Worker threads of the Envoy that `redan run` starts. A change needs a restart. Default: one
    /// per core.
    pub workers: Option<u16>,
    /// `"native"` runs the filters as [a dynamic module](operate/native.md), which is faster and not
    /// sandboxed. A change needs a restart. Default: `"wasm"`.
    pub filter_runtime: FilterRuntime,
    /// Gives upstreams `/a/b` for `/a//b`. Default: `false`, for the path
    /// [as it was sent](protect/routing.md#repeated-slashes).
    pub merge_slashes: bool,
    /// Passes on an upstream's `103 Early Hints`. Upstreams must then answer `Expect: 100-continue`
    /// themselves, and get such a request's headers before the WAF has read its body. Default: `false`.
    pub early_hints: bool,
    /// What the upstream gets in `X-Forwarded-For`. Default: `"append"`.
    pub xff_mode: XffMode,
    /// The proxies whose `X-Forwarded-For` is trusted: a list of addresses and networks, or a
    /// number of hops.
    pub trusted_proxies: Option<Proxies>,
    /// The directory for state that survives restarts, such as bans and certificates. A change
    /// needs a restart. Default: `$STATE_DIRECTORY`, or else `redan-state` beside this file.
    pub state_dir: Option<PathBuf>,
    /// The maximum number of open connections to one Envoy. Default: no limit.
    pub max_connections: Option<u32>,
    /// The maximum number of open connections from one client to one Envoy. Default: no limit.
    pub max_connections_per_ip: Option<u32>,
    /// How many leading bits of an IPv6 address identify a client, for all limits. Default: 64.
    pub ipv6_prefix: Option<u8>,
    /// Requests per second for each client, over all routes. More get 429. Default: no limit.
    pub rate_limit_rps: Option<f64>,
    /// The seconds over which `rate_limit_rps` is averaged. A client may send that many seconds'
    /// worth at once. Default: 1.
    pub rate_limit_window_secs: Option<u32>,
    /// `"global"` counts across all Envoys, and `"local"` in each one separately. Default:
    /// `"local"`.
    pub rate_limit_scope: Option<Scope>,
    /// If a global limit cannot be checked, `"open"` allows the request and `"closed"` returns 503.
    /// Default: `"open"`.
    pub rate_limit_on_failure: Option<OnFailure>,
    /// How long a request waits for the check of any global limit. Default: 100.
    pub rate_limit_timeout_ms: Option<u32>,
    /// Only clients with these addresses and networks are served. Others get 403. Default: all.
    pub allow: Option<Vec<String>>,
    /// Clients with these addresses and networks get 403, even if `allow` lists them.
    pub deny: Option<Vec<String>>,
    /// Clients with one of these tags from `[origins]` get 403.
    pub deny_tags: Option<Vec<String>>,
    /// The networks that `internal_only` routes serve. Default: loopback, and the private ranges
    /// [unless NAT could hide the client](protect/access-control.md#internal-routes).
    pub internal_networks: Option<Vec<String>>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tcp {
    /// Gives each worker its own socket, so that the kernel spreads connections evenly. A change
    /// needs a restart. Default: `true`.
    pub reuse_port: Option<bool>,
    /// TCP Fast Open on `listen_https`, where the kernel allows it. Default: `true`.
    pub fast_open: Option<bool>,
    /// The idle time before TCP keep-alive probes start, or 0 for no probes. Default: 60.
    pub keepalive_secs: Option<u32>,
    /// The seconds between probes. Default: 15.
    pub keepalive_interval_secs: Option<u32>,
    /// How many unanswered probes close the connection. Default: 4.
    pub keepalive_probes: Option<u32>,
    /// How many connections may wait on a socket to be accepted. Default: the kernel's maximum.
    pub backlog: Option<u32>,
}

/// Other proxies take `true` here, and serde's own message would not say what we need instead.
fn balancers<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    let expected = "expected the load balancer's networks, such as [\"10.0.0.0/8\"]";
    Option::deserialize(input).map_err(|_| de::Error::custom(expected))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum XffMode {
    #[default]
    Append,
    Rewrite,
    Drop,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FilterRuntime {
    #[default]
    Wasm,
    Native,
}

#[derive(PartialEq, JsonSchema)]
#[schemars(untagged)]
pub enum Proxies {
    Hops(u32),
    Networks(Vec<String>),
}

// An untagged enum would do, but it hides the cause of an error.
impl<'de> Deserialize<'de> for Proxies {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct CountOrList;

        impl<'de> Visitor<'de> for CountOrList {
            type Value = Proxies;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of networks, such as [\"10.0.0.0/8\"], or a number of hops")
            }

            fn visit_i64<E: de::Error>(self, hops: i64) -> Result<Proxies, E> {
                u32::try_from(hops)
                    .map(Proxies::Hops)
                    .map_err(|_| E::invalid_value(de::Unexpected::Signed(hops), &self))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Proxies, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Proxies::Networks)
            }
        }

        input.deserialize_any(CountOrList)
    }
}
