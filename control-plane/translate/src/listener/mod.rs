//! Listeners. They never depend on routes, because a changed listener drains its connections.

mod http3;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use envoy_types::pb::envoy::config::core::v3::address::Address;
use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::core::v3::{SocketAddress, TcpKeepalive, TransportSocket};
use envoy_types::pb::envoy::config::listener::v3::{
    Filter, FilterChain, FilterChainMatch, Listener, ListenerFilter, filter::ConfigType,
    listener_filter,
};
use envoy_types::pb::envoy::extensions::filters::listener::proxy_protocol::v3::ProxyProtocol;
use envoy_types::pb::envoy::extensions::filters::listener::tls_inspector::v3::TlsInspector;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::util::pack_any;
use ipnet::IpNet;
use prost::Message;
use redan_config::tls::Tls;
use redan_config::{Config, TrustedProxies};

use crate::forwarding::Peer;
use crate::overload::CONNECTION_BUFFER;
use crate::proto::{address, count, flag, ranges, socket};
use crate::tls::groups::Group;
use crate::{Kind, RuntimeState, Snapshot, connections, manager, tls};

/// How many Fast Open handshakes may be unfinished. macOS takes only 0 and 1.
const FAST_OPEN_QUEUE: u32 = if cfg!(target_os = "macos") { 1 } else { 256 };

pub fn insert(config: &Config, runtime: &RuntimeState, snapshot: &mut Snapshot) {
    let mut listeners = Vec::from_iter(config.server.http.map(|at| http(config, at)));
    if let (Some(at), Some(tls)) = (config.server.https, &config.tls) {
        listeners.push(https(config, at, tls, runtime));
        listeners.extend((config.server.http3).then(|| http3::listener(config, at, tls, runtime)));
    }
    for listener in listeners {
        snapshot.insert(Kind::Listener, &listener.name, &listener);
    }
}

/// The same snapshot with each listener on a free port of loopback, for a trial start.
pub fn on_spare_ports(snapshot: &Snapshot) -> anyhow::Result<Snapshot> {
    let mut moved = snapshot.clone();
    for resource in snapshot.resources(Kind::Listener) {
        let mut listener = Listener::decode(resource.value.clone())?;
        let place = listener.address.as_mut().and_then(|at| at.address.as_mut());
        if let Some(Address::SocketAddress(own)) = place {
            *own = SocketAddress {
                protocol: own.protocol,
                ..socket(Ipv4Addr::LOCALHOST.to_string(), 0)
            };
        }
        moved.insert(Kind::Listener, &listener.name, &listener);
    }
    Ok(moved)
}

fn http(config: &Config, at: SocketAddr) -> Listener {
    let chains = match config.server.https {
        Some(_) => vec![chain(config, manager::redirecting(config))],
        None => chains_by_peer(config, |peer| manager::serving(config, peer, "http")),
    };
    over_tcp(config, "http", at, chains)
}

fn https(config: &Config, at: SocketAddr, tls: &Tls, runtime: &RuntimeState) -> Listener {
    let mut chains = chains_by_peer(config, |peer| secure_manager(config, peer));
    for chain in &mut chains {
        chain.transport_socket_connect_timeout = manager::handshake_timeout(config);
    }
    let groups = tls::groups::of(config, runtime);
    let chains = for_each_group(&chains, &groups, |group| {
        tls::tcp_socket(tls, runtime, group)
    });
    let mut listener = over_tcp(config, "https", at, chains);
    // The first packet can be repeated. With TLS, it holds no request.
    listener.tcp_fast_open_queue_length =
        count(FAST_OPEN_QUEUE).filter(|_| config.process.tcp.fast_open);
    if groups.len() > 1 {
        let inspector = pack_any(TlsInspector::default());
        listener.listener_filters.push(ListenerFilter {
            name: "envoy.filters.listener.tls_inspector".to_owned(),
            config_type: Some(listener_filter::ConfigType::TypedConfig(inspector)),
            ..Default::default()
        });
        listener.listener_filters_timeout = manager::handshake_timeout(config);
    }
    listener
}

