//! The EnvoyFilter or EnvoyPatchPolicy that puts the filters into the listeners.

use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3::HeaderMutation;
use prost::Name;
use serde_json::{Value, json};

use super::feeds::stored_name;
use super::{
    CACHE_FILE, CONFIG_FOLDER, Installation, POD_LABEL, Proxies, ProxyKind, TLS_FOLDER, WAF_FILE,
    WAF_FOLDER,
};
use crate::events::foreign_logger;
use crate::export::envoy_gateway::patches;
use crate::export::istio::client::{self, extension};
use crate::export::istio::{Proxy, envoy_filter};
use crate::export::live::Wiring;
use crate::export::{Filter, wasm};

impl Installation {
    /// The object's `spec`. Both filters are always there, so a first policy of the other kind
    /// changes no listener.
    pub fn filters(&self, proxies: &Proxies) -> Value {
        let wiring = self.wiring(proxies);
        let logger = foreign_logger(&wiring.service);
        let entries = Filter::ALL.map(|filter| (filter, self.entry(&wiring, filter)));
        let kind = match &proxies.kind {
            ProxyKind::IstioGateway => Proxy::Gateway,
            ProxyKind::IstioSidecar => Proxy::Sidecar,
            ProxyKind::EnvoyGateway { gateway, .. } => {
                let insert = |(filter, entry)| patches::insert("$..http_filters", filter, entry);
                let managers = format!("$..filters[?(@.name == '{}')]", envoy_filter::MANAGER);
                let log = |logger| patches::add(&managers, "/typed_config/access_log/-", logger);
                let loggers = [patches::certificate_guard(&self.path(TLS_FOLDER)), logger];
                let operations = [entries.map(insert), loggers.map(log)].concat();
                let names =
                    Vec::from_iter(listener_names(proxies).into_iter().flat_map(|own| own.1));
                let on_each = (names.iter())
                    .flat_map(|name| operations.iter().map(move |own| (name, own.clone())));
                return patches::spec(gateway, patches::LAST - 1, on_each);
            }
        };
        let insert = |(place, entry)| envoy_filter::insertion((kind, None), place, entry);
        let mut list = Vec::from(entries.map(insert));
        if kind == Proxy::Sidecar {
            let finder = client::http_filter(self.trusted_proxies.iter().cloned());
            list.push(insert((Filter::Waf, finder)));
        }
        list.push(envoy_filter::logging((kind, None), logger));
        json!({
            "priority": envoy_filter::LAST,
            // Any other pod lacks the files, and would refuse the listener.
            "workloadSelector": {"labels": {POD_LABEL: proxies.name}},
            "configPatches": list,
        })
    }

    /// A default configuration is part of the listener, so it only says where the stored one is. Envoy
    /// drops it, and the file's filter with it, once the controller has answered.
    fn entry(&self, wiring: &Wiring, filter: Filter) -> Value {
        let (folder, file) = match filter {
            Filter::Waf => (WAF_FOLDER, WAF_FILE),
            Filter::Cache => (CONFIG_FOLDER, CACHE_FILE),
        };
        let folder = self.path(folder);
        let types = [wasm::TYPE_URL.to_owned(), HeaderMutation::type_url()];
        let source =
            json!({"path": format!("{folder}/{file}"), "watched_directory": {"path": folder}});
        let stored = json!({"dynamic_config": {
            "name": stored_name(filter),
            "config_discovery": {"config_source": {"path_config_source": source}, "type_urls": types},
        }});
        let action = extension("filters.http.composite.v3.ExecuteFilterAction", stored);
        let composite = json!({
            "extension_config": extension("filters.http.composite.v3.Composite", json!({})),
            "xds_matcher": {"on_no_match": {"action": action}},
        });
        let default = extension("common.matching.v3.ExtensionWithMatcher", composite);
        let default = &default["typed_config"];
        let mut entry = wiring.discovered(filter.envoy_name(), default.clone());
        entry["config_discovery"]["type_urls"] = json!([types[0], types[1], default["@type"]]);
        entry
    }
}

/// The `spec` of a patch that changes nothing, and fails unless these listeners have the filters.
/// Envoy Gateway reports no error of a patch that also names a listener which it lacks.
pub fn check<'a>(gateway: &str, listeners: impl Iterator<Item = &'a String>) -> Value {
    let has = |entry: &str, filter: Filter| json!({"op": "test", "jsonPath": entry, "path": "/name", "value": filter.envoy_name()});
    let cache = patches::named("$..http_filters", Filter::Cache.envoy_name());
    let tests = [
        has("$..http_filters[0]", Filter::Waf),
        has(&cache, Filter::Cache),
    ];
    let on_each = listeners.flat_map(|name| tests.clone().map(|test| (name, test)));
    patches::spec(gateway, patches::LAST, on_each)
}

/// For each port, all that Envoy Gateway may call its listeners. That depends on its settings, on
/// HTTP/3, and on which of the Gateway's listeners are valid, so all are patched.
pub fn listener_names(proxies: &Proxies) -> Vec<(u16, Vec<String>)> {
    let ProxyKind::EnvoyGateway {
        namespace,
        gateway,
        listeners,
    } = &proxies.kind
    else {
        return Vec::new();
    };
    let mut ports = std::collections::BTreeMap::new();
    for (listener, port) in listeners {
        let of_port = || vec![format!("tcp-{port}"), format!("udp-{port}")];
        let name = format!("{namespace}/{gateway}/{listener}");
        (ports.entry(*port).or_insert_with(of_port)).extend([format!("{name}-quic"), name]);
    }
    // A listener that is called like another's QUIC listener must not get two of each filter.
    let mut seen = std::collections::BTreeSet::new();
    (ports.values_mut()).for_each(|names| names.retain(|name| seen.insert(name.clone())));
    ports.into_iter().collect()
}
