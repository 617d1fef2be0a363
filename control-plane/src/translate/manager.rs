//! The HTTP connection manager. It is part of a listener, so it must not depend on routes.

use envoy_types::pb::envoy::config::core::v3::{Http1ProtocolOptions, Http2ProtocolOptions};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, Rds,
    http_connection_manager::{
        PathWithEscapedSlashesAction, RouteSpecifier, StripPortMode, UpgradeConfig,
    },
};
use envoy_types::pb::google::protobuf::Duration;

use super::forwarding::{self, Peer};
use super::listener::CONNECTION_BUFFER;
use super::proto::{ads, count, flag, millis, regex_matcher};
use super::{filter, route};
use crate::config::Config;

pub fn handshake_timeout(_config: &Config) -> Option<Duration> {
    millis(10_000)
}

fn routes(table: &str) -> Option<RouteSpecifier> {
    Some(RouteSpecifier::Rds(Rds {
        config_source: ads(),
        route_config_name: table.to_owned(),
    }))
}

/// For HTTP/1 and HTTP/2. A QUIC listener changes the codec and its options.
pub fn serving(config: &Config, peer: Peer<'_>, scheme: &str) -> HttpConnectionManager {
    HttpConnectionManager {
        stat_prefix: scheme.to_owned(),
        http_filters: filter::chain(config),
        request_headers_timeout: millis(10_000),
        route_specifier: routes(route::TABLE),
        normalize_path: flag(true),
        merge_slashes: true,
        // Applications use `%2F` in identifiers. `guard` refuses it where it could change the route.
        path_with_escaped_slashes_action: PathWithEscapedSlashesAction::KeepUnchanged.into(),
        strip_trailing_host_dot: true,
        upgrade_configs: vec![UpgradeConfig {
            upgrade_type: "websocket".to_owned(),
            ..Default::default()
        }],
        http_protocol_options: Some(http1()),
        http2_protocol_options: Some(Http2ProtocolOptions {
            max_concurrent_streams: count(128),
            initial_stream_window_size: count(CONNECTION_BUFFER),
            initial_connection_window_size: count(4 * CONNECTION_BUFFER),
            ..Default::default()
        }),
        ..forwarding::manager_for(config, peer, scheme)
    }
}

pub fn redirecting(config: &Config) -> HttpConnectionManager {
    HttpConnectionManager {
        stat_prefix: "redirect".to_owned(),
        http_filters: vec![filter::router()],
        route_specifier: routes(route::REDIRECTS),
        request_headers_timeout: millis(10_000),
        strip_port_mode: Some(StripPortMode::StripAnyHostPort(true)),
        http_protocol_options: Some(http1()),
        ..forwarding::manager_for(config, Peer::Client, "http")
    }
}

fn http1() -> Http1ProtocolOptions {
    Http1ProtocolOptions {
        // Load balancers' health checks still speak it, some without a host.
        accept_http_10: true,
        default_host_for_http_10: "localhost".to_owned(),
        // Methods are an open set. The WAF and the application decide which to take.
        allow_custom_methods: true,
        // Otherwise every 400, a WAF block included, closes a connection that a load balancer
        // shares among clients. Broken framing still closes it.
        override_stream_error_on_invalid_http_message: flag(true),
        // Apache's Java client offers this on plain requests, which Envoy would answer with 403.
        ignore_http_11_upgrade: vec![regex_matcher("(?i)tls/.*")],
        ..Default::default()
    }
}
