//! Rules on addresses and headers, in the terms of Envoy's RBAC filter.

use envoy_types::pb::envoy::config::rbac::v3::{Action, rbac::Action as Verdict};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute};
use envoy_types::pb::envoy::extensions::matching::common_inputs::network::v3::{
    DirectSourceIpInput, SourceIpInput,
};
use envoy_types::pb::envoy::extensions::matching::input_matchers::ip::v3::Ip;
use envoy_types::pb::xds::r#type::matcher::v3::Matcher;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::OnMatch;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::Predicate;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::single_predicate::Matcher as Test;
use ipnet::IpNet;

use super::{Setting, setting};
use crate::predicate::{self, extension, single};
use crate::proto::in_both_spellings;

/// A reason for the access log, and the requests to which it applies.
pub type Refusal = (&'static str, Predicate);

pub fn refusing(filter: &str, refusals: Vec<Refusal>) -> Option<Setting> {
    if refusals.is_empty() {
        return None;
    }
    let deny = |(reason, predicate)| (predicate, verdict(reason, Verdict::Deny));
    let rbac = Some(Rbac {
        matcher: Some(first_of(refusals.into_iter().map(deny).collect())),
        ..Default::default()
    });
    Some(setting(filter, RbacPerRoute { rbac }))
}

/// Allows what no case matches.
pub fn first_of(cases: Vec<(Predicate, OnMatch)>) -> Matcher {
    predicate::list(cases, Some(verdict("allow", Verdict::Allow)))
}

pub fn verdict(reason: &str, verdict: Verdict) -> OnMatch {
    let action = Action {
        name: reason.to_owned(),
        action: verdict.into(),
    };
    predicate::action(extension(action))
}

pub fn client_in(networks: &[IpNet]) -> Predicate {
    within(SourceIpInput {}, networks)
}

pub fn peer_in(networks: &[IpNet]) -> Predicate {
    within(DirectSourceIpInput {}, networks)
}

/// Envoy looks the address up in a trie, however long the list is.
fn within(address: impl prost::Name, networks: &[IpNet]) -> Predicate {
    let list = Ip {
        cidr_ranges: in_both_spellings(networks),
        stat_prefix: "addresses".to_owned(),
    };
    single(address, Test::CustomMatch(extension(list)))
}
