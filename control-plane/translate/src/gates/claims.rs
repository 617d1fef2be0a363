//! Refuses a valid token that is for another audience, or lacks a required claim or scope.

use envoy_types::pb::envoy::config::rbac::v3::principal::{Identifier, Set};
use envoy_types::pb::envoy::config::rbac::v3::{
    self as rbac, Permission, Policy, Principal, SourcedMetadata, permission::Rule,
};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::r#type::matcher::v3::metadata_matcher::{PathSegment, path_segment};
use envoy_types::pb::envoy::r#type::matcher::v3::value_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::matcher::v3::{
    DoubleMatcher, ListMatcher, MetadataMatcher, ValueMatcher, double_matcher, list_matcher,
    string_matcher::MatchPattern::Exact,
};
use redan_config::gates::{Auth, Scalar};

use super::{Setting, fixed, jwt, setting};
use crate::matching::escape;
use crate::proto::{regex_matcher, string_matcher};

/// The filters' names. Without `redan.`, each is the reason that Envoy gives for a refusal.
pub const AUDIENCE: &str = "redan.audience";
pub const CLAIMS: &str = "redan.claims";

pub fn filter(name: &str) -> HttpFilter {
    fixed(name, Rbac::default())
}

pub fn policy(filter: &str) -> &str {
    filter.trim_start_matches("redan.")
}

/// The JWT filter compares audiences without their scheme and final slash.
pub fn exact_audience(profile: &str, auth: &Auth) -> Option<Setting> {
    let names = |audience: &String| {
        let exact = equal_to(&Scalar::Text(audience.clone()));
        holds(profile, &["aud".to_owned()], exact)
    };
    let any = (!auth.audiences.is_empty()).then(|| any_of(auth.audiences.iter().flat_map(names)));
    requiring(AUDIENCE, Vec::from_iter(any))
}

pub fn of_route(profile: &str, auth: &Auth) -> Option<Setting> {
    let claims = auth.required_claims.iter().map(|(claim, values)| {
        any_of(
            values
                .iter()
                .flat_map(|value| holds(profile, &claim.0, equal_to(value))),
        )
    });
    let scopes = auth.required_scopes.iter().map(|scope| {
        let word = regex_matcher(&format!("(?:.* )?{}(?: .*)?", escape(scope)));
        let in_claim = |claim: &str| {
            holds(
                profile,
                &[claim.to_owned()],
                MatchPattern::StringMatch(word.clone()),
            )
        };
        any_of(["scope", "scp"].into_iter().flat_map(in_claim))
    });
    requiring(CLAIMS, claims.chain(scopes).collect())
}

fn requiring(filter: &str, ids: Vec<Principal>) -> Option<Setting> {
    if ids.is_empty() {
        return None;
    }
    let all = principal(Identifier::AndIds(Set { ids }));
    let lacking = Policy {
        permissions: vec![Permission {
            rule: Some(Rule::Any(true)),
        }],
        principals: vec![principal(Identifier::NotId(all.into()))],
        ..Default::default()
    };
    let rbac = Some(Rbac {
        rules: Some(rbac::Rbac {
            action: rbac::rbac::Action::Deny.into(),
            policies: [(policy(filter).to_owned(), lacking)].into(),
            ..Default::default()
        }),
        ..Default::default()
    });
    Some(setting(filter, RbacPerRoute { rbac }))
}

fn equal_to(value: &Scalar) -> MatchPattern {
    match value {
        Scalar::Text(text) => MatchPattern::StringMatch(string_matcher(Exact(text.clone()))),
        Scalar::Flag(flag) => MatchPattern::BoolMatch(*flag),
        Scalar::Number(number) => MatchPattern::DoubleMatch(DoubleMatcher {
            match_pattern: Some(double_matcher::MatchPattern::Exact(*number)),
        }),
    }
}

/// The claim is such a value, or an array with one.
fn holds(profile: &str, claim: &[String], pattern: MatchPattern) -> [Principal; 2] {
    let value = |pattern| ValueMatcher {
        match_pattern: Some(pattern),
    };
    let member = list_matcher::MatchPattern::OneOf(value(pattern.clone()).into());
    let array = ListMatcher {
        match_pattern: Some(member),
    };
    [pattern, MatchPattern::ListMatch(array.into())].map(|pattern| {
        let keys = [profile.to_owned()]
            .into_iter()
            .chain(claim.iter().cloned());
        let path = keys.map(|key| PathSegment {
            segment: Some(path_segment::Segment::Key(key)),
        });
        principal(Identifier::SourcedMetadata(SourcedMetadata {
            metadata_matcher: Some(MetadataMatcher {
                filter: jwt::METADATA.to_owned(),
                path: path.collect(),
                value: Some(value(pattern)),
                invert: false,
            }),
            ..Default::default()
        }))
    })
}

fn any_of(choices: impl Iterator<Item = Principal>) -> Principal {
    principal(Identifier::OrIds(Set {
        ids: choices.collect(),
    }))
}

fn principal(identifier: Identifier) -> Principal {
    Principal {
        identifier: Some(identifier),
    }
}
