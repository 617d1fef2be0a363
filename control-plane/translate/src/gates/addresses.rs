//! `allow`, `deny`, `deny_tags` and `internal_only`.

use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::Rbac;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use ipnet::{IpNet, Ipv4Net};
use redan_config::gates::{Addresses, Gates, RouteGates};
use redan_config::{Config, TrustedProxies};

use super::rules::{Refusal, client_in, peer_in, refusing};
use super::{Setting, fixed};
use crate::predicate::{both, has_header, header_matches, not};

pub const SERVER: &str = "redan.server_addresses";
pub const ROUTE: &str = "redan.route_addresses";

/// The reasons in the access log.
pub const POLICIES: [&str; 4] = ["deny", "not_allowed", "not_internal", "relayed"];
pub const TAG_POLICY: &str = "tag";

const XFF: &str = "x-forwarded-for";
const ADDRESS: &str = r"(?:\d+\.\d+\.\d+\.\d+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*)";

pub fn filter(name: &str) -> HttpFilter {
    fixed(name, Rbac::default())
}

pub fn of_server(gates: &Gates) -> Option<Setting> {
    refusing(SERVER, unlisted(&gates.addresses))
}

pub fn of_route(config: &Config, route: &RouteGates) -> Option<Setting> {
    let mut refusals = unlisted(&route.addresses);
    if route.internal_only {
        refusals.push((
            "not_internal",
            not(client_in(&config.gates.internal_networks)),
        ));
        refusals.extend(relayed(&config.server.trusted_proxies));
    }
    refusing(ROUTE, refusals)
}

fn unlisted(addresses: &Addresses) -> Vec<Refusal> {
    let denied = (!addresses.deny.is_empty()).then(|| ("deny", client_in(&addresses.deny)));
    let allowed = addresses.allow.as_deref();
    let others = allowed.map(|networks| ("not_allowed", not(client_in(networks))));
    let tagged = (!addresses.deny_tags.is_empty()).then(|| {
        let any_tag = format!("(?:.*,)?(?:{})(?:,.*)?", addresses.deny_tags.join("|"));
        (
            TAG_POLICY,
            header_matches(redan_client_filter::HEADER, &any_tag),
        )
    });
    denied.into_iter().chain(others).chain(tagged).collect()
}

/// Requests whose "client" is itself a proxy, and so says nothing about where they come from.
fn relayed(trusted: &TrustedProxies) -> Vec<Refusal> {
    let (forwarded, via) = (has_header(XFF), has_header("via"));
    let later_entries = match trusted {
        TrustedProxies::None => return vec![("relayed", forwarded), ("relayed", via)],
        TrustedProxies::Hops(hops) => format!("(?:,[^,]*){{{}}}", (hops - 1).min(1000)),
        TrustedProxies::Networks(networks) => format!(r"(?:,\s*(?:{})\s*)*", ipv4_in(networks)),
    };
    let starts_at_client = header_matches(XFF, &format!(r"{ADDRESS}\s*{later_entries}"));
    let mut refusals = vec![("relayed", both(forwarded.clone(), not(starts_at_client)))];
    if let TrustedProxies::Networks(networks) = trusted {
        let untrusted = not(peer_in(networks));
        refusals.push(("relayed", both(untrusted.clone(), forwarded)));
        refusals.push(("relayed", both(untrusted, via)));
    }
    refusals
}

/// An expression for the IPv4 addresses in the networks.
fn ipv4_in(networks: &[IpNet]) -> String {
    let expression = |network: &Ipv4Net| {
        let bounds = network
            .network()
            .octets()
            .into_iter()
            .zip(network.broadcast().octets());
        let octets = bounds.map(|bounds| match bounds {
            (0, 255) => r"\d+".to_owned(),
            (low, high) => {
                let values = Vec::from_iter((low..=high).map(|octet| octet.to_string()));
                format!("(?:{})", values.join("|"))
            }
        });
        Vec::from_iter(octets).join(r"\.")
    };
    let ipv4 = networks.iter().filter_map(|network| match network {
        IpNet::V4(network) => Some(expression(network)),
        IpNet::V6(_) => None,
    });
    Vec::from_iter(ipv4).join("|")
}
