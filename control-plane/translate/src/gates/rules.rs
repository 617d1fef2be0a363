//! Rules on addresses and headers, in the terms of Envoy's RBAC filter.

use envoy_types::pb::envoy::config::rbac::v3::{Action, rbac::Action as Verdict};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute};
use envoy_types::pb::envoy::extensions::matching::common_inputs::network::v3::{
    DirectSourceIpInput, SourceIpInput,
};
use envoy_types::pb::envoy::extensions::matching::input_matchers::ip::v3::Ip;
use envoy_types::pb::envoy::r#type::matcher::v3::HttpRequestHeaderMatchInput;
use envoy_types::pb::xds::core::v3::TypedExtensionConfig;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::{
    MatchType, PredicateList, SinglePredicate, single_predicate::Matcher as Test,
};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::{FieldMatcher, Predicate};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{
    MatcherList, MatcherType, OnMatch, on_match,
};
use envoy_types::pb::xds::r#type::matcher::v3::{
    Matcher, RegexMatcher, StringMatcher, regex_matcher, string_matcher::MatchPattern,
};
use envoy_types::util::pack_any;
use ipnet::IpNet;

use super::{Setting, setting};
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
    let matchers = cases.into_iter().map(|(predicate, on_match)| FieldMatcher {
        predicate: Some(predicate),
        on_match: Some(on_match),
    });
    let matchers = matchers.collect();
    Matcher {
        matcher_type: Some(MatcherType::MatcherList(MatcherList { matchers })),
        on_no_match: Some(verdict("allow", Verdict::Allow).into()),
    }
}

pub fn verdict(reason: &str, verdict: Verdict) -> OnMatch {
    let action = Action {
        name: reason.to_owned(),
        action: verdict.into(),
    };
    OnMatch {
        on_match: Some(on_match::OnMatch::Action(extension(action))),
        ..Default::default()
    }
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

/// `\C` is any byte, also one that is not UTF-8.
pub fn has_header(name: &str) -> Predicate {
    header_matches(name, r"\C*")
}

pub fn header_matches(name: &str, expression: &str) -> Predicate {
    let engine = regex_matcher::EngineType::GoogleRe2(regex_matcher::GoogleRe2 {});
    let matcher = StringMatcher {
        match_pattern: Some(MatchPattern::SafeRegex(RegexMatcher {
            regex: expression.to_owned(),
            engine_type: Some(engine),
        })),
        ignore_case: false,
    };
    let header_name = name.to_owned();
    single(
        HttpRequestHeaderMatchInput { header_name },
        Test::ValueMatch(matcher),
    )
}

pub fn single(input: impl prost::Name, test: Test) -> Predicate {
    predicate(MatchType::SinglePredicate(SinglePredicate {
        input: Some(extension(input)),
        matcher: Some(test),
    }))
}

pub fn not(inner: Predicate) -> Predicate {
    predicate(MatchType::NotMatcher(inner.into()))
}

pub fn both(first: Predicate, second: Predicate) -> Predicate {
    let list = PredicateList {
        predicate: vec![first, second],
    };
    predicate(MatchType::AndMatcher(list))
}

/// Envoy takes no list of one.
pub fn any(mut predicates: Vec<Predicate>) -> Predicate {
    match predicates.len() {
        1 => predicates.remove(0),
        _ => predicate(MatchType::OrMatcher(PredicateList {
            predicate: predicates,
        })),
    }
}

fn predicate(kind: MatchType) -> Predicate {
    Predicate {
        match_type: Some(kind),
    }
}

pub fn extension<T: prost::Name>(config: T) -> TypedExtensionConfig {
    TypedExtensionConfig {
        name: T::NAME.to_owned(),
        typed_config: Some(pack_any(config)),
    }
}
