//! A route's header edits.

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::route::v3 as envoy;
use redan_config::action::{Action, HeaderEdits, HostHeader};

use crate::proto::{literal, set_header};

const FORWARDED_HOST: &str = "x-forwarded-host";

pub fn apply(action: &Action, entry: &mut envoy::Route) {
    entry.response_headers_to_add = additions(&action.response_headers);
    entry.response_headers_to_remove = Vec::from_iter(action.response_headers.remove.clone());
    let Some(proxy) = action.proxy() else { return };
    let edits = &proxy.request_headers;
    entry.request_headers_to_add = additions(edits);
    entry.request_headers_to_remove = Vec::from_iter(edits.remove.clone());
    // Logs and spans show these. The router is told to add no headers of its own.
    if proxy.rewrite.is_some() {
        (entry.request_headers_to_add).push(set_header("x-envoy-original-path", "%REQ(:path)%"));
    }
    if matches!(proxy.host, HostHeader::Clients) {
        return;
    }
    (entry.request_headers_to_add).push(set_header("x-envoy-original-host", "%REQ(:authority)%"));
    // Envoy's `append_x_forwarded_host` would add the last endpoint's name at each retry.
    if !edits.replaces(FORWARDED_HOST) {
        entry.request_headers_to_add.push(HeaderValueOption {
            append_action: HeaderAppendAction::AddIfAbsent.into(),
            ..set_header(FORWARDED_HOST, "%REQ(:authority)%")
        });
    }
}

fn additions(edits: &HeaderEdits) -> Vec<HeaderValueOption> {
    let set = |(name, value): (&String, &String)| set_header(name, &literal(value));
    let add = |field| HeaderValueOption {
        append_action: HeaderAppendAction::AppendIfExistsOrAdd.into(),
        ..set(field)
    };
    let added = edits.add.iter().map(add);
    edits.set.iter().map(set).chain(added).collect()
}
