//! Manifests for Istio.

pub(super) mod client;
pub(super) mod envoy_filter;
mod plugin;
pub(super) mod workload;

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use clap::{Args, ValueEnum};
use serde_json::Value;

pub use self::client::TrustedProxy;
use super::kubernetes::{self, Placement, object_name};
use super::live::Live;
use super::{Filter, Settings, sha256, yaml};
use crate::export::Notes;

const INGRESS: (&str, &str) = ("istio", "ingressgateway");
const SIDECARS: &str = "sidecars";

#[derive(Args)]
pub struct Options {
    /// The kind of proxy
    #[arg(long, default_value = "gateway")]
    proxy: Proxy,
    /// The kind of object [default: envoy-filter; wasm-plugin for a waypoint or with --pull-secret]
    #[arg(long, ignore_case = true, conflicts_with = "live")]
    kind: Option<Kind>,
    /// A label of the pods; may be repeated [default: istio=ingressgateway in istio-system for a
    /// gateway, the whole namespace for sidecars]
    #[arg(short = 'l', long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    selector: Vec<(String, String)>,
    /// The Gateway API's Gateway [default for a waypoint: waypoint]
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "selector")]
    gateway: Option<String>,
    /// For sidecars: the networks or SPIFFE identities of proxies, other than Istio's gateways,
    /// whose X-Forwarded-For names the client
    #[arg(long, value_name = "PROXY", value_delimiter = ',', value_parser = TrustedProxy::parse)]
    trusted_proxies: Vec<TrustedProxy>,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    live: Live,
    /// With --live: print the patch for the proxy's Deployment instead of the manifests
    #[arg(long, requires = "live", conflicts_with = "gateway")]
    patch: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Proxy {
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
    /// Puts the WAF first, and lets it hold headers back
    #[value(alias = "envoyfilter")]
    EnvoyFilter,
}

enum Target<'a> {
    Namespace,
    Pods(BTreeMap<&'a str, &'a str>),
    Gateway(&'a str),
}

pub fn manifests(
    settings: &Settings,
    options: &Options,
    notes: &mut Notes,
) -> anyhow::Result<String> {
    let wiring = options.live.wiring()?;
    anyhow::ensure!(
        !settings.is_native,
        "Istio loads no dynamic modules; take `filter_runtime` out of [server]"
    );
    options.check(wiring.is_some())?;
    options.placement.check(settings, wiring.is_some())?;
    let filters = settings.filters(wiring.is_some(), notes)?;
    options.placement.note_default_registry(notes);

    let mut objects = Vec::new();
    if let Some(wiring) = &wiring {
        let mounts = options.placement.mounts(wiring, &filters)?;
        let patch = workload::patch(options, mounts);
        if options.patch {
            return yaml(&patch);
        }
        objects.extend(workload::config_maps(options, wiring, &patch, notes)?);
    }
    let [has_waf, has_cache] = Filter::ALL.map(|filter| filters.contains(&filter));
    if options.kind() != Kind::EnvoyFilter {
        let exported = |filter: &&Filter| wiring.is_none() || **filter == Filter::Waf;
        for &filter in filters.iter().filter(exported) {
            objects.push(plugin::object(settings, filter, options)?);
        }
        if options.proxy == Proxy::Waypoint && !has_cache {
            objects.push(plugin::detached_cache(settings, options)?);
        }
        if options.namespace().is_none() {
            notes.add(
                "the EnvoyFilters look for the plugins in `default`; for another, give --namespace",
            );
        }
    }
    // Leaving the WAF out of a file takes no WAF away.
    if has_waf {
        objects.push(envoy_filter::waf(settings, options, wiring.is_some())?);
        objects.push(envoy_filter::live(settings, options, wiring.as_ref()));
    }
    let cache = envoy_filter::cache(settings, options, wiring.as_ref(), has_cache)?;
    objects.push(cache);
    kubernetes::stream(&objects, notes)
}

