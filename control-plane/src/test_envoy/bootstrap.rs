//! An Envoy that lets as much as it can reach the filter, and forwards only to our origin.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use redan_offline::http1::MAX_HEADERS;
use redan_offline::rule_tests::ROUTE;
use serde_json::{Value, json};

/// Follows the client's port on standard output when a connection has ended. When a request has
/// ended, its response-code details follow the port.
pub const CLOSED: &str = "closed";

/// More than a profile can hold of a body, so that a 413 is the WAF's own.
const BUFFER: u32 = 512 << 20;

pub fn build(bundle: &[u8], origin: SocketAddr, admin: &Path) -> Value {
    let manager = "filters.network.http_connection_manager.v3.HttpConnectionManager";
    let endpoint = json!({"endpoint": {"address": socket(origin)}});
    json!({
        "admin": {"address": {"pipe": {"path": admin.to_string_lossy()}}},
        "static_resources": {
            "listeners": [{
                "name": ROUTE,
                "address": socket((Ipv4Addr::LOCALHOST, 0).into()),
                "enable_reuse_port": false,
                "per_connection_buffer_limit_bytes": BUFFER,
                "access_log": [announce(CLOSED)],
                "filter_chains": [{"filters": [extension(manager, connection_manager(bundle))]}],
            }],
            "clusters": [{
                "name": "origin",
                "load_assignment": {
                    "cluster_name": "origin",
                    "endpoints": [{"lb_endpoints": [endpoint]}],
                },
            }],
        },
    })
}

fn connection_manager(bundle: &[u8]) -> Value {
    json!({
        "stat_prefix": ROUTE,
        "codec_type": "HTTP1",
        "use_remote_address": true,
        "skip_xff_append": true,
        // Rules read every header, and a random one would make their verdicts random.
        "generate_request_id": false,
        "max_request_headers_kb": 8192,
        "common_http_protocol_options": {"max_headers_count": MAX_HEADERS},
        "http_protocol_options": {
            "accept_http_10": true,
            "default_host_for_http_10": "localhost",
            "allow_absolute_url": true,
            "allow_chunked_length": true,
            "allow_custom_methods": true,
        },
        "upgrade_configs": [{"upgrade_type": "CONNECT"}, {"upgrade_type": "websocket"}],
        "access_log": [announce("%RESPONSE_CODE_DETAILS%")],
        "http_filters": [
            extension(
                "filters.http.header_mutation.v3.HeaderMutation",
                json!({"mutations": {"request_mutations": [{"remove": "x-envoy-external-address"}]}}),
            ),
            extension("filters.http.wasm.v3.Wasm", waf(bundle)),
            extension("filters.http.router.v3.Router", json!({"suppress_envoy_headers": true})),
        ],
        "route_config": {"virtual_hosts": [{"name": ROUTE, "domains": ["*"], "routes": [
            {"name": ROUTE, "match": {"connect_matcher": {}}, "direct_response": {"status": 200}},
            {"name": ROUTE, "match": {"prefix": ""}, "route": {"cluster": "origin", "timeout": "0s"}},
        ]}]},
    })
}

fn waf(bundle: &[u8]) -> Value {
    json!({"config": {
        "name": "redan.waf",
        "allow_on_headers_stop_iteration": true,
        "failure_policy": "FAIL_RELOAD",
        "reload_config": {"backoff": {"base_interval": "0.01s"}},
        "configuration": {
            "@type": "type.googleapis.com/google.protobuf.BytesValue",
            "value": STANDARD.encode(bundle),
        },
        "vm_config": {
            "runtime": "envoy.wasm.runtime.v8",
            "code": {"local": {"inline_bytes": STANDARD.encode(redan_modules::WAF)}},
        },
    }})
}

fn announce(text: &str) -> Value {
    let line = format!("%DOWNSTREAM_DIRECT_REMOTE_PORT% {text}\n");
    let format = json!({"log_format": {"text_format_source": {"inline_string": line}}});
    extension("access_loggers.stream.v3.StdoutAccessLog", format)
}

fn extension(kind: &str, mut config: Value) -> Value {
    config["@type"] = format!("type.googleapis.com/envoy.extensions.{kind}").into();
    json!({"name": kind, "typed_config": config})
}

fn socket(at: SocketAddr) -> Value {
    json!({"socket_address": {"address": at.ip(), "port_value": at.port()}})
}
