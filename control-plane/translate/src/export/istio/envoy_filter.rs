//! EnvoyFilters, which carry Envoy's own configuration of a filter.
//!
//! Exports of every kind write the same three, and each removes the other forms of its filter as it
//! inserts its own. So a proxy has one WAF and one cache, whatever was applied before.

use serde_json::{Value, json};

use super::client::{self, TrustedProxy};
use super::plugin::FilterNames;
use super::{Kind, Options, Proxy, Target, workload};
use crate::export::kubernetes::gateway_reference;
use crate::export::live::Wiring;
use crate::export::{Filter, Settings, wasm};

pub const MANAGER: &str = "envoy.filters.network.http_connection_manager";
const MANAGER_TYPE: &str = "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager";

/// Applied after other EnvoyFilters, so that the filters which they add land between ours.
pub const LAST: i32 = i32::MAX;

/// The WAF with the exported rules. Under `--live`, it is for pods that lack the patch.
pub fn waf(settings: &Settings, options: &Options, is_live: bool) -> anyhow::Result<Value> {
    let mut patches = Patches::new(options);
    let (name, plugin) = (options.name("waf"), options.plugin_names(Filter::Waf));
    let kept = match options.kind() {
        Kind::EnvoyFilter => Vec::new(),
        Kind::WasmPlugin => vec![plugin.old_wasm_plugin, plugin.wasm_plugin],
        Kind::TrafficExtension => vec![plugin.traffic_extension],
    };
    let mut others = options.other_forms(Filter::Waf);
    // A pod that has live rules from another export keeps them until it is patched for this one.
    others.retain(|other| !(kept.contains(other) || is_live && other == Filter::Waf.envoy_name()));
    patches.remove(others);
    if options.kind() == Kind::EnvoyFilter {
        patches.add_exported(settings, Filter::Waf, &name)?;
    }
    patches.find_client(settings);
    Ok(patches.object("waf", 1))
}

/// Without a cache, this only removes an earlier export's.
pub fn cache(
    settings: &Settings,
    options: &Options,
    wiring: Option<&Wiring>,
    is_used: bool,
) -> anyhow::Result<Value> {
    let mut patches = Patches::new(options);
    patches.remove(options.other_forms(Filter::Cache));
    let plugin = options.plugin_names(Filter::Cache);
    match (wiring, options.kind()) {
        _ if !is_used => {}
        (Some(wiring), _) => patches.add_live(settings, Filter::Cache, wiring),
        (None, Kind::EnvoyFilter) => {
            patches.add_exported(settings, Filter::Cache, &options.name("cache"))?;
        }
        (None, Kind::TrafficExtension) => patches.move_last(&plugin.traffic_extension),
        (None, Kind::WasmPlugin) => {
            patches.move_last(&plugin.wasm_plugin);
            patches.proxy = Some(json!({"proxyVersion": r"^1\.2[7-9]\b.*"}));
            patches.move_last(&plugin.old_wasm_plugin);
        }
    }
    Ok(patches.object("cache", 0))
}

/// The live WAF, and what comes with it. Without `--live`, this only replaces an earlier export's.
pub fn live(settings: &Settings, options: &Options, wiring: Option<&Wiring>) -> Value {
    let mut patches = Patches::new(options);
    if let Some(wiring) = wiring {
        patches.keep_to_patched_pods();
        let before = wiring.client_filters(settings);
        let names = before.iter().filter_map(|entry| entry["name"].as_str());
        let mut others = options.other_forms(Filter::Waf);
        others.extend(names.chain([Filter::Waf.envoy_name()]).map(str::to_owned));
        others.push(options.name("waf"));
        patches.remove(others);
        patches.add_live(settings, Filter::Waf, wiring);
        // Each goes before those that were inserted earlier.
        for entry in before.into_iter().rev() {
            patches.insert(Filter::Waf, entry);
        }
        patches.find_client(settings);
        if let Some(logger) = wiring.logger(settings) {
            let proxies = (options.proxy, patches.proxy.as_ref());
            patches.list.push(logging(proxies, logger));
        }
    }
    patches.object("live", 0)
}

struct Patches<'a> {
    options: &'a Options,
    /// Which proxies the next patches are for.
    proxy: Option<Value>,
    list: Vec<Value>,
}

impl<'a> Patches<'a> {
    fn new(options: &'a Options) -> Self {
        Self {
            options,
            proxy: None,
            list: Vec::new(),
        }
    }

    /// Any other pod lacks our cluster, and would refuse the listener.
    fn keep_to_patched_pods(&mut self) {
        self.proxy = Some(json!({"metadata": workload::mark(self.options)}));
    }

    /// The filter travels over istiod's ECDS. So Istio's agent fetches the module for it, and a
    /// change of rules drains no connection.
    fn add_exported(
        &mut self,
        settings: &Settings,
        filter: Filter,
        name: &str,
    ) -> anyhow::Result<()> {
        let placement = &self.options.placement;
        let code = match placement.can_fetch() {
            true => {
                let code = placement.code(filter)?;
                let uri = json!({"uri": code.url, "cluster": "_", "timeout": "30s"});
                json!({"remote": {"http_uri": uri, "sha256": code.sha256}})
            }
            false => wasm::local(&placement.module_path(settings, filter)),
        };
        let config =
            json!({"name": name, "typed_config": wasm::typed_config(settings, filter, code)});
        let patch = json!({"operation": "ADD", "value": config});
        self.list
            .push(json!({"applyTo": "EXTENSION_CONFIG", "patch": patch}));
        self.insert(filter, from_istiod(name, filter));
        Ok(())
    }

