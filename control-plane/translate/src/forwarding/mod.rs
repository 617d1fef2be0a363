//! Who the client is, and what the upstream is told about it.

mod detection;
mod forged;

use envoy_types::pb::envoy::config::common::mutation_rules::v3::{
    self as mutation,
    header_mutation::{Action, RemoveOnMatch},
};
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::core::v3::scheme_header_transformation::Transformation;
use envoy_types::pb::envoy::config::core::v3::{
    HeaderValueOption, SchemeHeaderTransformation, TypedExtensionConfig,
};
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::http::early_header_mutation::header_mutation::v3::HeaderMutation;
use ipnet::IpNet;
use redan_config::{Config, TrustedProxies, XffMode};

use crate::client_certificate;
use crate::proto::{extension, flag, regex_matcher, set_header, write_header};

pub use self::detection::LAST_RESORT;

const XFF: &str = "x-forwarded-for";
const CLIENT_ADDRESS: &str = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%";
/// Keeps the address from a PROXY header, which Envoy forgets once it finds the client behind it.
const PEER: &str = "x-redan-peer";

/// The other end of a connection.
#[derive(Clone, Copy)]
pub enum Peer<'a> {
    Client,
    /// The last of so many proxies.
    ProxyByCount(u32),
    /// A proxy in one of these networks.
    ProxyByNetwork(&'a [IpNet]),
}

/// A connection manager that believes what this peer may say, and no more.
pub fn manager_for(config: &Config, peer: Peer<'_>, scheme: &str) -> HttpConnectionManager {
    let base = HttpConnectionManager {
        use_remote_address: flag(true),
        // The route table writes the header. Envoy itself would replace a loopback peer's address
        // with one of the machine's others.
        skip_xff_append: true,
        early_header_mutation_extensions: vec![before_filters(
            "forwarding",
            mutations(config, peer),
        )],
        ..Default::default()
    };
    match peer {
        Peer::Client => HttpConnectionManager {
            // An HTTP/2 client chooses `:scheme`, which is part of the cache key.
            scheme_header_transformation: Some(SchemeHeaderTransformation {
                transformation: Some(Transformation::SchemeToOverwrite(scheme.to_owned())),
                ..Default::default()
            }),
            ..base
        },
        Peer::ProxyByCount(_) | Peer::ProxyByNetwork(_) => HttpConnectionManager {
            use_remote_address: flag(false),
            original_ip_detection_extensions: detection::extensions(peer),
            ..base
        },
    }
}

/// An expression for the names of the headers that a client's request loses.
pub fn forged_by_clients() -> String {
    forged::names(Peer::Client)
}

/// Changes a request before any filter runs, so the filters see what the upstream would.
pub fn before_filters(
    name: &str,
    mutations: Vec<mutation::HeaderMutation>,
) -> TypedExtensionConfig {
    extension(name, HeaderMutation { mutations })
}

fn mutations(config: &Config, peer: Peer<'_>) -> Vec<mutation::HeaderMutation> {
    use HeaderAppendAction::OverwriteIfExistsOrAdd;

    let removal = RemoveOnMatch {
        key_matcher: Some(regex_matcher(&forged::names(peer))),
    };
    let mut mutations = vec![mutation::HeaderMutation {
        action: Some(Action::RemoveOnMatch(removal)),
    }];
    mutations.extend(client_certificate::mutations(config));
    if !matches!(peer, Peer::Client) {
        mutations.extend(detection::mutations());
    }
    if peer_needs_keeping(config) {
        mutations.push(write_header(PEER, CLIENT_ADDRESS, OverwriteIfExistsOrAdd));
    }
    mutations
}

/// Before 1.40, Envoy sends what follows a request for an upgrade at once, unless that is to
/// WebSocket. An upstream that declines must then close, or it would read that as a further request.
const UPGRADE_OR_CLOSE: &str = "%CEL(xds.node.user_agent_build_version.version.minor_number >= 40u \
    || !('upgrade' in request.headers) || request.headers['upgrade'].matches('(?i)^websocket$') \
    ? 'upgrade' : 'upgrade, close')%";

fn peer_needs_keeping(config: &Config) -> bool {
    let server = &config.server;
    server.proxy_protocol.is_some()
        && server.trusted_proxies != TrustedProxies::None
        && server.xff_mode == XffMode::Append
}

pub fn apply_to_table(config: &Config, table: &mut RouteConfiguration) {
    let mut proxies = config
        .routes
        .iter()
        .filter_map(|route| route.action.proxy());
    let connection = match proxies.any(|proxy| !proxy.upgrades.is_empty()) {
        true => UPGRADE_OR_CLOSE,
        false => "upgrade",
    };
    // Only an upgrade still has this header. Envoy would pass on all the names in it, and the next
    // proxy would then drop those headers, ours included.
    table.request_headers_to_add.push(HeaderValueOption {
        append_action: HeaderAppendAction::OverwriteIfExists.into(),
        ..set_header("connection", connection)
    });
    if config.server.trusted_proxies != TrustedProxies::None {
        table.request_headers_to_remove.push(LAST_RESORT.to_owned());
    }
    let mode = config.server.xff_mode;
    if peer_needs_keeping(config) {
        // Envoy applies a host's changes before the table's, while the header is still there.
        let (added, _) = forwarded_for(mode, &format!("%REQ({PEER})%"), CLIENT_ADDRESS);
        for host in &mut table.virtual_hosts {
            host.request_headers_to_add.extend(added.clone());
        }
        table.request_headers_to_remove.push(PEER.to_owned());
        return;
    }
    let peer = match config.server.proxy_protocol {
        Some(_) => CLIENT_ADDRESS,
        None => "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%",
    };
    let (added, removed) = forwarded_for(mode, peer, CLIENT_ADDRESS);
    table.request_headers_to_add.extend(added);
    table.request_headers_to_remove.extend(removed);
}

/// The request headers to add and to remove, given the formats of the two addresses.
pub fn forwarded_for(
    mode: XffMode,
    peer: &str,
    client: &str,
) -> (Vec<HeaderValueOption>, Vec<String>) {
    let added = match mode {
        XffMode::Append => HeaderValueOption {
            append_action: HeaderAppendAction::AppendIfExistsOrAdd.into(),
            ..set_header(XFF, peer)
        },
        XffMode::Rewrite => set_header(XFF, client),
        XffMode::Drop => {
            let names = [XFF, "x-envoy-external-address"].map(str::to_owned);
            return (Vec::new(), names.into());
        }
    };
    (vec![added], Vec::new())
}
