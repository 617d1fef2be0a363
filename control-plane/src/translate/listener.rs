//! Listeners. They depend on `[server]` alone, because a changed listener drains its connections.

use std::net::{Ipv6Addr, SocketAddr};

use envoy_types::pb::envoy::config::core::v3::SocketAddress;
use envoy_types::pb::envoy::config::listener::v3::{
    Filter, FilterChain, FilterChainMatch, Listener, filter::ConfigType,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::util::pack_any;

use super::forwarding::{self, Peer};
use super::proto::{address, count, socket};
use super::{connections, manager, tls};
use crate::config::{Config, TrustedProxies};
use crate::state::Learned;
use crate::xds::{Kind, Snapshot};

/// The most that Envoy reads from a connection, and so hands to a filter, at once.
pub const CONNECTION_BUFFER: u32 = 1 << 20;

pub fn insert(config: &Config, _learned: &Learned, snapshot: &mut Snapshot) {
    let server = &config.server;
    let http = server.http.map(|address| match server.https {
        Some(_) => listener(
            "http",
            address,
            vec![chain(config, manager::redirecting(config))],
        ),
        None => listener("http", address, serving_chains(config, "http")),
    });
    let https = server.https.map(|address| {
        let mut chains = serving_chains(config, "https");
        for chain in &mut chains {
            chain.transport_socket = Some(tls::downstream_socket());
            chain.transport_socket_connect_timeout = manager::handshake_timeout(config);
        }
        listener("https", address, chains)
    });
    for listener in http.into_iter().chain(https) {
        snapshot.insert(Kind::Listener, &listener.name, &listener);
    }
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
fn serving_chains(config: &Config, scheme: &str) -> Vec<FilterChain> {
    let chain_for = |peer| chain(config, manager::serving(config, peer, scheme));
    match &config.server.trusted_proxies {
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

fn chain(config: &Config, manager: HttpConnectionManager) -> FilterChain {
    let mut filters = connections::network_filters(config);
    filters.push(Filter {
        name: "envoy.filters.network.http_connection_manager".to_owned(),
        config_type: Some(ConfigType::TypedConfig(pack_any(manager))),
    });
    FilterChain {
        filters,
        ..Default::default()
    }
}
