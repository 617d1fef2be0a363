//! The parts of Envoy's generic matchers.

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

/// The first case that matches decides. Envoy takes no empty list.
pub fn list(cases: Vec<(Predicate, OnMatch)>, otherwise: Option<OnMatch>) -> Matcher {
    let matchers = Vec::from_iter(cases.into_iter().map(|(predicate, on_match)| FieldMatcher {
        predicate: Some(predicate),
        on_match: Some(on_match),
    }));
    Matcher {
        matcher_type: (!matchers.is_empty())
            .then_some(MatcherType::MatcherList(MatcherList { matchers })),
        on_no_match: otherwise.map(Box::new),
    }
}

pub fn action(action: TypedExtensionConfig) -> OnMatch {
    OnMatch {
        on_match: Some(on_match::OnMatch::Action(action)),
        ..Default::default()
    }
}

pub fn nested(matcher: Matcher) -> OnMatch {
    OnMatch {
        on_match: Some(on_match::OnMatch::Matcher(matcher.into())),
        ..Default::default()
    }
}

/// `\C` is any byte, also one that is not UTF-8.
pub fn has_header(name: &str) -> Predicate {
    header_matches(name, r"\C*")
}

pub fn header_matches(name: &str, expression: &str) -> Predicate {
    let engine = regex_matcher::EngineType::GoogleRe2(regex_matcher::GoogleRe2 {});
    let regex = RegexMatcher {
        regex: expression.to_owned(),
        engine_type: Some(engine),
    };
    on_header(name, MatchPattern::SafeRegex(regex), false)
}

/// In any letter case.
pub fn header_starts_with(name: &str, start: &str) -> Predicate {
    on_header(name, MatchPattern::Prefix(start.to_owned()), true)
}

fn on_header(name: &str, pattern: MatchPattern, ignore_case: bool) -> Predicate {
    let matcher = StringMatcher {
        match_pattern: Some(pattern),
        ignore_case,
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
