//! WasmPlugins, and TrafficExtensions, which have the same fields on two levels.

use serde_json::{Value, json};

use super::{Kind, Options, Proxy, Target};
use crate::export::kubernetes::gateway_reference;
use crate::export::{Filter, Settings};

/// The WAF runs before the other plugins of its phase, and the cache after those of its own.
const PRIORITY: i32 = 1000;

pub fn object(settings: &Settings, filter: Filter, options: &Options) -> anyhow::Result<Value> {
    let code = options.placement.code(filter)?;
    let mut module = json!({
        "url": code.url,
        "sha256": code.sha256,
        "failStrategy": "FAIL_RELOAD",
        "pluginConfig": settings.json(filter),
    });
    if let Some(secret) = &options.placement.pull_secret {
        module["imagePullSecret"] = json!(secret);
    }
    let (kind, mut spec) = match options.kind() {
        Kind::TrafficExtension => ("TrafficExtension", json!({"wasm": module})),
        _ => ("WasmPlugin", module),
    };
    match filter {
        Filter::Waf => {
            spec["phase"] = json!("AUTHN");
            spec["priority"] = json!(PRIORITY);
        }
        // Without a phase it follows all that have one, and so every AuthorizationPolicy.
        Filter::Cache => spec["priority"] = json!(-PRIORITY),
    }
    // A gateway counts as a client, so there this would switch the filter off.
    if options.proxy == Proxy::Sidecar {
        spec["match"] = json!([{"mode": "SERVER"}]);
    }
    match options.target() {
        Target::Namespace => {}
        Target::Pods(labels) => spec["selector"] = json!({"matchLabels": labels}),
        Target::Gateway(name) => spec["targetRefs"] = json!([gateway_reference(name)]),
    }
    let mut object = options.object("extensions.istio.io/v1alpha1", kind, filter.name());
    object["spec"] = spec;
    Ok(object)
}

/// The cache's plugin, attached to nothing. It takes the place of an earlier export's where no
/// EnvoyFilter can be counted on to remove that.
pub fn detached_cache(settings: &Settings, options: &Options) -> anyhow::Result<Value> {
    let mut object = object(settings, Filter::Cache, options)?;
    object["spec"]["targetRefs"] = json!([gateway_reference("redan-no-such-gateway")]);
    Ok(object)
}

/// What istiod calls a plugin's filter in a chain and over ECDS. No API promises these names, so
/// they serve only to move or remove a plugin: one that is missed stays where Istio has put it.
pub struct FilterNames {
    /// Up to Istio 1.29.
    pub old_wasm_plugin: String,
    pub wasm_plugin: String,
    pub traffic_extension: String,
}

impl FilterNames {
    pub fn of(name: &str, options: &Options) -> Self {
        let id = format!("{}.{name}", options.namespace().unwrap_or("default"));
        let traffic_extension = format!("extensions.istio.io/trafficextension/{id}");
        Self {
            old_wasm_plugin: format!("extensions.istio.io/wasmplugin/{id}"),
            wasm_plugin: format!("{traffic_extension}~istio-translated-wasmplugin"),
            traffic_extension,
        }
    }

    pub fn all(self) -> [String; 3] {
        [
            self.old_wasm_plugin,
            self.wasm_plugin,
            self.traffic_extension,
        ]
    }
}
