//! Manifests for Envoy Gateway.
//!
//! The EnvoyExtensionPolicy protects the Gateway by itself. The cache and live rules also need the
//! EnvoyProxy, and each stays off until it sees a mark that only that object supplies. So the
//! objects may arrive, and leave, in any order.

pub(super) mod patches;
mod proxy;

use std::collections::BTreeSet;

use clap::Args;
use serde_json::{Value, json};

use super::kubernetes::{self, Placement, gateway_reference, object_name};
use super::live::{Live, Wiring};
use super::{Filter, Settings, yaml};
use crate::export::Notes;

const DEFAULT_GATEWAY: &str = "eg";

#[derive(Args)]
pub struct Options {
    /// The Gateway to protect
    #[arg(long, value_name = "NAME", default_value = DEFAULT_GATEWAY, value_parser = object_name)]
    gateway: String,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    live: Live,
    /// The Gateway's first listener on a port; repeat it for each port
    #[arg(long, value_name = "NAME", default_value = "http")]
    #[arg(value_delimiter = ',', value_parser = object_name)]
    listener: Vec<String>,
    /// Envoy Gateway runs with XDSNameSchemeV2, and --listener is such as tcp-443
    #[arg(long, requires = "listener")]
    xds_names_v2: bool,
    /// The GatewayClass runs its proxies as a DaemonSet
    #[arg(long)]
    daemon_set: bool,
    /// Instead of the manifests, print the part of the Gateway that names the EnvoyProxy, for
    /// `kubectl apply --server-side`
    #[arg(long)]
    pub attach: bool,
}

pub fn manifests(
    settings: &Settings,
    options: &Options,
    notes: &mut Notes,
) -> anyhow::Result<String> {
    let wiring = options.live.wiring()?.map(Wiring::without_cluster);
    options.placement.check(settings, wiring.is_some())?;
    let filters = settings.filters(wiring.is_some(), notes)?;
    options.placement.note_default_registry(notes);

    // With live rules there is no cache here, as no purge would reach it.
    let extensions = match &wiring {
        _ if settings.is_native => &[],
        None => &filters[..],
        Some(_) if options.placement.can_fetch() => &[Filter::Waf],
        Some(_) => &[],
    };
    let local = match (&wiring, extensions) {
        (None, []) => filters.clone(),
        (Some(_), []) => vec![Filter::Waf],
        _ => Vec::new(),
    };
    if settings.is_native && wiring.is_none() {
        // The patches put each filter in its place, so the EnvoyProxy has nothing to add.
        let listeners = BTreeSet::from_iter(&options.listener).into_iter();
        let patch =
            |listener: &String| patches::exported(settings, (&local, &[]), options, listener);
        notes.add("only the ports of --listener get the filters");
        return kubernetes::stream(&Vec::from_iter(listeners.map(patch)), notes);
    }
    let mut objects = vec![
        proxy::object(options, &filters, wiring.as_ref(), notes)?,
        extension_policy(settings, extensions, options)?,
    ];
    if !filters.contains(&Filter::Cache) {
        // An earlier export's cache must be gone before the filters move ahead of authentication.
        objects.reverse();
    }
    for listener in BTreeSet::from_iter(&options.listener) {
        objects.push(patches::exported(
            settings,
            (&local, extensions),
            options,
            listener,
        ));
        objects.extend(wiring.as_ref().map(|wiring| {
            patches::live(settings, (&filters, extensions), options, wiring, listener)
        }));
    }
    note_next_steps(options, &filters, wiring.is_some(), notes);
    kubernetes::stream(&objects, notes)
}

fn note_next_steps(options: &Options, filters: &[Filter], is_live: bool, notes: &mut Notes) {
    let waiting = match (is_live, filters.contains(&Filter::Cache)) {
        (true, _) => "the rules stay as exported, with no bans and no cache,",
        (false, true) => "the cache is idle",
        (false, false) => "the WAF runs after authentication",
    };
    let name = options.name();
    notes.add(&format!(
        "{waiting} until the Gateway names the EnvoyProxy {name}: pipe this command, with --attach, \
         into `kubectl apply --server-side --field-manager redan -f -`"
    ));
    if !options.placement.can_fetch() {
        notes.add(
            "only the ports of --listener get a WAF; with Wasm, add --registry or --module-url for all others",
        );
    }
}

/// The API server refuses this if someone has named another EnvoyProxy, whose settings a patch
/// would drop without a word.
pub fn attachment(options: &Options) -> anyhow::Result<String> {
    let proxy =
        json!({"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": options.name()});
    yaml(&json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "Gateway",
        "metadata": {"name": options.gateway, "namespace": options.namespace()},
        "spec": {"infrastructure": {"parametersRef": proxy}},
    }))
}

fn extension_policy(
    settings: &Settings,
    filters: &[Filter],
    options: &Options,
) -> anyhow::Result<Value> {
    let entries = filters.iter().map(|&f| extension(settings, f, options));
    let spec = json!({
        "targetRefs": [gateway_reference(&options.gateway)],
        "wasm": entries.collect::<anyhow::Result<Vec<_>>>()?,
    });
    Ok(options.object("EnvoyExtensionPolicy", &options.name(), spec))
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
    let mut entry =
        json!({"name": filter.image_name(), "code": code, "config": settings.json(filter)});
    if filter == Filter::Cache {
        entry["env"] = json!({"hostKeys": [proxy::ORDER_MARK]});
        entry["config"]["requires_env"] = json!(proxy::ORDER_MARK);
    }
    Ok(entry)
}

impl Options {
    fn name(&self) -> String {
        let is_default = self.gateway == DEFAULT_GATEWAY;
        self.placement.name((!is_default).then_some(&self.gateway))
    }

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
