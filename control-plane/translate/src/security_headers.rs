//! The headers that every response gets, and those that none keeps.

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, RouteConfiguration};
use redan_config::{Config, Route};
use redan_filter_api::filter_state;

use crate::RuntimeState;
use crate::proto::{literal, set_header};

/// Those of one hop (RFC 9110, 7.6.1) that Envoy does not remove by itself.
const HOP_BY_HOP: [&str; 2] = ["proxy-authenticate", "proxy-authentication-info"];

/// All that a route's responses get, whether from the route or from its table.
pub fn of_route(config: &Config, route: &Route) -> Vec<HeaderValueOption> {
    let defaults = config.edge.security_headers.defaults.iter();
    let defaults = defaults.map(|(name, value)| unless_present(name, value));
    defaults.chain(csp(config, route)).collect()
}

/// What no response keeps.
pub fn removed(config: &Config) -> Vec<String> {
    let server = (!config.edge.security_headers.keep_server).then_some("server");
    server
        .into_iter()
        .chain(HOP_BY_HOP)
        .map(str::to_owned)
        .collect()
}

pub fn csp(config: &Config, route: &Route) -> Option<HeaderValueOption> {
    let policy = config.edge.security_headers.csp(route)?;
    Some(set_header("content-security-policy", &literal(policy)))
}

/// Envoy applies a table's changes after a route's. So what some route removes is added by each of
/// the others, and what some route sets is removed by each.
pub fn apply_to_table(config: &Config, runtime: &RuntimeState, table: &mut RouteConfiguration) {
    let hosts = table.virtual_hosts.iter_mut();
    let mut entries: Vec<_> = hosts.flat_map(|host| &mut host.routes).collect();
    for (name, value) in &config.edge.security_headers.defaults {
        let header = unless_present(name, value);
        if !entries.iter().any(|entry| removes(entry, name)) {
            table.response_headers_to_add.push(header);
            continue;
        }
        for entry in entries.iter_mut().filter(|entry| !removes(entry, name)) {
            entry.response_headers_to_add.push(header.clone());
        }
    }
    if config.has_challenge || !runtime.challenge_keys.is_empty() {
        // A route's own policy would stop the page's script. An empty value sets nothing.
        let policy = format!(
            "%FILTER_STATE(wasm.{}:PLAIN)%",
            filter_state::CONTENT_SECURITY_POLICY
        );
        (table.response_headers_to_add).push(set_header("content-security-policy", &policy));
    }
    for name in removed(config) {
        if !entries.iter().any(|entry| adds(entry, &name)) {
            table.response_headers_to_remove.push(name);
            continue;
        }
        for entry in &mut entries {
            entry.response_headers_to_remove.push(name.clone());
        }
    }
}

fn removes(entry: &envoy::Route, name: &str) -> bool {
    (entry.response_headers_to_remove.iter()).any(|removed| removed == name)
}

fn adds(entry: &envoy::Route, name: &str) -> bool {
    let mut added = entry
        .response_headers_to_add
        .iter()
        .flat_map(|option| &option.header);
    added.any(|header| header.key == name)
}

fn unless_present(name: &str, value: &str) -> HeaderValueOption {
    HeaderValueOption {
        append_action: HeaderAppendAction::AddIfAbsent.into(),
        ..set_header(name, &literal(value))
    }
}