    fn add_live(&mut self, settings: &Settings, filter: Filter, wiring: &Wiring) {
        self.keep_to_patched_pods();
        let module = self.options.placement.module_path(settings, filter);
        self.insert(filter, wiring.http_filter(settings, filter, &module));
    }

    /// Istio puts a plugin before the filters that EnvoyFilters add, and a hit would skip those.
    /// The listener does not wait for this one, as istiod may know it by another name.
    fn move_last(&mut self, plugin: &str) {
        let mut entry = from_istiod(plugin, Filter::Cache);
        entry["config_discovery"]["apply_default_config_without_warming"] = json!(true);
        self.insert(Filter::Cache, entry);
    }

    fn find_client(&mut self, settings: &Settings) {
        if self.options.proxy == Proxy::Sidecar {
            let in_file = settings.proxies.iter().copied().map(TrustedProxy::Network);
            let proxies = in_file.chain(self.options.trusted_proxies.iter().cloned());
            self.remove(vec![client::NAME.to_owned()]);
            self.insert(Filter::Waf, client::http_filter(proxies));
        }
    }

    fn insert(&mut self, place_of: Filter, entry: Value) {
        let proxies = (self.options.proxy, self.proxy.as_ref());
        self.list.push(insertion(proxies, place_of, entry));
    }

    fn remove(&mut self, mut names: Vec<String>) {
        names.sort();
        names.dedup();
        for name in names {
            self.push("HTTP_FILTER", Some(&name), json!({"operation": "REMOVE"}));
        }
    }

    fn push(&mut self, part: &str, http_filter: Option<&str>, change: Value) {
        let proxies = (self.options.proxy, self.proxy.as_ref());
        self.list
            .push(listener_patch(proxies, part, http_filter, change));
    }

    /// `earlier` counts back from the last of this export's objects to be applied.
    fn object(self, suffix: &str, earlier: i32) -> Value {
        let options = self.options;
        // An export for some pods comes after one for their namespace, and replaces its filters.
        let breadth = if options.is_broad() { 2 } else { 0 };
        let mut spec = json!({"priority": LAST - breadth - earlier, "configPatches": self.list});
        match options.target() {
            Target::Namespace => {}
            Target::Pods(labels) => spec["workloadSelector"] = json!({"labels": labels}),
            Target::Gateway(name) => spec["targetRefs"] = json!([gateway_reference(name)]),
        }
        let mut object = options.object("networking.istio.io/v1alpha3", "EnvoyFilter", suffix);
        object["spec"] = spec;
        object
    }
}

/// Their kind, and what else they must match.
pub(in crate::export) type Proxies<'a> = (Proxy, Option<&'a Value>);

/// The WAF's place is first, and the cache's last before the router.
pub(in crate::export) fn insertion(proxies: Proxies<'_>, place_of: Filter, entry: Value) -> Value {
    let (operation, next) = match place_of {
        Filter::Waf => ("INSERT_FIRST", None),
        Filter::Cache => ("INSERT_BEFORE", Some(wasm::ROUTER)),
    };
    let change = json!({"operation": operation, "value": entry});
    listener_patch(proxies, "HTTP_FILTER", next, change)
}

/// A merge adds to the loggers that are there.
pub(in crate::export) fn logging(proxies: Proxies<'_>, logger: Value) -> Value {
    let value = json!({"typed_config": {"@type": MANAGER_TYPE, "access_log": [logger]}});
    let merge = json!({"operation": "MERGE", "value": value});
    listener_patch(proxies, "NETWORK_FILTER", None, merge)
}

fn listener_patch(
    (kind, proxy): Proxies<'_>,
    part: &str,
    http_filter: Option<&str>,
    change: Value,
) -> Value {
    let mut manager = json!({"name": MANAGER});
    if let Some(name) = http_filter {
        manager["subFilter"] = json!({"name": name});
    }
    let mut listener = json!({"filterChain": {"filter": manager}});
    let context = match kind {
        Proxy::Gateway => "GATEWAY",
        Proxy::Sidecar => "SIDECAR_INBOUND",
        Proxy::Waypoint => {
            // Its other listener only ends the tunnel.
            listener["name"] = json!("main_internal");
            "SIDECAR_INBOUND"
        }
    };
    let mut place = json!({"context": context, "listener": listener});
    if let Some(proxy) = proxy {
        place["proxy"] = proxy.clone();
    }
    json!({"applyTo": part, "match": place, "patch": change})
}

/// Where it cannot fetch a module, Istio's agent sends an RBAC filter that denies every request.
fn from_istiod(name: &str, filter: Filter) -> Value {
    let mut source = json!({
        "config_source": {"ads": {}, "initial_fetch_timeout": "0s"},
        "type_urls": [wasm::TYPE_URL, wasm::RBAC_TYPE_URL],
    });
    if filter == Filter::Cache {
        // Connections that outlast the cache go on without one, and get no 500.
        source["default_config"] = wasm::nothing();
    }
    json!({"name": name, "config_discovery": source})
}

impl Options {
    fn plugin_names(&self, filter: Filter) -> FilterNames {
        FilterNames::of(&self.name(filter.name()), self)
    }

    /// The names under which this filter may be in the chain already: as one of our plugins, or from
    /// an export that this one replaces.
    fn other_forms(&self, filter: Filter) -> Vec<String> {
        let mut names = Vec::from(self.plugin_names(filter).all());
        for prefix in self.replaced_prefixes() {
            let name = format!("{prefix}-{}", filter.name());
            names.extend(FilterNames::of(&name, self).all());
            names.extend([name, filter.envoy_name().to_owned()]);
        }
        names
    }
}
