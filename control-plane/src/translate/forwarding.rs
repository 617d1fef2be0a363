//! Who the client is, and what the upstream is told about it.

use envoy_types::pb::envoy::config::common::mutation_rules::v3 as mutation;
use envoy_types::pb::envoy::config::core::v3::{
    CidrRange, HeaderValueOption, SchemeHeaderTransformation, TypedExtensionConfig,
    header_value_option::HeaderAppendAction, scheme_header_transformation::Transformation,
};
use envoy_types::pb::envoy::config::route::v3::RouteConfiguration;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::http::early_header_mutation::header_mutation::v3::HeaderMutation;
use envoy_types::pb::envoy::extensions::http::original_ip_detection::xff::v3::{
    XffConfig, XffTrustedCidrs,
};
use ipnet::IpNet;

use super::proto::{count, extension, flag, regex_matcher, set_header};
use crate::config::{Config, XffMode};

const XFF: &str = "x-forwarded-for";

/// Headers that steer Envoy or our filters, or that make an application serve another path than
/// the routed one. CGI-style servers read `_` as `-`.
const NEVER_TRUSTED: &str = "x[-_](?:(?:envoy|redan)[-_].*|(?:original|rewrite)[-_]url)";

/// Headers with which a proxy describes the original request. An application builds links from
/// them, and a cache would pass those links on to other users.
const PROXY_ONLY: &str = "forwarded|x(?:_forwarded[-_]|-forwarded_)for|x[-_](?:real[-_]ip|host|\
    original[-_]host|url[-_]scheme|forwarded[-_](?:host|server|proto|protocol|scheme|ssl|port|\
    prefix|path|uri))";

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
pub fn manager_for(_config: &Config, peer: Peer<'_>, scheme: &str) -> HttpConnectionManager {
    let base = HttpConnectionManager {
        use_remote_address: flag(true),
        // The route table writes the header. Envoy itself would replace a loopback peer's address
        // with one of the machine's others.
        skip_xff_append: true,
        early_header_mutation_extensions: vec![remove_headers(NEVER_TRUSTED)],
        ..Default::default()
    };
    match peer {
        Peer::Client => HttpConnectionManager {
            early_header_mutation_extensions: vec![remove_headers(&format!(
                "{NEVER_TRUSTED}|{PROXY_ONLY}"
            ))],
            // An HTTP/2 client chooses `:scheme`, which is part of the cache key.
            scheme_header_transformation: Some(SchemeHeaderTransformation {
                transformation: Some(Transformation::SchemeToOverwrite(scheme.to_owned())),
                ..Default::default()
            }),
            ..base
        },
        Peer::ProxyByCount(hops) => HttpConnectionManager {
            xff_num_trusted_hops: hops,
            ..base
        },
        Peer::ProxyByNetwork(networks) => {
            let detection = XffConfig {
                xff_trusted_cidrs: Some(XffTrustedCidrs {
                    cidrs: ranges(networks),
                }),
                skip_xff_append: flag(true),
                ..Default::default()
            };
            HttpConnectionManager {
                use_remote_address: flag(false),
                original_ip_detection_extensions: vec![extension("xff", detection)],
                ..base
            }
        }
    }
}

pub fn ranges(networks: &[IpNet]) -> Vec<CidrRange> {
    let range = |network: &IpNet| CidrRange {
        address_prefix: network.network().to_string(),
        prefix_len: count(network.prefix_len().into()),
    };
    networks.iter().map(range).collect()
}

/// Removes them before any filter runs, so the filters see what the upstream would.
fn remove_headers(names: &str) -> TypedExtensionConfig {
    let removal = mutation::header_mutation::RemoveOnMatch {
        key_matcher: Some(regex_matcher(names)),
    };
    let mutations = vec![mutation::HeaderMutation {
        action: Some(mutation::header_mutation::Action::RemoveOnMatch(removal)),
    }];
    extension("untrusted_headers", HeaderMutation { mutations })
}

pub fn apply_to_table(config: &Config, table: &mut RouteConfiguration) {
    let mode = config.server.xff_mode;
    let peer = "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%";
    let (added, removed) = forwarded_for(mode, peer, "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%");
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
