//! Path patterns as Envoy's matchers.
//!
//! Letter case and a final slash make no difference. Many applications ignore both, so a route
//! that minded them could be walked around.

use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, RouteMatch};
use redan_config::{PathPattern, Segment};

use crate::proto::{flag, regex, regex_matcher};

pub const PARAMETER: &str = "[^/]+";

/// Matchers that together cover the pattern. Only a parameter costs a regular expression.
pub fn matchers(pattern: &PathPattern) -> Vec<RouteMatch> {
    let mut path = String::new();
    for segment in pattern.segments() {
        match segment {
            Segment::Literal(literal) => path += &format!("/{literal}"),
            Segment::Parameter => return vec![by_regex(&expression(pattern))],
            Segment::Rest if path.is_empty() => return vec![everything()],
            Segment::Rest => return vec![ignoring_case(PathSpecifier::PathSeparatedPrefix(path))],
        }
    }
    [format!("{path}/"), path]
        .into_iter()
        .filter(|path| !path.is_empty())
        .map(|path| ignoring_case(PathSpecifier::Path(path)))
        .collect()
}

fn expression(pattern: &PathPattern) -> String {
    let part = |segment: &Segment| match segment {
        Segment::Literal(literal) => format!("/{}", escape(literal)),
        Segment::Parameter => format!("/{PARAMETER}"),
        Segment::Rest => "(?:/.*)?".to_owned(),
    };
    pattern.segments().iter().map(part).collect::<String>() + "/?"
}

pub fn escape(literal: &str) -> String {
    let mut escaped = String::new();
    for character in literal.chars() {
        if character.is_ascii_punctuation() {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

pub fn by_regex(expression: &str) -> RouteMatch {
    by_path(PathSpecifier::SafeRegex(regex(&format!(
        "(?i){expression}"
    ))))
}

pub fn everything() -> RouteMatch {
    by_path(PathSpecifier::Prefix("/".to_owned()))
}

/// Every request in which the header does not match the expression.
pub fn unless_header(name: &str, expression: &str) -> RouteMatch {
    let matcher = HeaderMatchSpecifier::StringMatch(regex_matcher(expression));
    RouteMatch {
        headers: vec![HeaderMatcher {
            name: name.to_owned(),
            invert_match: true,
            header_match_specifier: Some(matcher),
            ..Default::default()
        }],
        ..everything()
    }
}

/// RFC 9110, 9.2.2.
pub fn idempotent() -> HeaderMatcher {
    let methods = regex_matcher("GET|HEAD|OPTIONS|TRACE|PUT|DELETE");
    HeaderMatcher {
        name: ":method".to_owned(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(methods)),
        ..Default::default()
    }
}

fn ignoring_case(path: PathSpecifier) -> RouteMatch {
    RouteMatch {
        case_sensitive: flag(false),
        ..by_path(path)
    }
}

fn by_path(path: PathSpecifier) -> RouteMatch {
    RouteMatch {
        path_specifier: Some(path),
        ..Default::default()
    }
}
