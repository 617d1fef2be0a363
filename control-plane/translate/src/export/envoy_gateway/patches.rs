//! EnvoyPatchPolicies. There are objects for each listener, as each holds a copy of the rules.

use serde_json::{Value, json};

use super::{Options, proxy};
use crate::export::kubernetes::gateway_reference;
use crate::export::live::Wiring;
use crate::export::{Filter, Settings, from_file, wasm};

const LISTENER: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
/// Applied after other patches, so that the filters which they add land between ours.
pub const LAST: i32 = i32::MAX;

/// What an EnvoyExtensionPolicy cannot say: that its filters restart after a trap, and that the WAF
/// also runs on routes that have a policy of their own. The `local` filters are not in that policy,
/// but come from the proxy's own disk.
pub fn exported(
    settings: &Settings,
    (local, extensions): (&[Filter], &[Filter]),
    options: &Options,
    listener: &str,
) -> Value {
    let mut operations = Vec::new();
    for (index, &filter) in extensions.iter().enumerate() {
        let entry = named("$..http_filters", &extension_name(options, index));
        for (key, value) in wasm::restarting() {
            operations.push(add(&entry, &format!("/typed_config/config/{key}"), value));
        }
        if filter == Filter::Waf {
            operations.push(add(&entry, "/disabled", json!(false)));
        }
    }
    for &filter in local {
        let config = from_file(
            settings,
            filter,
            &options.placement.module_path(settings, filter),
        );
        let entry = json!({"name": local_name(filter), "typed_config": config});
        operations.push(insert("$..http_filters", filter, entry));
    }
    policy(options, listener, ("", LAST - 1), operations)
}

/// Exchanges the exported WAF for the live filters. Without the EnvoyProxy, a proxy would lack their
/// files and refuse the listener, so there the paths match nothing and the policy's status says so.
pub fn live(
    settings: &Settings,
    (filters, extensions): (&[Filter], &[Filter]),
    options: &Options,
    wiring: &Wiring,
    listener: &str,
) -> Value {
    let managers = format!("$..filters[?({})].typed_config", proxy::LIVE_MARK);
    let chains = format!("{managers}.http_filters");
    let exported = match extensions {
        [] => local_name(Filter::Waf),
        _ => extension_name(options, 0),
    };
    let mut operations = vec![json!({"op": "remove", "jsonPath": named(&chains, &exported)})];
    for &filter in filters {
        let entry = wiring.http_filter(
            settings,
            filter,
            &options.placement.module_path(settings, filter),
        );
        operations.push(insert(&chains, filter, entry));
    }
    // Each goes before those that were inserted earlier.
    let before = wiring.client_filters(settings).into_iter().rev();
    operations.extend(before.map(|entry| add(&chains, "/0", entry)));
    if let Some(logger) = wiring.logger(settings) {
        let guard = wiring.tls_folder.as_deref().map(certificate_guard);
        let loggers = guard.into_iter().chain([logger]);
        operations.extend(loggers.map(|logger| add(&managers, "/access_log/-", logger)));
    }
    // The mark has done its work, and request ids go back to the default.
    operations.push(json!({"op": "remove", "jsonPath": managers, "path": "/request_id_extension"}));
    policy(options, listener, (".live", LAST), operations)
}

/// A logger that logs nothing, but reads a file of the Secret. A pod that is yet to be replaced lacks
/// the Secret, and refuses the listener here. Our own logger would open the files on a worker, which
/// ends the process.
pub fn certificate_guard(tls_folder: &str) -> Value {
    let status = json!({"default_value": 1000, "runtime_key": "redan.no_such_status"});
    json!({
        "name": "redan.certificate_guard",
        "filter": {"status_code_filter": {"comparison": {"op": "EQ", "value": status}}},
        "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog",
            "log_format": {"text_format_source": {"filename": format!("{tls_folder}/ca.crt")}},
        },
    })
}

/// What Envoy Gateway calls an entry of our EnvoyExtensionPolicy.
fn extension_name(options: &Options, index: usize) -> String {
    let (namespace, name) = (options.namespace(), options.name());
    format!("envoy.filters.http.wasm/envoyextensionpolicy/{namespace}/{name}/wasm/{index}")
}

fn local_name(filter: Filter) -> String {
    format!("{}.exported", filter.envoy_name())
}

/// The WAF goes first, and the cache last before the router.
pub fn insert(chains: &str, filter: Filter, entry: Value) -> Value {
    match filter {
        Filter::Waf => add(chains, "/0", entry),
        Filter::Cache => {
            json!({"op": "add", "jsonPath": named(chains, wasm::ROUTER), "value": entry})
        }
    }
}

pub fn named(chains: &str, name: &str) -> String {
    format!("{chains}[?(@.name == '{name}')]")
}

/// A JSONPath reaches the default filter chain, which serves HTTP, and those that serve HTTPS.
pub fn add(json_path: &str, path: &str, value: Value) -> Value {
    json!({"op": "add", "jsonPath": json_path, "path": path, "value": value})
}

fn policy(
    options: &Options,
    listener: &str,
    (suffix, priority): (&str, i32),
    operations: Vec<Value>,
) -> Value {
    let resource = match options.xds_names_v2 {
        true => listener.to_owned(),
        false => format!("{}/{}/{listener}", options.namespace(), options.gateway),
    };
    let patches = operations
        .into_iter()
        .map(|operation| (&resource, operation));
    let spec = spec(&options.gateway, priority, patches);
    // With a dash, the Gateway `api` would clash with a listener `api-http` of the default one.
    let name = options.name();
    let joint = match name == options.placement.name(None) {
        true => '-',
        false => '.',
    };
    let name = format!("{name}{joint}{listener}{suffix}");
    options.object("EnvoyPatchPolicy", &name, spec)
}

/// Of an EnvoyPatchPolicy, from operations with the names of their listeners.
pub fn spec<'a>(
    gateway: &str,
    priority: i32,
    operations: impl Iterator<Item = (&'a String, Value)>,
) -> Value {
    let patch = |(name, operation)| json!({"type": LISTENER, "name": name, "operation": operation});
    json!({
        "targetRef": gateway_reference(gateway),
        "type": "JSONPatch",
        "priority": priority,
        "jsonPatches": Vec::from_iter(operations.map(patch)),
    })
}
