//! `redan.toml` as it is written. `docs/configuration.md` describes each key.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use redan_compiler::Profile;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub server: Server,
    pub tls: Option<Tls>,
    pub admin: Admin,
    pub xds: Xds,
    pub upstreams: BTreeMap<String, UpstreamEntry>,
    pub waf_profile: BTreeMap<String, Profile>,
    pub cache: Cache,
    pub cache_profile: BTreeMap<String, redan_cache_core::Profile>,
    pub nodes: BTreeMap<String, Nodes>,
    pub route: Vec<Route>,
}

impl File {
    /// Whether it describes a whole proxy, and not just policies for someone else's.
    pub fn is_gateway(&self) -> bool {
        let serves = |route: &Route| {
            route.upstream.is_some()
                || route.root.is_some()
                || matches!(route.mode, RouteMode::Static)
        };
        self.server != Server::default()
            || self.tls.is_some()
            || !self.upstreams.is_empty()
            || self.route.iter().any(serves)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nodes {
    pub identities: Vec<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub listen_http: Option<String>,
    pub listen_https: Option<String>,
    pub workers: Option<u16>,
    pub xff_mode: XffMode,
    pub trusted_proxies: Option<Proxies>,
}

/// What the upstream gets in `X-Forwarded-For`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum XffMode {
    #[default]
    Append,
    Rewrite,
    Drop,
}

#[derive(PartialEq)]
pub enum Proxies {
    Hops(u32),
    Networks(Vec<String>),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert_path: PathBuf,
    pub key_path: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    pub listen: Option<String>,
    pub token_path: Option<PathBuf>,
    pub cert_path: Option<PathBuf>,
    pub key_path: Option<PathBuf>,
    pub client_ca_path: Option<PathBuf>,
    pub clients: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Xds {
    pub listen: Option<String>,
    pub cert_path: Option<PathBuf>,
    pub key_path: Option<PathBuf>,
    pub client_ca_path: Option<PathBuf>,
    pub gateways: Vec<String>,
    pub modules: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub max_memory_mb: Option<u32>,
    pub purge_token_sha256: Option<String>,
}

/// A URL, or a table that holds one.
pub struct UpstreamEntry(pub Upstream);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upstream {
    pub url: String,
    #[serde(default)]
    pub protocol: Protocol,
    pub ca_path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Http1,
    Http2,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub path: Option<String>,
    pub hosts: Option<Vec<String>>,
    pub envoy_route: Option<String>,
    pub metadata: Option<Metadata>,
    pub nodes: Option<Vec<String>>,
    pub upstream: Option<String>,
    #[serde(default)]
    pub mode: RouteMode,
    pub root: Option<PathBuf>,
    #[serde(default)]
    pub spa: bool,
    pub waf_profile: Option<String>,
    #[serde(default)]
    pub waf_shadow: bool,
    pub cache_profile: Option<String>,
}

/// A text in the metadata of Envoy's route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    pub filter: String,
    pub key: String,
    pub value: String,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteMode {
    #[default]
    Proxy,
    StaticCache,
    Static,
}

// An untagged enum would do for the two types below, but it hides the cause of an error.

impl<'de> Deserialize<'de> for UpstreamEntry {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct UrlOrTable;

        impl<'de> Visitor<'de> for UrlOrTable {
            type Value = Upstream;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a URL in quotes, or a table with `url`")
            }

            fn visit_str<E>(self, url: &str) -> Result<Upstream, E> {
                Ok(Upstream {
                    url: url.to_owned(),
                    protocol: Protocol::default(),
                    ca_path: None,
                })
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Upstream, A::Error> {
                Upstream::deserialize(MapAccessDeserializer::new(table))
            }
        }

        input.deserialize_any(UrlOrTable).map(Self)
    }
}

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
