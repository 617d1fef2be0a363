//! The route table.

use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::envoy::config::route::v3::redirect_action::{
    RedirectResponseCode, SchemeRewriteSpecifier,
};
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::{
    self as envoy, RedirectAction, RouteConfiguration, VirtualHost,
};
use envoy_types::pb::google::protobuf::{Struct, UInt64Value, Value, value};
use redan_config::{Config, HostPattern, Route, host_fallbacks};

use crate::filter::{self, disabled};
use crate::overload::CONNECTION_BUFFER;
use crate::refusal::refusal;
use crate::{
    Kind, RuntimeState, Snapshot, Staging, acme, action, cache, client_certificate, compression,
    early_data, encoding, forwarding, gates, guard, limits, matching, route_tree, security_headers,
};

pub const TABLE: &str = "routes";
/// The table of the plain listener, where there is an HTTPS one.
pub const REDIRECTS: &str = "redirects";

/// Envoy counts a chunk against the limit before the filter sees it, and a chunk can be as large
/// as the connection's buffer. With this room, a 413 is always the WAF's own.
const BUFFER_HEADROOM: u64 = 8 * CONNECTION_BUFFER as u64;
/// The largest request body that is kept for a retry, on a route without the WAF.
const RETRIED_BODY: u64 = 1 << 20;

pub fn insert(config: &Config, runtime: &RuntimeState, staging: &Staging, snapshot: &mut Snapshot) {
    let mut main = table(config, runtime);
    // During a roll-out, another policy than the file's may want a route, or more of a body.
    let entries = main
        .virtual_hosts
        .iter_mut()
        .flat_map(|host| &mut host.routes);
    for entry in entries.filter(|entry| staging.inspected.contains(&entry.name)) {
        entry.typed_per_filter_config.remove(filter::WAF);
        let limit = entry.request_body_buffer_limit.get_or_insert_default();
        limit.value = limit.value.max(staging.inspect_limit + BUFFER_HEADROOM);
    }
    route_tree::index(&mut main);
    snapshot.insert_encoded(Kind::Routes, TABLE, encoding::route_table(main));
    if let (Some(_), Some(https)) = (config.server.http, config.server.https) {
        let mut table = redirect(https.port());
        let mut first = acme::routes(config, runtime);
        first.iter_mut().for_each(gates::exempt);
        first.push(limits::long_uri(config));
        gates::bans::apply_to_table(config, &mut table);
        table.virtual_hosts[0].routes.splice(..0, first);
        snapshot.insert_encoded(Kind::Routes, REDIRECTS, encoding::route_table(table));
    }
}

pub fn table(config: &Config, runtime: &RuntimeState) -> RouteConfiguration {
    let mut by_host = BTreeMap::from([(&HostPattern::Any, Vec::new())]);
    for route in &config.routes {
        for host in &route.hosts {
            by_host.entry(host).or_default().push(route);
        }
    }
    let mut first = acme::routes(config, runtime);
    for challenge in &mut first {
        challenge.typed_per_filter_config = disabled([filter::WAF, filter::CACHE, filter::SITE]);
        gates::exempt(challenge);
    }
    first.push(limits::long_uri(config));
    first.extend(limits::upgrades_with_bodies());
    first.extend(early_data::refusals(config));
    first.extend(client_certificate::expired(config));
    if by_host.len() > 1 {
        first.push(refusal(guard::ambiguous_host(), 400, "malformed host"));
    }
    let virtual_host = |host: &&HostPattern| {
        let reachable = reachable(host, &by_host);
        let guards = guard::ambiguous_paths(reachable.iter().map(|route| &route.path));
        let mut routes = first.clone();
        routes.extend((guards.into_iter()).map(|guard| refusal(guard, 400, guard::AMBIGUOUS_PATH)));
        if !config.server.merge_slashes {
            routes.extend(guard::repeated_slashes(
                reachable.iter().map(|route| &route.path),
            ));
        }
        routes.extend(limits::with_methods(config, &reachable, |route| {
            entries(config, route)
        }));
        routes.push(refusal(matching::everything(), 404, "no route"));
        VirtualHost {
            name: host.to_string(),
            domains: vec![host.to_string()],
            routes,
            ..Default::default()
        }
    };
    let mut table = RouteConfiguration {
        name: TABLE.to_owned(),
        virtual_hosts: by_host.keys().map(virtual_host).collect(),
        ignore_port_in_host_matching: true,
        ..Default::default()
    };
    forwarding::apply_to_table(config, &mut table);
    security_headers::apply_to_table(config, runtime, &mut table);
    gates::apply_to_table(config, runtime, &mut table);
    table
}

