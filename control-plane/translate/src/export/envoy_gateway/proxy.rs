//! The EnvoyProxy. It is merged into the GatewayClass's, so it keeps to fields that merge by key.
//! `bootstrap` and `extraArgs` would replace the class's.

use serde_json::{Value, json};

use super::Options;
use crate::export::kubernetes::Mount;
use crate::export::live::Wiring;
use crate::export::{Filter, Notes};

/// The variable that tells the cache that `filterOrder` has put it after the gates.
pub const ORDER_MARK: &str = "REDAN_CACHE_AFTER_GATES";

/// A JSONPath test for a connection manager of a Gateway that has the live EnvoyProxy. A patch sees
/// only the listener, and `telemetry.requestID` is the smallest setting that shows there.
pub const LIVE_MARK: &str = "@.typed_config.request_id_extension.typed_config.pack_trace_reason == false \
     && @.typed_config.request_id_extension.typed_config.use_request_id_for_trace_sampling == true";

/// In Envoy Gateway's default order.
const AUTHENTICATION: [&str; 5] = [
    "ext_authz",
    "api_key_auth",
    "basic_auth",
    "oauth2",
    "jwt_authn",
];
/// The filters that can keep a request out and by default follow Wasm filters, in their order.
const LATE_GATES: [&str; 6] = [
    "dynamic_modules",
    "geoip",
    "rbac",
    "local_ratelimit",
    "ratelimit",
    "bandwidth_limit",
];

pub fn object(
    options: &Options,
    filters: &[Filter],
    wiring: Option<&Wiring>,
    notes: &mut Notes,
) -> anyhow::Result<Value> {
    let mut spec = json!({
        "mergeType": "StrategicMerge",
        // Left out, this gets the API server's default, which would override the class's level.
        "logging": {"level": {}},
        "filterOrder": order(filters),
    });
    let mut workload = Value::Null;
    if filters.contains(&Filter::Cache) {
        workload["container"]["env"] = json!([{"name": ORDER_MARK, "value": "1"}]);
    }
    if let Some(wiring) = wiring {
        spec["telemetry"] = json!({"requestID": {"tracing": "Sample"}});
        let mounts = options.placement.mounts(wiring, filters)?;
        workload["pod"]["volumes"] = mounts.iter().map(Mount::volume).collect();
        options.placement.add_pull_secret(&mut workload["pod"]);
        workload["container"]["volumeMounts"] = mounts.iter().map(Mount::volume_mount).collect();
    } else if filters == Filter::ALL {
        notes.add(
            "Envoy Gateway moves all Wasm filters as one, so the WAF runs with the cache, after \
             authentication and authorization; --live puts it first",
        );
    }
    if !workload.is_null() {
        let kind = match options.daemon_set {
            true => "envoyDaemonSet",
            false => "envoyDeployment",
        };
        spec["provider"] = json!({"type": "Kubernetes", "kubernetes": {kind: workload}});
    }
    Ok(options.object("EnvoyProxy", &options.name(), spec))
}

/// `filterOrder` moves all Wasm filters as one. A hit before authorization would leak a response,
/// while a WAF after it still guards the backend, so with a cache both go late.
///
/// A move is skipped if the filter that it refers to is absent. Hence one for each, with the
/// farthest last.
fn order(filters: &[Filter]) -> Vec<Value> {
    let step = |side: &str, other: &str| {
        let other = format!("envoy.filters.http.{other}");
        json!({"name": "envoy.filters.http.wasm", side: other})
    };
    match filters.contains(&Filter::Cache) {
        true => LATE_GATES.map(|gate| step("after", gate)).into(),
        false => Vec::from_iter(AUTHENTICATION.iter().rev().map(|gate| step("before", gate))),
    }
}