/// The same chains for each group of certificates, chosen by SNI.
fn for_each_group(
    chains: &[FilterChain],
    groups: &[Group],
    socket: impl Fn(&Group) -> TransportSocket,
) -> Vec<FilterChain> {
    let mut all = Vec::new();
    for group in groups {
        for mut chain in chains.iter().cloned() {
            chain.transport_socket = Some(socket(group));
            if !group.server_names.is_empty() {
                let matcher = chain.filter_chain_match.get_or_insert_default();
                matcher.server_names.clone_from(&group.server_names);
            }
            all.push(chain);
        }
    }
    all
}

fn secure_manager(config: &Config, peer: Peer<'_>) -> HttpConnectionManager {
    let mut manager = manager::serving(config, peer, "https");
    let advertisement = config.server.alt_svc_port.map(http3::advertisement);
    manager.http_filters.splice(..0, advertisement);
    manager
}

fn over_tcp(config: &Config, name: &str, at: SocketAddr, chains: Vec<FilterChain>) -> Listener {
    let tcp = &config.process.tcp;
    let mut listener = Listener {
        enable_reuse_port: flag(false).filter(|_| !tcp.reuse_port),
        tcp_backlog_size: tcp.backlog.and_then(count),
        tcp_keepalive: tcp.keepalive.map(|keepalive| TcpKeepalive {
            keepalive_time: count(keepalive.idle_secs),
            keepalive_interval: count(keepalive.interval_secs),
            keepalive_probes: count(keepalive.probes),
        }),
        ..bound(name, at, Protocol::Tcp, chains)
    };
    if let Some(balancers) = &config.server.proxy_protocol {
        expect_proxy_header(&mut listener, balancers);
        listener.listener_filters_timeout = manager::handshake_timeout(config);
    }
    listener
}

/// Envoy reads the header from anyone. It then closes a connection that no filter chain matches.
fn expect_proxy_header(listener: &mut Listener, balancers: &[IpNet]) {
    let filter = pack_any(ProxyProtocol::default());
    listener.listener_filters.push(ListenerFilter {
        name: "envoy.filters.listener.proxy_protocol".to_owned(),
        config_type: Some(listener_filter::ConfigType::TypedConfig(filter)),
        ..Default::default()
    });
    for chain in &mut listener.filter_chains {
        let matcher = chain.filter_chain_match.get_or_insert_default();
        matcher.direct_source_prefix_ranges = ranges(balancers);
    }
}

fn bound(name: &str, at: SocketAddr, protocol: Protocol, chains: Vec<FilterChain>) -> Listener {
    Listener {
        name: name.to_owned(),
        address: address(SocketAddress {
            protocol: protocol.into(),
            ipv4_compat: at.ip() == Ipv6Addr::UNSPECIFIED,
            ..socket(at.ip().to_string(), at.port())
        }),
        per_connection_buffer_limit_bytes: count(CONNECTION_BUFFER),
        filter_chains: chains,
        ..Default::default()
    }
}

/// Trusted proxies get a chain of their own, so trust is settled once per connection.
fn chains_by_peer(
    config: &Config,
    manager: impl Fn(Peer<'_>) -> HttpConnectionManager,
) -> Vec<FilterChain> {
    let chain_for = |peer| chain(config, manager(peer));
    match &config.server.trusted_proxies {
        TrustedProxies::None => vec![chain_for(Peer::Client)],
        TrustedProxies::Hops(hops) => vec![chain_for(Peer::ProxyByCount(*hops))],
        TrustedProxies::Networks(networks) => {
            let proxies = FilterChain {
                filter_chain_match: Some(FilterChainMatch {
                    source_prefix_ranges: ranges(networks),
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
