//! The QUIC listener, and how clients learn of it.

use std::net::SocketAddr;

use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::core::v3::socket_address::Protocol;
use envoy_types::pb::envoy::config::core::v3::{Http3ProtocolOptions, QuicProtocolOptions as Quic};
use envoy_types::pb::envoy::config::listener::v3::{
    Listener, QuicProtocolOptions, UdpListenerConfig,
};
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3::{
    HeaderMutation, Mutations,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, HttpFilter, http_connection_manager::CodecType, http_filter::ConfigType,
};
use envoy_types::util::pack_any;
use redan_config::Config;
use redan_config::tls::Tls;

use super::{CONNECTION_BUFFER, bound, chains_by_peer, for_each_group, secure_manager};
use crate::forwarding::Peer;
use crate::proto::{count, flag, write_header};
use crate::{RuntimeState, connections, early_data, manager, tls};

/// How long clients remember that HTTP/3 is there.
const ADVERTISED_SECS: u32 = 86_400;

pub fn listener(config: &Config, at: SocketAddr, tls: &Tls, runtime: &RuntimeState) -> Listener {
    let mut chains = chains_by_peer(config, |peer| quic_manager(config, peer));
    for chain in &mut chains {
        let manager = chain.filters.pop();
        chain.filters = connections::quic_filters(config);
        chain.filters.extend(manager);
    }
    let groups = tls::groups::of(config, runtime);
    let chains = for_each_group(&chains, &groups, |group| {
        tls::quic_socket(tls, runtime, group)
    });
    let quic = QuicProtocolOptions {
        // As for HTTP/2. The routes' buffer limits count on a window of this size.
        quic_protocol_options: Some(Quic {
            max_concurrent_streams: count(128),
            initial_stream_window_size: count(CONNECTION_BUFFER),
            initial_connection_window_size: count(4 * CONNECTION_BUFFER),
            ..Default::default()
        }),
        crypto_handshake_timeout: manager::handshake_timeout(config),
        ..Default::default()
    };
    Listener {
        udp_listener_config: Some(UdpListenerConfig {
            quic_options: Some(quic),
            ..Default::default()
        }),
        ..bound("http3", at, Protocol::Udp, chains)
    }
}

fn quic_manager(config: &Config, peer: Peer<'_>) -> HttpConnectionManager {
    // Counting hops is sound only where the proxies are the only way in, and they speak TCP.
    let peer = match peer {
        Peer::ProxyByCount(_) => Peer::Client,
        peer => peer,
    };
    let mut manager = secure_manager(config, peer);
    (manager.early_header_mutation_extensions).push(early_data::normalization());
    HttpConnectionManager {
        codec_type: CodecType::Http3.into(),
        http_protocol_options: None,
        http2_protocol_options: None,
        http3_protocol_options: Some(Http3ProtocolOptions {
            // Otherwise every 400, a WAF block included, could close the connection.
            override_stream_error_on_invalid_http_message: flag(true),
            ..Default::default()
        }),
        ..manager
    }
}

/// Sets `Alt-Svc`, as the first filter. A route's header would be stored by the cache, and then
/// added again to each hit.
pub fn advertisement(port: u16) -> HttpFilter {
    let value = format!("h3=\":{port}\"; ma={ADVERTISED_SECS}");
    let action = HeaderAppendAction::OverwriteIfExistsOrAdd;
    let mutation = HeaderMutation {
        mutations: Some(Mutations {
            response_mutations: vec![write_header("alt-svc", &value, action)],
            ..Default::default()
        }),
        ..Default::default()
    };
    HttpFilter {
        name: "redan.alt_svc".to_owned(),
        config_type: Some(ConfigType::TypedConfig(pack_any(mutation))),
        ..Default::default()
    }
}
