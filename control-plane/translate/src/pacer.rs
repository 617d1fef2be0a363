//! The listener inside Envoy by which large hits and static files follow the client's pace. See
//! [`redan_http::pacing`].

use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::config::route::v3::{
    self as envoy, DirectResponseAction, HeaderMatcher, RouteAction, RouteConfiguration,
    RouteMatch, VirtualHost,
};
use redan_config::{Config, Route};
use redan_http::pacing::{FILLER_LEN, HEADER, REFLECTED};
use serde_json::{Value, json};

use crate::proto::{count, data, duration, millis, set_header};
use crate::{internal, matching};

/// Of the cluster, the listener and its route table.
pub const NAME: &str = "redan_pacer";

/// Only a filter can set the header.
pub fn marked(mut matcher: RouteMatch) -> RouteMatch {
    matcher.headers.push(HeaderMatcher {
        name: HEADER.to_owned(),
        header_match_specifier: Some(HeaderMatchSpecifier::PresentMatch(true)),
        ..Default::default()
    });
    matcher
}

pub fn action(route: &Route) -> Action {
    let idle_timeout = route.action.proxy().and_then(|proxy| proxy.idle_timeout);
    Action::Route(RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(NAME.to_owned())),
        timeout: millis(0),
        idle_timeout: idle_timeout.and_then(duration),
        ..Default::default()
    })
}

/// A request that no filter has marked was left unanswered by the sites' filter, and gets 503.
pub fn table(config: &Config) -> RouteConfiguration {
    let answer = |matcher, status, body| envoy::Route {
        r#match: Some(matcher),
        action: Some(Action::DirectResponse(DirectResponseAction {
            status,
            body,
            ..Default::default()
        })),
        ..Default::default()
    };
    let mut routes = vec![answer(matching::everything(), 503, None)];
    let may_pace = |route: &Route| route.cache_profile.is_some() || route.action.is_static();
    if config.routes.iter().any(may_pace) {
        let filler = data(Specifier::InlineBytes(vec![b' '; FILLER_LEN]));
        let mut paced = answer(marked(matching::everything()), 200, Some(filler));
        let reflected = REFLECTED.map(|name| set_header(name, &format!("%REQ({HEADER}-{name})%")));
        paced.response_headers_to_add = [&reflected[..], &[set_header(HEADER, "1")]].concat();
        routes.insert(0, paced);
    }
    RouteConfiguration {
        name: NAME.to_owned(),
        virtual_hosts: vec![VirtualHost {
            name: NAME.to_owned(),
            domains: vec!["*".to_owned()],
            routes,
            ..Default::default()
        }],
        max_direct_response_body_size_bytes: count(FILLER_LEN as u32),
        ..Default::default()
    }
}

pub fn listener(ads: &Value) -> Value {
    let settings = json!({
        "codec_type": "HTTP1",
        // It waits for as long as the client's own stream lasts.
        "stream_idle_timeout": "0s",
        "delayed_close_timeout": "0s",
        "common_http_protocol_options": {"idle_timeout": "0s"},
    });
    internal::listener(NAME, ads, settings)
}

pub fn cluster() -> Value {
    let options = json!({
        "common_http_protocol_options": {"idle_timeout": "10s"},
        "explicit_http_config": {"http_protocol_options": {}},
    });
    let mut cluster = internal::cluster(NAME, options);
    cluster["per_connection_buffer_limit_bytes"] = json!(16 << 10);
    cluster
}
