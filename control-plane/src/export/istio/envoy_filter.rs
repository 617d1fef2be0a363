//! EnvoyFilters, which carry Envoy's own configuration of a filter.

use serde_json::{Value, json};

use super::{Options, PRIORITY, Proxy, Target};
use crate::export::kubernetes::gateway_reference;
use crate::export::live::Wiring;
use crate::export::{Filter, Settings, wasm};
use crate::translate::events;

const MANAGER: &str = "envoy.filters.network.http_connection_manager";

/// The filter travels over istiod's ECDS. So Istio's agent fetches the module for it, and a change
/// of rules drains no connection.
pub fn fixed(settings: &Settings, filter: Filter, options: &Options) -> anyhow::Result<Value> {
    let code = options.placement.code(filter)?;
    let remote = json!({"remote": {
        "http_uri": {"uri": code.url, "cluster": "_", "timeout": "30s"},
        "sha256": code.sha256,
    }});
    // istiod looks these up by name, also among the EnvoyFilters of other workloads.
    let name = options.name(filter.name());
    let config =
        json!({"name": name, "typed_config": wasm::typed_config(settings, filter, remote)});
    let entry = json!({
        "name": name,
        "config_discovery": {
            "config_source": {"ads": {}, "initial_fetch_timeout": "0s"},
            "type_urls": [wasm::TYPE_URL],
        },
    });
    let patches = vec![
        json!({"applyTo": "EXTENSION_CONFIG", "patch": {"operation": "ADD", "value": config}}),
        insertion(filter, entry, options),
    ];
    Ok(object(filter, patches, options))
}

pub fn live(settings: &Settings, filter: Filter, options: &Options, wiring: &Wiring) -> Value {
    let entry = wiring.http_filter(settings, filter, &options.placement.module_path(filter));
    let mut patches = vec![insertion(filter, entry, options)];
    if filter == Filter::Waf {
        // Each goes before those that were inserted earlier.
        let before = wiring.client_filters(settings).into_iter().rev();
        patches.extend(before.map(|entry| insertion(filter, entry, options)));
        patches.extend(settings.wants_events.then(|| reporting(options)));
    }
    object(filter, patches, options)
}

fn insertion(filter: Filter, entry: Value, options: &Options) -> Value {
    let mut manager = json!({"name": MANAGER});
    let operation = match filter {
        Filter::Waf => "INSERT_FIRST",
        Filter::Cache => {
            manager["subFilter"] = json!({"name": wasm::ROUTER});
            "INSERT_BEFORE"
        }
    };
    patch(
        "HTTP_FILTER",
        manager,
        json!({"operation": operation, "value": entry}),
        options,
    )
}

/// A merge adds to the loggers that are there.
fn reporting(options: &Options) -> Value {
    let kind = "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager";
    let value = json!({"typed_config": {"@type": kind, "access_log": [events::foreign_logger()]}});
    let merge = json!({"operation": "MERGE", "value": value});
    patch("NETWORK_FILTER", json!({"name": MANAGER}), merge, options)
}

fn patch(part: &str, manager: Value, change: Value, options: &Options) -> Value {
    let context = match options.proxy {
        Proxy::Sidecar => "SIDECAR_INBOUND",
        _ => "GATEWAY",
    };
    json!({
        "applyTo": part,
        "match": {"context": context, "listener": {"filterChain": {"filter": manager}}},
        "patch": change,
    })
}

fn object(filter: Filter, patches: Vec<Value>, options: &Options) -> Value {
    // Applied after other EnvoyFilters, so that the filters which they add land between ours.
    let mut spec = json!({"priority": PRIORITY, "configPatches": patches});
    match options.target() {
        Target::Namespace => {}
        Target::Pods(labels) => spec["workloadSelector"] = json!({"labels": labels}),
        Target::Gateway(name) => spec["targetRefs"] = json!([gateway_reference(name)]),
    }
    let mut object = options.object("networking.istio.io/v1alpha3", "EnvoyFilter", filter.name());
    object["spec"] = spec;
    object
}
