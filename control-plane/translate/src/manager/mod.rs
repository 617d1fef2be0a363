//! The HTTP connection manager. It is part of a listener, so it must not depend on routes.

mod chain;
mod counting;
mod replies;

use envoy_types::pb::envoy::config::core::v3::{
    Http1ProtocolOptions, Http2ProtocolOptions, HttpProtocolOptions,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, Rds,
    http_connection_manager::{
        PathWithEscapedSlashesAction, RouteSpecifier, ServerHeaderTransformation, StripPortMode,
        UpgradeConfig,
    },
};
use envoy_types::pb::google::protobuf::Duration;
use redan_config::Config;

use crate::forwarding::{self, Peer};
use crate::overload::CONNECTION_BUFFER;
use crate::proto::{ads, count, duration, flag, regex_matcher};
use crate::{access_log, events, filter, gates, route, tracing};

pub fn handshake_timeout(config: &Config) -> Option<Duration> {
    duration(config.edge.limits.handshake)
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
        http_filters: chain::filters(config),
        tracing: tracing::settings(config),
        route_specifier: routes(route::TABLE),
        normalize_path: flag(true),
        // A signed URL may hold another. `guard` deals with `//` where it could change the route.
        merge_slashes: config.server.merge_slashes,
        // Envoy has one switch for all interim responses.
        proxy_100_continue: config.server.early_hints,
        // Applications use `%2F` in identifiers. `guard` refuses it where it could change the route.
        path_with_escaped_slashes_action: PathWithEscapedSlashesAction::KeepUnchanged.into(),
        strip_trailing_host_dot: true,
        upgrade_configs: vec![UpgradeConfig {
            upgrade_type: "websocket".to_owned(),
            ..Default::default()
        }],
        http2_protocol_options: Some(Http2ProtocolOptions {
            max_concurrent_streams: count(128),
            initial_stream_window_size: count(CONNECTION_BUFFER),
            initial_connection_window_size: count(4 * CONNECTION_BUFFER),
            ..Default::default()
        }),
        ..common(config, peer, scheme)
    }
}

pub fn redirecting(config: &Config) -> HttpConnectionManager {
    HttpConnectionManager {
        stat_prefix: "redirect".to_owned(),
        http_filters: [gates::bans::http_filters(), vec![filter::router()]].concat(),
        route_specifier: routes(route::REDIRECTS),
        strip_port_mode: Some(StripPortMode::StripAnyHostPort(true)),
        ..common(config, Peer::Client, "http")
    }
}

fn common(config: &Config, peer: Peer<'_>, scheme: &str) -> HttpConnectionManager {
    let limits = &config.edge.limits;
    HttpConnectionManager {
        http_protocol_options: Some(http1()),
        common_http_protocol_options: Some(HttpProtocolOptions {
            max_headers_count: count(limits.headers),
            idle_timeout: duration(limits.keepalive),
            ..Default::default()
        }),
        max_request_headers_kb: count(limits.headers_kb),
        request_headers_timeout: duration(limits.head),
        request_timeout: limits.request.and_then(duration),
        stream_idle_timeout: duration(limits.idle),
        // Envoy then writes none of its own, and the route table removes the upstream's.
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        local_reply_config: replies::local_replies(config),
        always_set_request_id_in_response: true,
        access_log: [
            access_log::loggers(config),
            counting::loggers(),
            Vec::from_iter(events::logger(config)),
        ]
        .concat(),
        ..forwarding::manager_for(config, peer, scheme)
    }
}

fn http1() -> Http1ProtocolOptions {
    Http1ProtocolOptions {
        // Load balancers' health checks still speak it, some without a host.
        accept_http_10: true,
        default_host_for_http_10: "localhost".to_owned(),
        // Methods are an open set. The route table decides which to take.
        allow_custom_methods: true,
        // Otherwise every 400, a WAF block included, closes a connection that a load balancer
        // shares among clients. Broken framing still closes it.
        override_stream_error_on_invalid_http_message: flag(true),
        // Apache's Java client offers this on plain requests, which Envoy would answer with 403.
        ignore_http_11_upgrade: vec![regex_matcher("(?i)tls/.*")],
        ..Default::default()
    }
}
