//! The way to a route's upstreams.

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::{
    ClusterSpecifier, HashPolicy, HostRewriteSpecifier, MaxStreamDuration, UpgradeConfig,
    hash_policy,
};
use envoy_types::pb::envoy::config::route::v3::weighted_cluster::ClusterWeight;
use envoy_types::pb::envoy::config::route::v3::{RouteAction, WeightedCluster};
use envoy_types::pb::google::protobuf::BoolValue;
use redan_cache_core::UPSTREAM_HEADER;
use redan_config::action::{HostHeader, Proxy};
use redan_config::upstream::Sticky;
use redan_config::{Config, Protocol, Route};

use super::{Requests, SERVER, rewrite};
use crate::cluster::{self, Repeat, retry_policy};
use crate::proto::{count, duration, millis, set_header};

/// The narrowest first. A route to one server over HTTP/1 has only the last.
pub(super) fn actions(config: &Config, route: &Route, proxy: &Proxy) -> Vec<(Requests, Action)> {
    let upstreams = Vec::from_iter(proxy.upstreams.keys().map(|name| &config.upstreams[name]));
    let usual = RouteAction {
        cluster_specifier: Some(clusters(config, route, proxy)),
        // Envoy's default of 15 s would cut streams and downloads. The time runs from the end of
        // the request, which a WebSocket never reaches.
        timeout: duration(proxy.timeout),
        idle_timeout: proxy.idle_timeout.and_then(duration),
        retry_policy: retry_policy(&upstreams, Repeat::IfUnsent),
        hash_policy: Vec::from_iter(
            (upstreams.iter().filter_map(|own| own.sticky.as_ref()))
                .map(|by| hash_policy(config, by)),
        ),
        upgrade_configs: Vec::from_iter(proxy.upgrades.iter().map(|name| UpgradeConfig {
            upgrade_type: name.clone(),
            ..Default::default()
        })),
        ..bare_action(proxy)
    };
    let speaks_grpc = upstreams.iter().any(|u| u.protocol == Protocol::Http2);
    // With this, Envoy ignores `timeout`, so other requests cannot share the entry.
    let grpc = speaks_grpc.then(|| RouteAction {
        max_stream_duration: Some(MaxStreamDuration {
            max_stream_duration: duration(proxy.timeout),
            grpc_timeout_header_max: duration(proxy.timeout),
            ..Default::default()
        }),
        ..usual.clone()
    });
    let idempotent = retry_policy(&upstreams, Repeat::Always).map(|policy| RouteAction {
        retry_policy: Some(policy),
        ..usual.clone()
    });
    let actions = [
        (Requests::Grpc, grpc),
        (Requests::Idempotent, idempotent),
        (Requests::All, Some(usual)),
    ];
    (actions.into_iter())
        .filter_map(|(requests, action)| Some((requests, Action::Route(action?))))
        .collect()
}

fn hash_policy(config: &Config, sticky: &Sticky) -> HashPolicy {
    use hash_policy::{ConnectionProperties, Cookie, CookieAttribute, Header, PolicySpecifier};
    let attribute = |(name, value): (&str, &str)| CookieAttribute {
        name: name.to_owned(),
        value: value.to_owned(),
    };
    let specifier = match sticky {
        Sticky::Address => {
            PolicySpecifier::ConnectionProperties(ConnectionProperties { source_ip: true })
        }
        Sticky::Header(name) => PolicySpecifier::Header(Header {
            header_name: name.clone(),
            ..Default::default()
        }),
        Sticky::Cookie(name) => PolicySpecifier::Cookie(Cookie {
            name: name.clone(),
            ..Default::default()
        }),
        Sticky::OwnCookie => {
            let secure = config.server.https.map(|_| ("Secure", ""));
            PolicySpecifier::Cookie(Cookie {
                name: "redan_sticky".to_owned(),
                // It lasts for the browser's session.
                ttl: millis(0),
                path: "/".to_owned(),
                attributes: [("SameSite", "Lax")]
                    .into_iter()
                    .chain(secure)
                    .map(attribute)
                    .collect(),
            })
        }
    };
    HashPolicy {
        policy_specifier: Some(specifier),
        terminal: true,
    }
}

/// The rewrites alone.
pub fn bare_action(proxy: &Proxy) -> RouteAction {
    RouteAction {
        regex_rewrite: proxy.rewrite.as_ref().map(rewrite::substitution),
        host_rewrite_specifier: match &proxy.host {
            HostHeader::Clients => None,
            HostHeader::Endpoints => Some(HostRewriteSpecifier::AutoHostRewrite(BoolValue {
                value: true,
            })),
            HostHeader::Fixed(host) => Some(HostRewriteSpecifier::HostRewriteLiteral(host.clone())),
        },
        ..Default::default()
    }
}

fn clusters(config: &Config, route: &Route, proxy: &Proxy) -> ClusterSpecifier {
    let mark = cache_mark(route);
    let weighted = |(name, weight): (&String, &u32)| ClusterWeight {
        name: cluster::name(config, name),
        weight: count(*weight),
        response_headers_to_add: Vec::from_iter(mark.clone()),
        ..Default::default()
    };
    let clusters: Vec<_> = proxy.upstreams.iter().map(weighted).collect();
    match &clusters[..] {
        [only] if mark.is_none() => ClusterSpecifier::Cluster(only.name.clone()),
        _ => ClusterSpecifier::WeightedClusters(WeightedCluster {
            clusters,
            ..Default::default()
        }),
    }
}

/// For a cached route's clusters, whose edits come before the route's own. A fixed stamp would be on hits
/// and blocks too, so the route only overwrites this mark, which these do not get.
fn cache_mark(route: &Route) -> Option<HeaderValueOption> {
    (route.cache_profile.as_ref()).map(|_| set_header(UPSTREAM_HEADER, SERVER))
}
