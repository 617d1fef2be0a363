//! The route table.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use envoy_types::pb::envoy::config::route::v3::redirect_action::{
    RedirectResponseCode, SchemeRewriteSpecifier,
};
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::config::route::v3::{
    self as envoy, DirectResponseAction, FilterConfig, RedirectAction, RouteAction,
    RouteConfiguration, RouteMatch, VirtualHost,
};
use envoy_types::pb::google::protobuf::{Any, UInt64Value};
use envoy_types::util::pack_any;

use super::listener::CONNECTION_BUFFER;
use super::proto::{millis, text};
use super::{cache, cluster, filter, forwarding, guard, matching, site};
use crate::config::{Config, HostPattern, Route};

pub const TABLE: &str = "routes";

/// Envoy counts a chunk against the limit before the filter sees it, and a chunk can be as large
/// as the connection's buffer. With this room, a 413 is always the WAF's own.
const BUFFER_HEADROOM: u64 = 2 * CONNECTION_BUFFER as u64;

pub fn table(config: &Config) -> RouteConfiguration {
    let mut by_host = BTreeMap::from([(&HostPattern::Any, Vec::new())]);
    for route in &config.routes {
        for host in &route.hosts {
            by_host.entry(host).or_default().push(route);
        }
    }
    let virtual_hosts = by_host.keys().map(|host| {
        let host_guard = (by_host.len() > 1).then(guard::ambiguous_host);
        virtual_host(host, host_guard, &reachable(host, &by_host))
    });
    let mut table = RouteConfiguration {
        name: TABLE.to_owned(),
        virtual_hosts: virtual_hosts.collect(),
        ignore_port_in_host_matching: true,
        ..Default::default()
    };
    forwarding::write_forwarded_for(&mut table, config.server.xff_mode);
    table
}

/// Envoy looks in one virtual host only, so each also lists the routes of wider host patterns.
fn reachable<'a>(
    host: &HostPattern,
    by_host: &BTreeMap<&HostPattern, Vec<&'a Route>>,
) -> Vec<&'a Route> {
    let name = host.to_string();
    let domains = name
        .match_indices('.')
        .map(|(dot, _)| HostPattern::Below(name[dot..].to_owned()));
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for pattern in [host.clone()]
        .into_iter()
        .chain(domains)
        .chain([HostPattern::Any])
    {
        let start = found.len();
        let routes = by_host.get(&pattern).into_iter().flatten().copied();
        found.extend(routes.filter(|route| seen.insert(&route.name)));
        found[start..].sort_by_key(|route: &&Route| &route.path);
    }
    found
}

fn virtual_host(
    host: &HostPattern,
    host_guard: Option<RouteMatch>,
    reachable: &[&Route],
) -> VirtualHost {
    let path_guard = guard::ambiguous_path(reachable.iter().map(|route| &route.path));

    let mut routes = Vec::new();
    routes.extend(host_guard.map(|guard| refusal(guard, 400, "malformed host")));
    routes.extend(path_guard.map(|guard| refusal(guard, 400, "ambiguous path")));
    routes.extend(reachable.iter().flat_map(|route| proxied(route)));
    routes.push(refusal(matching::everything(), 404, "no route"));
    VirtualHost {
        name: host.to_string(),
        domains: vec![host.to_string()],
        routes,
        ..Default::default()
    }
}

pub fn proxied(route: &Route) -> impl Iterator<Item = envoy::Route> {
    let unused = [
        route.waf.is_none().then_some(filter::WAF),
        route.cache_profile.is_none().then_some(filter::CACHE),
        route.upstream.is_some().then_some(filter::SITE),
    ];
    let template = envoy::Route {
        name: route.name.clone(),
        typed_per_filter_config: disabled(unused.into_iter().flatten()),
        request_body_buffer_limit: route.waf.as_ref().map(|waf| UInt64Value {
            value: waf.inspect_limit + BUFFER_HEADROOM,
        }),
        action: Some(route.upstream.as_deref().map_or_else(site::action, forward)),
        ..cache::headers(route)
    };
    let matchers = matching::matchers(&route.path).into_iter();
    matchers.map(move |matcher| envoy::Route {
        r#match: Some(matcher),
        ..template.clone()
    })
}

fn forward(upstream: &str) -> Action {
    Action::Route(RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster::name(upstream))),
        // Envoy's default of 15 s would cut streams and downloads. The idle timeout remains.
        timeout: millis(0),
        ..Default::default()
    })
}

fn refusal(matcher: RouteMatch, status: u32, reason: &str) -> envoy::Route {
    envoy::Route {
        name: reason.to_owned(),
        r#match: Some(matcher),
        typed_per_filter_config: disabled([filter::WAF, filter::CACHE, filter::SITE]),
        action: Some(Action::DirectResponse(DirectResponseAction {
            status,
            body: text(&format!("{reason}\n")),
            ..Default::default()
        })),
        ..Default::default()
    }
}

fn disabled<'a>(filters: impl IntoIterator<Item = &'a str>) -> HashMap<String, Any> {
    let off = pack_any(FilterConfig {
        disabled: true,
        ..Default::default()
    });
    let entries = filters
        .into_iter()
        .map(|name| (name.to_owned(), off.clone()));
    entries.collect()
}

/// Sends everything to HTTPS. Where a 301 would turn the request into a GET, the status is 308.
pub fn redirect(https_port: u16) -> RouteConfiguration {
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
