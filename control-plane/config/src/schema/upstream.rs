//! `[upstreams]`.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{self, Deserializer, MapAccess, Visitor};

/// A URL, or a table with `url` or `endpoints`.
#[derive(Deserialize, JsonSchema)]
pub struct UpstreamEntry(
    #[serde(deserialize_with = "url_or_table")]
    #[schemars(with = "UrlOr<Upstream>")]
    pub Upstream,
);

/// A URL, or a table that contains one.
#[derive(Deserialize, JsonSchema)]
pub struct EndpointEntry(
    #[serde(deserialize_with = "url_or_table")]
    #[schemars(with = "UrlOr<Endpoint>")]
    pub Endpoint,
);

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "it only describes what a visitor reads")]
enum UrlOr<T> {
    Url(String),
    Table(T),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Upstream {
    /// The one server: `http` or `https`, an address or DNS name, and an optional port. `":3000"`
    /// means `http://127.0.0.1:3000`, and `"unix:/run/app.sock"` is a Unix socket.
    pub url: Option<String>,
    /// In place of `url`, servers that share the load. Each is a URL or a table. They get health
    /// checks, a circuit breaker and retries.
    pub endpoints: Option<Vec<EndpointEntry>>,
    /// Keeps a client with one of the `endpoints`, by `"cookie"`, `"cookie:NAME"`, `"header:NAME"` or
    /// `"address"`. Default: each request goes to the least busy.
    pub sticky: Option<String>,
    /// `"http2"` for gRPC, with or without TLS. WebSocket needs `"http1"`. Default: `"http1"`.
    pub protocol: Protocol,
    /// The roots that an `https` server's certificate must chain to. Default: `SSL_CERT_FILE`, else
    /// the system's roots.
    pub ca_path: Option<PathBuf>,
    /// The name that every server's certificate must carry, also sent as SNI. Default: the host in
    /// each server's URL.
    pub server_name: Option<String>,
    /// The PEM chain of a client certificate to show to the servers. Default: none.
    pub cert_path: Option<PathBuf>,
    /// The client certificate's unencrypted PEM key.
    pub key_path: Option<PathBuf>,
    /// The connect timeout, including the TLS handshake. Default: 5.
    pub connect_timeout_secs: Option<f64>,
    /// Closes a connection that has had no request for this long. Set it below the server's own
    /// keep-alive timeout. Default: 1, or 3600 with `protocol = "http2"`.
    pub idle_timeout_secs: Option<f64>,
    /// The idle time before TCP keep-alive probes start, or 0 for no probes. Default: 60.
    pub tcp_keepalive_secs: Option<u32>,
    /// Opens connections in advance, for this many times the requests in flight, from 1 to 3.
    /// Default: 1.
    pub preconnect_ratio: Option<f64>,
    /// Further attempts after a failure, up to 10. Default: 0 with `url`; with `endpoints`, one for
    /// each other endpoint, up to 2.
    pub retries: Option<u32>,
    /// The limit on concurrent retries, as a percentage of the requests in flight. Default: 20.
    pub retry_budget_percent: Option<u32>,
    /// How many concurrent retries are allowed regardless of the percentage. Default: 100.
    pub retry_budget_min: Option<u32>,
    /// Probes each server, and sends no requests to one that fails. Default: none with `url`; with
    /// `endpoints`, a probe that only connects.
    pub health_check: Option<HealthCheck>,
    /// Temporarily ejects a server whose requests keep failing. Default: off with `url`, on with
    /// `endpoints`.
    pub circuit_breaker: Option<CircuitBreaker>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    /// Written like an upstream's `url`. Every address of a DNS name becomes an endpoint.
    pub url: String,
    /// Its share of the requests, from 1 to 1000. Default: 1.
    pub weight: Option<u32>,
    /// A backup gets requests only when all other endpoints fail. Default: `false`.
    #[serde(default)]
    pub backup: bool,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HealthCheck {
    /// `false` sends no probes. Default: `true`.
    pub enabled: Option<bool>,
    /// Probes with a `GET` of this path. Default: a probe only connects, and completes TLS.
    pub path: Option<String>,
    /// The statuses with which `path` passes. Default: 200 to 299.
    pub statuses: Option<Vec<u16>>,
    /// In place of `path`, calls `grpc.health.v1.Health/Check` for this service, and expects
    /// `SERVING`. `""` is the whole server.
    pub grpc_service: Option<String>,
    /// The `Host` of a probe. Default: `server_name`, else the host in the server's URL.
    pub host: Option<String>,
    /// The time between probes of a healthy server. One that has failed is probed twice a second.
    /// Default: 2.
    pub interval_secs: Option<f64>,
    /// How long a probe may take. Default: 1.
    pub timeout_secs: Option<f64>,
    /// How many consecutive failed probes mark a server unhealthy. One success restores it.
    /// Default: 2.
    pub failures: Option<u32>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CircuitBreaker {
    /// `false` disables the circuit breaker. Default: `true`.
    pub enabled: Option<bool>,
    /// How many consecutive failed requests eject a server. Default: 5.
    pub failures: Option<u32>,
    /// What counts as a failure: `"gateway_errors"` means no response, 502, 503 and 504, and
    /// `"server_errors"` adds every other 5xx. Default: `"gateway_errors"`.
    pub counts: Option<Failures>,
    /// How long a server stays ejected. Default: 1.
    pub open_secs: Option<f64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Failures {
    #[default]
    GatewayErrors,
    ServerErrors,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    #[default]
    Http1,
    Http2,
}

/// Reads a URL as a table with `url` alone. An untagged enum would hide the cause of an error.
fn url_or_table<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    struct UrlOrTable<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for UrlOrTable<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a URL in quotes, or a table with `url`")
        }

        fn visit_str<E: de::Error>(self, url: &str) -> Result<T, E> {
            let table = [("url", toml::Value::from(url))];
            T::deserialize(MapDeserializer::new(table.into_iter())).map_err(E::custom)
        }

        fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(table))
        }
    }

    input.deserialize_any(UrlOrTable(PhantomData))
}
