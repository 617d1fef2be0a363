//! Manifests for Istio.

mod envoy_filter;
mod workload;

use anyhow::{bail, ensure};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::kubernetes::{self, Placement, gateway_reference, object_name};
use super::live::Live;
use super::{Filter, Settings, yaml};

/// The WAF runs before the other plugins of its phase, and the cache after those of its own.
const PRIORITY: i32 = 1000;

#[derive(Args)]
pub struct Options {
    /// The kind of proxy
    #[arg(long, default_value = "gateway")]
    proxy: Proxy,
    /// The kind of object
    #[arg(long, default_value = "wasm-plugin", ignore_case = true)]
    #[arg(conflicts_with = "live")]
    kind: Kind,
    /// A label of the pods; may be repeated [default: istio=ingressgateway in istio-system for a
    /// gateway, the whole namespace for sidecars]
    #[arg(short = 'l', long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    selector: Vec<(String, String)>,
    /// The Gateway API's Gateway [default for a waypoint: waypoint]
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "selector")]
    gateway: Option<String>,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    live: Live,
    /// With --live: print the patch for the proxy's Deployment instead of the manifests
    #[arg(long, requires = "live", conflicts_with = "gateway")]
    patch: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Proxy {
    Gateway,
    /// Inbound requests only
    Sidecar,
    Waypoint,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    #[value(alias = "wasmplugin")]
    WasmPlugin,
    /// From Istio 1.30
    #[value(alias = "trafficextension")]
    TrafficExtension,
    /// Lets the WAF hold headers back, and puts the cache right before the router
    #[value(alias = "envoyfilter")]
    EnvoyFilter,
}

enum Target<'a> {
    Namespace,
    Pods(Value),
    Gateway(&'a str),
}

pub fn manifests(settings: &Settings, options: &Options) -> anyhow::Result<String> {
    let wiring = options.live.wiring()?;
    options.check(wiring.is_some())?;
    let filters = settings.filters(wiring.is_some())?;
    options.placement.note_default_registry();

    let mut objects = Vec::new();
    if let Some(wiring) = &wiring {
        let mounts = options.placement.mounts(wiring, &filters)?;
        let patch = workload::patch(options, mounts);
        if options.patch {
            return yaml(&patch);
        }
        objects.extend(workload::config_maps(options, wiring, &patch)?);
    }
    for filter in filters {
        objects.push(match (&wiring, options.kind) {
            (Some(wiring), _) => envoy_filter::live(settings, filter, options, wiring),
            (None, Kind::EnvoyFilter) => envoy_filter::fixed(settings, filter, options)?,
            (None, _) => plugin(settings, filter, options)?,
        });
    }
    kubernetes::stream(&objects)
}

/// A WasmPlugin or a TrafficExtension, which has the same fields on two levels.
fn plugin(settings: &Settings, filter: Filter, options: &Options) -> anyhow::Result<Value> {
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
    let (kind, mut spec) = match options.kind {
        Kind::TrafficExtension => ("TrafficExtension", json!({"wasm": module})),
        _ => ("WasmPlugin", module),
    };
    match filter {
        Filter::Waf => {
            spec["phase"] = json!("AUTHN");
            spec["priority"] = json!(PRIORITY);
        }
        // Without a phase it follows all that have one, and so every kind of authorization.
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

impl Options {
    /// Refuses what Istio would store and then ignore.
    fn check(&self, live: bool) -> anyhow::Result<()> {
        let patches_envoy = live || self.kind == Kind::EnvoyFilter;
        match self.proxy {
            Proxy::Waypoint if !self.selector.is_empty() => {
                bail!("a waypoint ignores selectors: name it with --gateway")
            }
            Proxy::Waypoint if patches_envoy => {
                bail!("a waypoint takes --kind wasm-plugin or traffic-extension, and no --live")
            }
            Proxy::Sidecar if self.gateway.is_some() => {
                bail!("sidecars belong to no Gateway: choose their pods with --selector")
            }
            _ => {}
        }
        ensure!(
            self.kind != Kind::EnvoyFilter || self.placement.pull_secret.is_none(),
            "an EnvoyFilter cannot name a pull secret: use --kind wasm-plugin"
        );
        let mut keys = std::collections::BTreeSet::new();
        if let Some((key, _)) = self.selector.iter().find(|(key, _)| !keys.insert(key)) {
            bail!("--selector has the label {key:?} twice");
        }
        Ok(())
    }

    fn is_default_ingress(&self) -> bool {
        self.proxy == Proxy::Gateway && self.gateway.is_none() && self.selector.is_empty()
    }

    fn target(&self) -> Target<'_> {
        match (&self.gateway, self.proxy) {
            (Some(name), _) => Target::Gateway(name),
            (None, Proxy::Waypoint) => Target::Gateway("waypoint"),
            _ if self.is_default_ingress() => Target::Pods(json!({"istio": "ingressgateway"})),
            _ if self.selector.is_empty() => Target::Namespace,
            _ => Target::Pods(self.selector.iter().cloned().collect()),
        }
    }

    fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.placement.name)
    }

    fn object(&self, api_version: &str, kind: &str, suffix: &str) -> Value {
        let default = self.is_default_ingress().then_some("istio-system");
        let namespace = self.placement.namespace.as_deref().or(default);
        kubernetes::object(api_version, kind, &self.name(suffix), namespace)
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let (key, value) = text.split_once('=').unwrap_or_default();
    let (key, value) = (key.trim(), value.trim());
    (!key.is_empty() && key.chars().chain(value.chars()).all(allowed))
        .then(|| (key.to_owned(), value.to_owned()))
        .ok_or("write a label and its value, such as app=shop")
}
