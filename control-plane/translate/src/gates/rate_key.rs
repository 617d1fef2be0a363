//! What makes one client, as the descriptors that Envoy's local and global limiters both take.

use std::net::Ipv4Addr;

use envoy_types::pb::envoy::config::route::v3::HeaderMatcher;
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::rate_limit::action::{
    ActionSpecifier, HeaderValueMatch, MaskedRemoteAddress, RemoteAddress, RequestHeaders,
};
use ipnet::Ipv6Net;
use redan_config::gates::RateKey;

use crate::proto::{count, flag, regex_matcher};

/// Carries a verified claim to the limiter.
pub const CLAIM_HEADER: &str = "x-redan-rate-key";

/// Envoy stores each key, so it must be short. `\C` is any byte.
const USABLE: &str = r"\C{1,256}";
/// Of a repeated header, Envoy counts the first value, but later versions let any value match.
const UNUSABLE: &str = r"|\C{257,}";

/// One entry of a descriptor.
#[derive(Clone)]
pub struct Part {
    pub action: ActionSpecifier,
    pub key: String,
    /// The one value that counts. Empty if each value has a budget of its own.
    pub value: String,
}

/// Counts the requests that have all the parts.
pub struct Counter {
    pub parts: Vec<Part>,
    /// How many clients' budgets it has.
    pub budgets: u32,
}

pub fn counters(key: &RateKey, ipv6_prefix: u8) -> Vec<Counter> {
    let counter = |parts, budgets| Counter { parts, budgets };
    let by_header = |name| {
        vec![
            counter(vec![usable(name, true), value_of(name)], 1),
            counter(vec![usable(name, false), network(ipv6_prefix)], 1),
        ]
    };
    match key {
        RateKey::Address => vec![counter(vec![network(ipv6_prefix)], 1)],
        RateKey::Route => vec![counter(Vec::new(), 1)],
        RateKey::Claim(_) => by_header(CLAIM_HEADER),
        RateKey::Header { name, per_address } => {
            let mut counters = by_header(name);
            counters.push(counter(vec![network(ipv6_prefix)], *per_address));
            counters
        }
    }
}

impl Counter {
    /// A dual-stack proxy may name IPv4 clients as `::ffff:192.0.2.7`, and Envoy takes them all for
    /// one IPv6 network. These parts select that network, and the last one tells its clients apart.
    pub fn for_mapped_addresses(&self, ipv6_prefix: u8) -> Option<(Vec<Part>, Part)> {
        let mut parts = self.parts.clone();
        let network = (parts.iter_mut())
            .find(|part| matches!(part.action, ActionSpecifier::MaskedRemoteAddress(_)))?;
        let mapped = Ipv6Net::new(Ipv4Addr::UNSPECIFIED.to_ipv6_mapped(), ipv6_prefix).ok()?;
        network.value = mapped.trunc().to_string();
        let address = ActionSpecifier::RemoteAddress(RemoteAddress {});
        Some((parts, any("remote_address", address)))
    }
}

pub fn any(key: &str, action: ActionSpecifier) -> Part {
    let (key, value) = (key.to_owned(), String::new());
    Part { action, key, value }
}

fn network(ipv6_prefix: u8) -> Part {
    let masks = MaskedRemoteAddress {
        v4_prefix_mask_len: count(32),
        v6_prefix_mask_len: count(ipv6_prefix.into()),
    };
    any(
        "masked_remote_address",
        ActionSpecifier::MaskedRemoteAddress(masks),
    )
}

fn value_of(header: &str) -> Part {
    let action = RequestHeaders {
        header_name: header.to_owned(),
        descriptor_key: "key".to_owned(),
        skip_if_absent: false,
    };
    any("key", ActionSpecifier::RequestHeaders(action))
}

fn usable(header: &str, expected: bool) -> Part {
    let matching = |expression, invert_match| HeaderMatcher {
        name: header.to_owned(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(regex_matcher(expression))),
        invert_match,
        ..Default::default()
    };
    let (key, value) = ("has_key".to_owned(), expected.to_string());
    let action = ActionSpecifier::HeaderValueMatch(HeaderValueMatch {
        descriptor_key: key.clone(),
        descriptor_value: value.clone(),
        expect_match: flag(expected),
        headers: vec![matching(USABLE, false), matching(UNUSABLE, true)],
        ..Default::default()
    });
    Part { action, key, value }
}
