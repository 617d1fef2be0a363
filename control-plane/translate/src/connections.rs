//! Limits on connections. Envoy's own count by listener or by filter chain, and not by client.

use envoy_types::pb::envoy::config::core::v3::ExtensionConfigSource;
use envoy_types::pb::envoy::config::listener::v3::{Filter, filter::ConfigType};
use redan_config::{Config, TrustedProxies};
use redan_connection_filter::{Network, Settings, Transport};

use crate::modules::{Module, Modules};
use crate::proto::ads;
use crate::{Kind, Snapshot};

/// What goes before the connection manager.
pub fn network_filters(config: &Config) -> Vec<Filter> {
    filters(config, Transport::Tcp)
}

pub fn quic_filters(config: &Config) -> Vec<Filter> {
    filters(config, Transport::Quic)
}

/// The numbers travel by ECDS, so that a new one drains nothing and the counts stay.
fn filters(config: &Config, transport: Transport) -> Vec<Filter> {
    Vec::from_iter(is_limited(config).then(|| Filter {
        name: name(transport),
        config_type: Some(ConfigType::ConfigDiscovery(ExtensionConfigSource {
            config_source: ads(),
            type_urls: vec![Modules::of(config).type_url(Module::Connections)],
            ..Default::default()
        })),
    }))
}

pub fn insert(config: &Config, snapshot: &mut Snapshot) {
    if !is_limited(config) {
        return;
    }
    let quic = config.server.https.is_some() && config.server.http3;
    for transport in [Transport::Tcp]
        .into_iter()
        .chain(quic.then_some(Transport::Quic))
    {
        let (name, bytes) = (name(transport), settings(config, transport).encode());
        let filter = Modules::of(config).filter(Module::Connections, &name, bytes);
        snapshot.insert(Kind::Filter, &name, &filter);
    }
}

pub fn is_limited(config: &Config) -> bool {
    config.connections.total.is_some() || config.connections.per_client.is_some()
}

fn name(transport: Transport) -> String {
    format!("{}.{}", Module::Connections.name(), transport.name())
}

fn settings(config: &Config, transport: Transport) -> Settings {
    let proxies = match &config.server.trusted_proxies {
        TrustedProxies::Networks(networks) => networks.as_slice(),
        TrustedProxies::None | TrustedProxies::Hops(_) => &[],
    };
    let by_count = matches!(config.server.trusted_proxies, TrustedProxies::Hops(_));
    let only_proxies = by_count && transport == Transport::Tcp;
    Settings {
        transport,
        total: config.connections.total,
        per_client: config.connections.per_client.filter(|_| !only_proxies),
        ipv6_prefix: config.server.ipv6_prefix,
        exempt: (proxies.iter())
            .map(|net| Network::new(net.addr(), net.prefix_len()))
            .collect(),
    }
}
