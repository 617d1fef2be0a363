//! Listeners inside Envoy, and the clusters that lead to them.
//!
//! They are in the bootstrap, because only that can enable internal listeners. Sent by LDS, one would
//! be rejected by an Envoy whose bootstrap lacks the extension.

use serde_json::{Value, json};

use crate::cluster::MAX_CONCURRENCY;

/// Twice the most that `[limits]` allows, so that whatever passed the client's listener or the
/// upstream's connection passes here too, with our additions.
pub const MAX_HEADERS: u32 = 1000;
pub const MAX_HEADERS_KB: u32 = 512;

fn of_type(name: &str) -> String {
    format!("type.googleapis.com/envoy.extensions.{name}")
}

pub fn extension() -> Value {
    json!({
        "name": "envoy.bootstrap.internal_listener",
        "typed_config": {"@type": of_type("bootstrap.internal_listener.v3.InternalListener")},
    })
}

/// `manager` has the settings of its connection manager that are its own.
pub fn listener(name: &str, ads: &Value, mut manager: Value) -> Value {
    let common = json!({
        "@type": of_type("filters.network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": name,
        "max_request_headers_kb": MAX_HEADERS_KB,
        // The client's listener has settled the scheme, the request id and whom to believe.
        "use_remote_address": false,
        "skip_xff_append": true,
        "generate_request_id": false,
        "server_header_transformation": "PASS_THROUGH",
        "rds": {"config_source": ads, "route_config_name": name},
        "http_filters": [{
            "name": "envoy.filters.http.router",
            "typed_config": {
                "@type": of_type("filters.http.router.v3.Router"),
                "suppress_envoy_headers": true,
                "dynamic_stats": false,
            },
        }],
    });
    for (key, value) in common.as_object().into_iter().flatten() {
        manager[key] = value.clone();
    }
    manager["common_http_protocol_options"]["max_headers_count"] = json!(MAX_HEADERS);
    json!({
        "name": name,
        "internal_listener": {},
        // Requests that are open while Envoy shuts down, or sheds load, may still need it.
        "drain_type": "MODIFY_ONLY",
        "bypass_overload_manager": true,
        "filter_chains": [{"filters": [{
            "name": "envoy.filters.network.http_connection_manager",
            "typed_config": manager,
        }]}],
    })
}

/// Leads to the internal listener of the same name.
pub fn cluster(name: &str, mut http_options: Value) -> Value {
    let address = json!({"envoy_internal_address": {"server_listener_name": name}});
    http_options["@type"] = json!(of_type("upstreams.http.v3.HttpProtocolOptions"));
    json!({
        "name": name,
        "type": "STATIC",
        "load_assignment": {
            "cluster_name": name,
            "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address}}]}],
        },
        "circuit_breakers": {"thresholds": [{
            "max_connections": MAX_CONCURRENCY,
            "max_pending_requests": MAX_CONCURRENCY,
            "max_requests": MAX_CONCURRENCY,
        }]},
        "typed_extension_protocol_options": {
            "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": http_options,
        },
    })
}
