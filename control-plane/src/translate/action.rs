//! What a route does with a request.

use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, RouteAction};

use super::proto::millis;
use super::{cache, cluster, filter, matching, site};
use crate::config::{Config, Route};

/// The route's matchers, each with its action and header edits, and no filter settings. All but the
/// last few may also match on the method.
pub fn entries(_config: &Config, route: &Route) -> Vec<envoy::Route> {
    let template = envoy::Route {
        name: route.name.clone(),
        action: Some(route.upstream.as_deref().map_or_else(site::action, forward)),
        ..cache::headers(route)
    };
    let entry = |matcher| envoy::Route {
        r#match: Some(matcher),
        ..template.clone()
    };
    matching::matchers(&route.path)
        .into_iter()
        .map(entry)
        .collect()
}

/// The Wasm filters that the route has no use for.
pub fn unused_filters(route: &Route) -> impl Iterator<Item = &'static str> {
    let unused = [
        route.waf.is_none().then_some(filter::WAF),
        route.cache_profile.is_none().then_some(filter::CACHE),
        route.upstream.is_some().then_some(filter::SITE),
    ];
    unused.into_iter().flatten()
}

fn forward(upstream: &str) -> Action {
    Action::Route(RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster::name(upstream))),
        // Envoy's default of 15 s would cut streams and downloads. The idle timeout remains.
        timeout: millis(0),
        ..Default::default()
    })
}