impl Options {
    /// Refuses what Istio would store and then ignore.
    fn check(&self, live: bool) -> anyhow::Result<()> {
        let patches_envoy = live || self.kind() == Kind::EnvoyFilter;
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
            self.kind() != Kind::EnvoyFilter || self.placement.pull_secret.is_none(),
            "an EnvoyFilter cannot name a pull secret: use --kind wasm-plugin"
        );
        ensure!(
            self.proxy == Proxy::Sidecar || self.trusted_proxies.is_empty(),
            "--trusted-proxies is for sidecars: a gateway goes by Istio's `numTrustedProxies`"
        );
        let mut keys = std::collections::BTreeSet::new();
        if let Some((key, _)) = self.selector.iter().find(|(key, _)| !keys.insert(key)) {
            bail!("--selector has the label {key:?} twice");
        }
        Ok(())
    }

    fn kind(&self) -> Kind {
        let needs_plugin = self.proxy == Proxy::Waypoint || self.placement.pull_secret.is_some();
        self.kind.unwrap_or(match needs_plugin {
            true => Kind::WasmPlugin,
            false => Kind::EnvoyFilter,
        })
    }

    fn is_default_ingress(&self) -> bool {
        self.proxy == Proxy::Gateway && self.gateway.is_none() && self.selector.is_empty()
    }

    fn target(&self) -> Target<'_> {
        match (&self.gateway, self.proxy) {
            (Some(name), _) => Target::Gateway(name),
            (None, Proxy::Waypoint) => Target::Gateway("waypoint"),
            _ if self.is_default_ingress() => Target::Pods([INGRESS].into()),
            _ if self.selector.is_empty() => Target::Namespace,
            _ => Target::Pods((self.selector.iter().map(|(k, v)| (&**k, &**v))).collect()),
        }
    }

    /// What tells this target's objects from those of others in the namespace.
    fn target_name(&self) -> Option<String> {
        let labels = match self.target() {
            Target::Gateway(name) => return Some(format!("gw-{name}")),
            Target::Namespace => return Some(SIDECARS.to_owned()),
            Target::Pods(labels) => labels,
        };
        let kind = match self.proxy {
            Proxy::Sidecar => SIDECARS,
            _ if labels == [INGRESS].into() => return None,
            _ => "gateways",
        };
        // Labels allow more characters than names do, so the hash is what makes the name unique.
        let letters = labels.values().flat_map(|value| value.chars());
        let hint: String = letters
            .filter(char::is_ascii_alphanumeric)
            .take(20)
            .collect();
        let pairs: String = labels.iter().map(|(k, v)| format!("{k}={v},")).collect();
        let (hint, hash) = (hint.to_ascii_lowercase(), sha256(pairs.as_bytes()));
        Some(format!("{kind}-{hint}-{hash:.8}"))
    }

    fn prefix(&self) -> String {
        self.placement.name(self.target_name().as_deref())
    }

    /// Whether an export for some of the same pods should win over this one.
    fn is_broad(&self) -> bool {
        self.target_name().is_none_or(|name| name == SIDECARS)
    }

    /// Of the broader exports whose filters give way to this one's. `--name` keeps an export apart.
    fn replaced_prefixes(&self) -> Vec<String> {
        let sidecars = (self.proxy == Proxy::Sidecar).then_some(Some(SIDECARS));
        let targets = [None].into_iter().chain(sidecars);
        let prefixes = targets.map(|target| self.placement.name(target));
        prefixes.filter(|other| *other != self.prefix()).collect()
    }

    fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.prefix())
    }

    fn namespace(&self) -> Option<&str> {
        let default = self.is_default_ingress().then_some("istio-system");
        self.placement.namespace.as_deref().or(default)
    }

    fn object(&self, api_version: &str, kind: &str, suffix: &str) -> Value {
        kubernetes::object(api_version, kind, &self.name(suffix), self.namespace())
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
