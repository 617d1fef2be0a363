//! The tables that hold for all routes: limits, response headers, compression, logs and traces.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The longest path with its query. Longer ones get 414. Default: 8192.
    pub max_uri_bytes: Option<u32>,
    /// The maximum number of request headers. More get 431. Default: 100.
    pub max_headers: Option<u32>,
    /// The maximum size of a request's headers, including the URI. Larger ones get 431. Default:
    /// 60.
    pub max_headers_kb: Option<u32>,
    /// The allowed methods, or `["*"]` for any. Others get 405. Default: `GET`, `HEAD`, `POST`,
    /// `PUT`, `PATCH`, `DELETE` and `OPTIONS`.
    pub methods: Option<Vec<String>>,
    /// The timeout for a TLS handshake. Default: 10.
    pub handshake_timeout_secs: Option<f64>,
    /// The timeout for a request's headers, from their first byte. Slower requests get 408.
    /// Default: 10.
    pub headers_timeout_secs: Option<f64>,
    /// The timeout for receiving a whole request. Slower requests get 408. The timer stops when the
    /// response begins. Default: no limit.
    pub body_timeout_secs: Option<f64>,
    /// How long a request, a response or a WebSocket may be idle. An idle request body gets 408.
    /// Default: 300.
    pub idle_timeout_secs: Option<f64>,
    /// How long a connection stays open without a request. Default: 3600.
    pub keepalive_timeout_secs: Option<f64>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecurityHeaders {
    /// The `max-age` of `Strict-Transport-Security`. 0 makes browsers forget it. Default: 63072000
    /// (two years).
    pub hsts_max_age_secs: Option<u32>,
    /// Extends HSTS to every subdomain. Default: `false`.
    pub hsts_include_subdomains: bool,
    /// Opts in to browsers' HSTS preload lists, which take months to leave. Needs
    /// `hsts_include_subdomains`. Default: `false`.
    pub hsts_preload: bool,
    /// `X-Content-Type-Options`, or `""` for none. Default: `"nosniff"`.
    pub content_type_options: Option<String>,
    /// `X-Frame-Options`, or `""` for none. Default: `"SAMEORIGIN"`.
    pub frame_options: Option<String>,
    /// `Referrer-Policy`, or `""` for none. Default: `"strict-origin-when-cross-origin"`.
    pub referrer_policy: Option<String>,
    /// `Permissions-Policy`, or `""` for none. Default:
    /// `"camera=(self), microphone=(self), geolocation=(self)"`.
    pub permissions_policy: Option<String>,
    /// `Content-Security-Policy`. Unlike the others, it replaces the upstream's. Default: none.
    pub csp: Option<String>,
    /// Forwards the upstream's `Server` header. Default: `false`.
    pub keep_server: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Compression {
    /// The encodings to offer. The client's preference decides. Default: all three.
    pub algorithms: Option<Vec<Algorithm>>,
    /// Shorter responses are not compressed. Default: 256.
    pub min_bytes: Option<u32>,
    /// The media types to compress, where `"default"` stands for HTML, CSS, JavaScript, JSON, XML,
    /// SVG, plain text, Wasm and uncompressed fonts. Default: `["default"]`.
    pub content_types: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    Zstd,
    Brotli,
    Gzip,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AccessLog {
    /// The log format. Default: `"json"`.
    pub format: LogFormat,
    /// The file that Envoy appends to, on its own machine. Default: standard output.
    pub path: Option<PathBuf>,
    /// Logs the query too. It can contain secrets. Default: `false`.
    pub query: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Json,
    Text,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tracing {
    /// The collector, such as `"http://127.0.0.1:4317"`. Without it, upstreams get `traceparent`
    /// and no span is sent.
    pub otlp_url: Option<String>,
    /// The protocol for sending spans. `"http"` posts them to `/v1/traces`. Default: `"grpc"`,
    /// unless the URL ends with that path.
    pub otlp_protocol: Option<OtlpProtocol>,
    /// The roots that an `https` collector's certificate must chain to. Default: the system's.
    pub ca_path: Option<PathBuf>,
    /// The spans' `service.name`. Default: `"redan"`.
    pub service_name: Option<String>,
    /// The percentage of new traces to sample. A request with a `traceparent` keeps that header's
    /// sampling decision. Default: 100.
    pub sample_percent: Option<f64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OtlpProtocol {
    #[default]
    Grpc,
    Http,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorPage {
    /// An HTML file of up to 64 KiB, in which `{{status}}`, `{{message}}` and `{{request_id}}` are
    /// filled in. It is watched.
    pub path: PathBuf,
}
