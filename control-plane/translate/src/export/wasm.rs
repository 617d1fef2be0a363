//! Envoy's configuration of a Wasm filter, for the hosts that let us write all of it.

use serde_json::{Value, json};

use super::{Filter, Settings};

pub const TYPE_URL: &str = "type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm";
pub const RBAC_TYPE_URL: &str = "type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC";
pub const ROUTER: &str = "envoy.filters.http.router";

pub fn local(path: &str) -> Value {
    json!({"local": {"filename": path}})
}

/// A filter that lets every request pass.
pub fn nothing() -> Value {
    json!({"@type": RBAC_TYPE_URL})
}

/// The fields of a plugin that has its VM restarted after a trap.
pub fn restarting() -> [(&'static str, Value); 2] {
    let backoff = json!({"base_interval": "0.050s", "max_interval": "1s"});
    [
        ("failure_policy", json!("FAIL_RELOAD")),
        ("reload_config", json!({"backoff": backoff})),
    ]
}

pub fn typed_config(settings: &Settings, filter: Filter, code: Value) -> Value {
    let mut json = settings.json(filter).clone();
    let mut plugin = json!({
        "name": filter.envoy_name(),
        "vm_config": {
            "vm_id": filter.envoy_name(),
            "runtime": "envoy.wasm.runtime.v8",
            "code": code,
        },
    });
    for (key, value) in restarting() {
        plugin[key] = value;
    }
    if filter == Filter::Waf {
        plugin["allow_on_headers_stop_iteration"] = json!(true);
        json["hold_headers"] = json!(true);
    }
    plugin["configuration"] = json!({
        "@type": "type.googleapis.com/google.protobuf.StringValue",
        "value": format!("{json:#}\n"),
    });
    json!({"@type": TYPE_URL, "config": plugin})
}
