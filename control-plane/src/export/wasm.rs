//! Envoy's configuration of a Wasm filter, for the hosts that let us write all of it.

use serde_json::{Value, json};

use super::{Filter, Settings};

pub const TYPE_URL: &str = "type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm";
pub const ROUTER: &str = "envoy.filters.http.router";

pub fn local(path: &str) -> Value {
    json!({"local": {"filename": path}})
}

pub fn typed_config(settings: &Settings, filter: Filter, code: Value) -> Value {
    let mut json = settings.json(filter).clone();
    let mut plugin = json!({
        "name": filter.envoy_name(),
        "failure_policy": "FAIL_RELOAD",
        "reload_config": {"backoff": {"base_interval": "0.050s", "max_interval": "1s"}},
        "vm_config": {
            "vm_id": filter.envoy_name(),
            "runtime": "envoy.wasm.runtime.v8",
            "code": code,
        },
    });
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
