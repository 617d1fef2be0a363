//! Manifests for Envoy Gateway.

use clap::Args;
use serde_json::{Value, json};

use super::kubernetes::{self, Mount, Placement, gateway_reference, object_name};
use super::live::{Live, Wiring};
use super::{Filter, Settings, note, wasm};
use crate::translate::events;

/// In Envoy Gateway's default order.
const AUTHENTICATION: [&str; 5] = [
    "ext_authz",
    "api_key_auth",
    "basic_auth",
    "oauth2",
    "jwt_authn",
];
/// The gates that by default follow Wasm filters, in their order.
const LATE_GATES: [&str; 3] = ["rbac", "local_ratelimit", "ratelimit"];

/// The settings of each connection manager.
const MANAGERS: &str =
    "$..filters[?(@.name == 'envoy.filters.network.http_connection_manager')].typed_config";

/// A body that announces trailers cannot move into the WAF's memory, and must fit this.
const BUFFER: &str = "1Mi";

#[derive(Args)]
pub struct Options {
    /// The Gateway to protect
    #[arg(long, value_name = "NAME", default_value = "eg", value_parser = object_name)]
    gateway: String,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    live: Live,
    /// With --live: the Gateway's first listener on a port; repeat it for each port
    #[arg(long, value_name = "NAME", default_value = "http", requires = "live")]
    #[arg(value_delimiter = ',', value_parser = object_name)]
    listener: Vec<String>,
    /// With --live: Envoy Gateway runs with XDSNameSchemeV2, and --listener is such as tcp-443
    #[arg(long, requires = "listener")]
    xds_names_v2: bool,
}

pub fn manifests(settings: &Settings, options: &Options) -> anyhow::Result<String> {
    let wiring = options.live.wiring()?;
    let filters = settings.filters(wiring.is_some())?;
    options.placement.note_default_registry();
    let objects = match &wiring {
        None => fixed(settings, &filters, options)?,
        Some(wiring) => live(settings, &filters, options, wiring)?,
    };
    note(&format!(
        "the EnvoyProxy {} counts only once the Gateway's spec.infrastructure.parametersRef names \
         it; if you have an EnvoyProxy, copy the spec into that",
        options.placement.name
    ));
    kubernetes::stream(&objects)
}

fn fixed(settings: &Settings, filters: &[Filter], options: &Options) -> anyhow::Result<Vec<Value>> {
    let entries = filters.iter().map(|&f| extension(settings, f, options));
    let entries = entries.collect::<anyhow::Result<Vec<_>>>()?;
    let (name, targets) = (
        &options.placement.name,
        [gateway_reference(&options.gateway)],
    );
    let extensions = json!({"targetRefs": targets, "wasm": entries});
    // The filters' JSON does not count on this, as an older policy for the Gateway would win.
    let buffer = json!({
        "targetRefs": targets,
        "connection": {"bufferLimit": BUFFER},
        "http2": {"initialStreamWindowSize": BUFFER},
    });
    Ok(vec![
        options.object("EnvoyProxy", name, json!({"filterOrder": order(filters)})),
        options.object("ClientTrafficPolicy", name, buffer),
        options.object("EnvoyExtensionPolicy", name, extensions),
    ])
}

fn extension(settings: &Settings, filter: Filter, options: &Options) -> anyhow::Result<Value> {
    let code = options.placement.code(filter)?;
    let mut place = json!({"url": code.url, "sha256": code.sha256});
    if let Some(secret) = &options.placement.pull_secret {
        place["pullSecretRef"] = json!({"name": secret});
    }
    let code = match code.is_image {
        true => json!({"type": "Image", "image": place}),
        false => json!({"type": "HTTP", "http": place}),
    };
    Ok(json!({"name": filter.image_name(), "code": code, "config": settings.json(filter)}))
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
    if !filters.contains(&Filter::Cache) {
        return Vec::from_iter(AUTHENTICATION.iter().rev().map(|gate| step("before", gate)));
    }
    if filters.contains(&Filter::Waf) {
        note(
            "Envoy Gateway moves all Wasm filters as one, so the WAF runs with the cache, after \
             authentication and authorization; --live puts it first",
        );
    }
    LATE_GATES.map(|gate| step("after", gate)).into()
}

