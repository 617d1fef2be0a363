//! Finds requests whose route would depend on who reads them.
//!
//! Envoy resolves `.`, `..` and backslashes, and forwards the result. Other spellings mean
//! different things to different servers: `/api%2Fusers` and `/api;v=1/users` are `/api/users` to
//! some. Either reading could select the weaker route, so such a request is refused. The same
//! characters pass where no route looks at them. So does `//`, but where that matters, the client is
//! sent to the path with one slash, since such a request is mostly a slip in joining two URLs.

use std::collections::BTreeSet;

use envoy_types::pb::envoy::config::route::v3::redirect_action::{
    PathRewriteSpecifier, RedirectResponseCode,
};
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::{RedirectAction, Route, RouteMatch};
use envoy_types::pb::envoy::r#type::matcher::v3::RegexMatchAndSubstitute;
use redan_config::{PathPattern, Segment};

use crate::matching::{by_regex, escape, unless_header};
use crate::proto::regex;
use crate::refusal::refusal;

/// In bytes. RE2 gives one expression 8 MiB, for its program and the states of its automaton.
const MAX_EXPRESSION: usize = 64 << 10;

/// The name of the routes that refuse what [`ambiguous_paths`] finds.
pub const AMBIGUOUS_PATH: &str = "ambiguous path";
pub const REPEATED_SLASHES: &str = "repeated slashes";

const ENCODED_SLASH: &str = "%2f|%5c";
/// What ends a segment for some servers and not for Envoy.
const SEPARATOR: &str = "(?:;|%3b|%2f|%5c)";
const PLAIN_HOST: &str = r"(?i)(?:[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(?::[0-9]*)?";

/// A host that is not a name or an address with an optional port, such as `a.example:1:2`.
pub fn ambiguous_host() -> RouteMatch {
    unless_header(":authority", PLAIN_HOST)
}

/// As few expressions as RE2 allows, so that a request pays for few scans of its path. Each gives
/// the same answer for a path with its query.
pub fn ambiguous_paths<'a>(patterns: impl Iterator<Item = &'a PathPattern>) -> Vec<RouteMatch> {
    let mut spellings = BTreeSet::new();
    for pattern in patterns {
        add_spellings(pattern, &mut spellings);
    }
    if !spellings.is_empty() {
        spellings.insert(dot_segment());
    }
    beginning_with(spellings)
}

/// The routes for paths with repeated slashes before a segment that some route goes by.
pub fn repeated_slashes<'a>(patterns: impl Iterator<Item = &'a PathPattern>) -> Vec<Route> {
    let mut spellings = BTreeSet::new();
    for pattern in patterns {
        // To a parser of URLs, `//a/admin` is `/admin` on the host `a`.
        if pattern.segments() != [Segment::Rest] {
            spellings.insert("//".to_owned());
        }
        let mut before = "/".to_owned();
        for segment in pattern.segments().iter().map(Some).chain([None]) {
            let (plain, next) = match segment {
                Some(Segment::Rest) => break,
                Some(Segment::Parameter) => ("[^/?]+".to_owned(), "[^/?]".to_owned()),
                Some(Segment::Literal(literal)) => {
                    let (plain, odd) = (escape(literal), odd_literal(literal));
                    (plain.clone(), format!("{plain}(?:[/?]|$)|{odd}"))
                }
                None => (String::new(), r"\?|$".to_owned()),
            };
            spellings.insert(format!("{before}/+(?:{next}|{SEPARATOR})"));
            before += &format!("{plain}/");
        }
    }
    let merged = RedirectAction {
        response_code: RedirectResponseCode::PermanentRedirect.into(),
        path_rewrite_specifier: Some(PathRewriteSpecifier::RegexRewrite(
            RegexMatchAndSubstitute {
                pattern: Some(regex("//+")),
                substitution: "/".to_owned(),
            },
        )),
        ..Default::default()
    };
    let redirect = |matcher| Route {
        action: Some(Action::Redirect(merged.clone())),
        ..refusal(matcher, 308, REPEATED_SLASHES)
    };
    beginning_with(spellings)
        .into_iter()
        .map(redirect)
        .collect()
}

fn beginning_with(spellings: BTreeSet<String>) -> Vec<RouteMatch> {
    let mut expressions = Vec::<String>::new();
    for spelling in spellings {
        match expressions.last_mut() {
            Some(last) if last.len() + spelling.len() < MAX_EXPRESSION => {
                *last += &format!("|{spelling}");
            }
            _ => expressions.push(spelling),
        }
    }
    let beginning = |alternatives: &String| by_regex(&format!(r"(?:{alternatives})\C*"));
    expressions.iter().map(beginning).collect()
}

/// Dot segments in disguise, for the one pattern that does not bring about `ambiguous_paths`.
pub fn climbing(pattern: &PathPattern) -> Option<RouteMatch> {
    (pattern.segments() == [Segment::Rest]).then(|| by_regex(&format!(r"{}\C*", dot_segment())))
}

fn dot_segment() -> String {
    let dots = r"(?:\.|%2e){1,2}";
    format!("[^?]*(?:/|{ENCODED_SLASH}){dots}(?:[/?]|{SEPARATOR}|$)")
}

/// Adds the beginnings of paths that follow the pattern up to a segment, and spell that one oddly.
fn add_spellings(pattern: &PathPattern, spellings: &mut BTreeSet<String>) {
    let mut before = "/".to_owned();
    for segment in pattern.segments() {
        let (plain, odd) = match segment {
            Segment::Rest => return,
            Segment::Parameter => ("[^/?]+".to_owned(), format!("[^/?]+(?:{ENCODED_SLASH})")),
            Segment::Literal(literal) => (escape(literal), odd_literal(literal)),
        };
        spellings.insert(format!("{before}{SEPARATOR}"));
        spellings.insert(format!("{before}{odd}"));
        before += &format!("{plain}/");
    }
    spellings.insert(format!("{before}{SEPARATOR}"));
}

/// The literal with a separator after it, or its beginning up to a needlessly encoded character.
/// Envoy decodes letters, digits and `-_~` before it routes, but no other punctuation.
fn odd_literal(literal: &str) -> String {
    let mut forms = vec![format!("{}{SEPARATOR}", escape(literal))];
    for (position, byte) in literal.bytes().enumerate() {
        if !byte.is_ascii_alphanumeric() && !b"-_~%".contains(&byte) {
            forms.push(format!("{}%{byte:02x}", escape(&literal[..position])));
        }
    }
    format!("(?:{})", forms.join("|"))
}
