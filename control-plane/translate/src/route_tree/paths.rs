//! One host's routes as a tree by the start of the path.
//!
//! Envoy's own prefix map minds letter case, and routes do not. So each level is a list of tests.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::OnMatch;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::Predicate;

use super::leaf::{MAX_DEPTH, MAX_LISTED_ROUTES, listed};
use super::refusals;
use crate::matching::{self, PARAMETER};
use crate::predicate::{self, header_matches, header_starts_with};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Token {
    /// ASCII, in lower case.
    Character(char),
    /// A whole segment.
    Parameter,
}

/// A route, with its place in the list and what each path that it matches starts with.
struct Entry {
    position: usize,
    start: Vec<Token>,
    route: Route,
}

pub fn tree(mut routes: Vec<Route>) -> OnMatch {
    if routes.len() <= MAX_LISTED_ROUTES {
        return listed(routes);
    }
    let cases = refusals::take_ambiguous_paths(&mut routes);
    let entries = Vec::from_iter(
        routes
            .into_iter()
            .enumerate()
            .map(|(position, route)| Entry {
                position,
                start: start_of(&route),
                route,
            }),
    );
    let node = node(entries.iter().collect(), Vec::new(), 0, 0);
    predicate::nested(predicate::list(cases, Some(node)))
}

/// `own` agree in their first `known` tokens, which the path has too. Any of `inherited` may match as
/// well, so they are in each leaf below.
fn node<'a>(
    own: Vec<&'a Entry>,
    mut inherited: Vec<&'a Entry>,
    known: usize,
    depth: usize,
) -> OnMatch {
    let mut branches = BTreeMap::<Token, Vec<&Entry>>::new();
    for entry in own {
        match entry.start.get(known) {
            Some(&next) => branches.entry(next).or_default().push(entry),
            None => inherited.push(entry),
        }
    }
    // A parameter also matches what its neighbours spell out.
    if branches.len() > 1 {
        inherited.extend(branches.remove(&Token::Parameter).into_iter().flatten());
    }
    let count: usize = branches.values().map(Vec::len).sum();
    let is_worth_it = count > MAX_LISTED_ROUTES.max(inherited.len()) && depth < MAX_DEPTH;
    let (mut cases, mut rest) = (Vec::new(), inherited.clone());
    for branch in branches.into_values() {
        let has_room = rest.len() - inherited.len() + branch.len() <= MAX_LISTED_ROUTES / 2;
        if has_room || !is_worth_it {
            rest.extend(branch);
            continue;
        }
        let start = common_start(&branch);
        let below = node(branch, inherited.clone(), start.len(), depth + 1);
        cases.push((starts_with(start), below));
    }
    rest.sort_by_key(|entry| entry.position);
    let leaf = listed(rest.into_iter().map(|entry| entry.route.clone()));
    match cases.is_empty() {
        true => leaf,
        false => predicate::nested(predicate::list(cases, Some(leaf))),
    }
}

fn common_start<'a>(entries: &[&'a Entry]) -> &'a [Token] {
    let common =
        |a: &'a [Token], b: &'a [Token]| &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()];
    (entries.iter().map(|entry| &entry.start[..]).reduce(common)).unwrap_or_default()
}

fn starts_with(start: &[Token]) -> Predicate {
    let is_plain = !start.contains(&Token::Parameter);
    let text = String::from_iter(start.iter().map(|token| match token {
        Token::Character(character) if is_plain => character.to_string(),
        Token::Character(character) => matching::escape(&character.to_string()),
        Token::Parameter => "[^/?]+".to_owned(),
    }));
    match is_plain {
        true => header_starts_with(":path", &text),
        false => header_matches(":path", &format!(r"(?i){text}\C*")),
    }
}

fn start_of(route: &Route) -> Vec<Token> {
    use PathSpecifier::{Path, PathSeparatedPrefix, Prefix, SafeRegex};
    match route
        .r#match
        .as_ref()
        .and_then(|matcher| matcher.path_specifier.as_ref())
    {
        Some(Path(text) | PathSeparatedPrefix(text) | Prefix(text)) => {
            text.chars().map_while(character).collect()
        }
        Some(SafeRegex(path)) => start_of_expression(&path.regex),
        _ => Vec::new(),
    }
}

fn character(character: char) -> Option<Token> {
    character
        .is_ascii()
        .then_some(Token::Character(character.to_ascii_lowercase()))
}

/// Reads what `matching` writes, and stops at anything else.
fn start_of_expression(expression: &str) -> Vec<Token> {
    let mut start = Vec::new();
    let Some(mut rest) = expression
        .strip_prefix("(?i)")
        .filter(|rest| !rest.contains('|'))
    else {
        return start;
    };
    loop {
        let (token, len) = match rest.as_bytes() {
            _ if rest.starts_with(PARAMETER) => (Some(Token::Parameter), PARAMETER.len()),
            [b'\\', escaped, ..] if escaped.is_ascii_punctuation() => {
                (character((*escaped).into()), 2)
            }
            [plain, ..] if plain.is_ascii_alphanumeric() || *plain == b'/' => {
                (character((*plain).into()), 1)
            }
            _ => (None, 0),
        };
        rest = &rest[len..];
        match token.filter(|_| !rest.starts_with(['?', '*', '+', '{'])) {
            Some(token) => start.push(token),
            None => return start,
        }
    }
}