/// Envoy looks in one virtual host only, so each also lists the routes of wider host patterns.
fn reachable<'a>(
    host: &HostPattern,
    by_host: &BTreeMap<&HostPattern, Vec<&'a Route>>,
) -> Vec<&'a Route> {
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for pattern in host_fallbacks(host) {
        let start = found.len();
        let routes = by_host.get(&pattern).into_iter().flatten().copied();
        found.extend(routes.filter(|route| seen.insert(&route.name)));
        found[start..].sort_by_key(|route: &&Route| &route.path);
    }
    found
}

fn entries(config: &Config, route: &Route) -> Vec<envoy::Route> {
    let mut entries = [
        action::paced_entries(route),
        action::entries(config, route, cache::stamped_edits(config, route)),
    ]
    .concat();
    for entry in &mut entries {
        entry.typed_per_filter_config = disabled(action::unused_filters(route));
        let retries = matches!(&entry.action, Some(Action::Route(to)) if to.retry_policy.is_some());
        let for_waf = (route.waf.as_ref()).map(|waf| waf.inspect_limit + BUFFER_HEADROOM);
        let limit = for_waf.or(retries.then_some(RETRIED_BODY));
        entry.request_body_buffer_limit = limit.map(|value| UInt64Value { value });
        if for_waf.is_some() && !retries {
            mark_as_sent_once(entry);
        }
        entry
            .response_headers_to_add
            .extend(security_headers::csp(config, route));
        compression::apply(config, route, entry);
    }
    gates::apply(config, route, &mut entries);
    entries
}

/// Tells the WAF that the router keeps no copy of a body, so that it may pause one that is under way.
fn mark_as_sent_once(entry: &mut envoy::Route) {
    let (filter, key) = redan_waf_filter::SENT_ONCE;
    let kind = Some(value::Kind::StringValue("1".to_owned()));
    let fields = [(key.to_owned(), Value { kind })].into();
    let metadata = &mut entry.metadata.get_or_insert_default().filter_metadata;
    metadata.insert(filter.to_owned(), Struct { fields });
}

/// Sends everything to HTTPS. Where a 301 would turn the request into a GET, the status is 308.
fn redirect(https_port: u16) -> RouteConfiguration {
    let route = |matcher, status: RedirectResponseCode| envoy::Route {
        r#match: Some(matcher),
        action: Some(Action::Redirect(RedirectAction {
            scheme_rewrite_specifier: Some(SchemeRewriteSpecifier::HttpsRedirect(true)),
            port_redirect: if https_port == 443 {
                0
            } else {
                https_port.into()
            },
            response_code: status.into(),
            ..Default::default()
        })),
        ..Default::default()
    };
    let other_methods = matching::unless_header(":method", "GET|HEAD");
    RouteConfiguration {
        name: REDIRECTS.to_owned(),
        virtual_hosts: vec![VirtualHost {
            name: "redirect".to_owned(),
            domains: vec!["*".to_owned()],
            routes: vec![
                route(other_methods, RedirectResponseCode::PermanentRedirect),
                route(
                    matching::everything(),
                    RedirectResponseCode::MovedPermanently,
                ),
            ],
            ..Default::default()
        }],
        ..Default::default()
    }
}
