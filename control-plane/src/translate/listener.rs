//! Listeners. They depend on `[server]` alone, because a changed listener drains its connections.

use std::net::{Ipv6Addr, SocketAddr};

use envoy_types::pb::envoy::config::core::v3::{
    Http1ProtocolOptions, Http2ProtocolOptions, SocketAddress,
};
use envoy_types::pb::envoy::config::listener::v3::{
    Filter, FilterChain, FilterChainMatch, Listener, filter::ConfigType,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, Rds,
    http_connection_manager::{
        PathWithEscapedSlashesAction, RouteSpecifier, StripPortMode, UpgradeConfig,
    },
};
use envoy_types::util::pack_any;

use super::forwarding::{self, Peer};
use super::proto::{address, ads, count, flag, millis, regex_matcher, socket};
use super::{filter, route, tls};
use crate::config::{Server, TrustedProxies};

/// The most that Envoy reads from a connection, and so hands to a filter, at once.
pub const CONNECTION_BUFFER: u32 = 1 << 20;

/// For a TLS handshake, and for a request's headers from their first byte.
///
/// A body has no deadline. Envoy's `request_timeout` would cut slow uploads and gRPC client
/// streams, and `max_stream_duration` every long response too.
const HEAD_TIMEOUT_MS: i32 = 10_000;

pub fn listeners(server: &Server) -> Vec<Listener> {
    let http = server.http.map(|address| match server.https {
        Some(https) => listener("http", address, vec![chain(redirecting(https.port()))]),
        None => listener("http", address, serving_chains(server, "http")),
    });
    let https = server.https.map(|address| {
        let mut chains = serving_chains(server, "https");
        for chain in &mut chains {
            chain.transport_socket = Some(tls::downstream_socket());
            chain.transport_socket_connect_timeout = millis(HEAD_TIMEOUT_MS);
        }
        listener("https", address, chains)
    });
    http.into_iter().chain(https).collect()
}

fn listener(name: &str, at: SocketAddr, filter_chains: Vec<FilterChain>) -> Listener {
    Listener {
        name: name.to_owned(),
        address: address(SocketAddress {
            ipv4_compat: at.ip() == Ipv6Addr::UNSPECIFIED,
            ..socket(at.ip().to_string(), at.port())
        }),
        per_connection_buffer_limit_bytes: count(CONNECTION_BUFFER),
        filter_chains,
        ..Default::default()
    }
}

/// Trusted proxies get a chain of their own, so trust is settled once per connection.
fn serving_chains(server: &Server, scheme: &str) -> Vec<FilterChain> {
    let chain_for = |peer| chain(serving(peer, scheme));
    match &server.trusted_proxies {
        TrustedProxies::None => vec![chain_for(Peer::Client)],
        TrustedProxies::Hops(hops) => vec![chain_for(Peer::ProxyByCount(*hops))],
        TrustedProxies::Networks(networks) => {
            let proxies = FilterChain {
                filter_chain_match: Some(FilterChainMatch {
                    source_prefix_ranges: forwarding::ranges(networks),
                    ..Default::default()
                }),
                ..chain_for(Peer::ProxyByNetwork(networks))
            };
            vec![proxies, chain_for(Peer::Client)]
        }
    }
}

fn chain(mut manager: HttpConnectionManager) -> FilterChain {
    manager.request_headers_timeout = millis(HEAD_TIMEOUT_MS);
    FilterChain {
        filters: vec![Filter {
            name: "envoy.filters.network.http_connection_manager".to_owned(),
            config_type: Some(ConfigType::TypedConfig(pack_any(manager))),
        }],
        ..Default::default()
    }
}

fn serving(peer: Peer<'_>, scheme: &str) -> HttpConnectionManager {
    HttpConnectionManager {
        stat_prefix: scheme.to_owned(),
        http_filters: filter::chain(),
        route_specifier: Some(RouteSpecifier::Rds(Rds {
            config_source: ads(),
            route_config_name: route::TABLE.to_owned(),
        })),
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
        ..forwarding::manager_for(peer, scheme)
    }
}

fn redirecting(https_port: u16) -> HttpConnectionManager {
    HttpConnectionManager {
        stat_prefix: "redirect".to_owned(),
        http_filters: vec![filter::router()],
        route_specifier: Some(RouteSpecifier::RouteConfig(route::redirect(https_port))),
        strip_port_mode: Some(StripPortMode::StripAnyHostPort(true)),
        http_protocol_options: Some(http1()),
        ..forwarding::manager_for(Peer::Client, "http")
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