fn live(
    settings: &Settings,
    filters: &[Filter],
    options: &Options,
    wiring: &Wiring,
) -> anyhow::Result<Vec<Value>> {
    let placement = &options.placement;
    let mounts = placement.mounts(wiring, filters)?;
    let mut pod = json!({"volumes": Vec::from_iter(mounts.iter().map(Mount::volume))});
    placement.add_pull_secret(&mut pod);
    let container = json!({"volumeMounts": Vec::from_iter(mounts.iter().map(Mount::volume_mount))});
    let cluster =
        json!({"op": "add", "path": "/static_resources/clusters/-", "value": wiring.cluster});
    let proxy = json!({
        "bootstrap": {"type": "JSONPatch", "jsonPatches": [cluster]},
        "provider": {
            "type": "Kubernetes",
            "kubernetes": {"envoyDeployment": {"pod": pod, "container": container}},
        },
    });
    let mut objects = vec![options.object("EnvoyProxy", &placement.name, proxy)];

    // One object for each listener, as each holds a copy of the rules.
    for listener in std::collections::BTreeSet::from_iter(&options.listener) {
        let resource = match options.xds_names_v2 {
            true => listener.clone(),
            false => format!("{}/{}/{listener}", options.namespace(), options.gateway),
        };
        let own = filters.iter().map(|&filter| {
            let entry = wiring.http_filter(settings, filter, &placement.module_path(filter));
            insertion(filter, entry)
        });
        // Each goes before those that were inserted earlier.
        let before = wiring.client_filters(settings).into_iter().rev();
        let reporting = settings.wants_events.then(|| {
            let logger = events::foreign_logger();
            json!({"op": "add", "jsonPath": MANAGERS, "path": "/access_log/-", "value": logger})
        });
        let operations = own
            .chain(before.map(|entry| insertion(Filter::Waf, entry)))
            .chain(reporting);
        let patch = |operation: Value| {
            json!({
                "type": "type.googleapis.com/envoy.config.listener.v3.Listener",
                "name": resource,
                "operation": operation,
            })
        };
        let spec = json!({
            "targetRef": gateway_reference(&options.gateway),
            "type": "JSONPatch",
            // Applied after other patches, so that the filters which they add land between ours.
            "priority": 1000,
            "jsonPatches": Vec::from_iter(operations.map(patch)),
        });
        let name = format!("{}-{listener}", placement.name);
        objects.push(options.object("EnvoyPatchPolicy", &name, spec));
        note(&format!(
            "the listener {resource} is open unless the EnvoyPatchPolicy {name} is Programmed"
        ));
    }
    Ok(objects)
}

/// Reaches the default filter chain, which serves HTTP, and those that serve HTTPS.
fn insertion(filter: Filter, entry: Value) -> Value {
    match filter {
        Filter::Waf => {
            json!({"op": "add", "jsonPath": "$..http_filters", "path": "/0", "value": entry})
        }
        Filter::Cache => {
            let router = format!("$..http_filters[?(@.name == '{}')]", wasm::ROUTER);
            json!({"op": "add", "jsonPath": router, "value": entry})
        }
    }
}

impl Options {
    fn namespace(&self) -> &str {
        self.placement.namespace.as_deref().unwrap_or("default")
    }

    fn object(&self, kind: &str, name: &str, spec: Value) -> Value {
        let api_version = "gateway.envoyproxy.io/v1alpha1";
        let mut object = kubernetes::object(api_version, kind, name, Some(self.namespace()));
        object["spec"] = spec;
        object
    }
}
