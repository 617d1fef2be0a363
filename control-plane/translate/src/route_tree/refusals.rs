//! The refusals that come before a host's routes, as cases at the top of a tree.

use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, Route, RouteMatch};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::OnMatch;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::Predicate;

use super::leaf::listed;
use crate::predicate::{both, has_header, header_matches, not};
use crate::{guard, matching};

type Cases = Vec<(Predicate, OnMatch)>;

/// Those that go by headers alone, and are the same for every host. A refusal by method is not.
/// In a tree they also come before the routes for ACME and logins, which refuses more and never less.
pub fn take_general(routes: &mut Vec<Route>) -> Cases {
    take(routes, |route| {
        let matcher = route.r#match.as_ref()?;
        let is_general = matches!(&route.action, Some(Action::DirectResponse(reply)) if reply.status != 405)
            && *matcher
                == RouteMatch {
                    headers: matcher.headers.clone(),
                    ..matching::everything()
                };
        let tests = matcher.headers.iter().filter(|_| is_general).map(of_header);
        tests.collect::<Option<Vec<_>>>()?.into_iter().reduce(both)
    })
}

/// Those of ambiguous paths, whose expressions are too long to repeat in each leaf.
pub fn take_ambiguous_paths(routes: &mut Vec<Route>) -> Cases {
    take(routes, |route| {
        let guards = [guard::AMBIGUOUS_PATH, guard::REPEATED_SLASHES];
        match &route.r#match.as_ref()?.path_specifier {
            Some(PathSpecifier::SafeRegex(path)) if guards.contains(&route.name.as_str()) => {
                Some(header_matches(":path", &path.regex))
            }
            _ => None,
        }
    })
}

fn take(routes: &mut Vec<Route>, test: impl Fn(&Route) -> Option<Predicate>) -> Cases {
    let mut cases = Vec::new();
    routes.retain(|route| {
        let unconditional = || Route {
            r#match: Some(matching::everything()),
            ..route.clone()
        };
        let case = test(route).map(|test| cases.push((test, listed([unconditional()]))));
        case.is_none()
    });
    cases
}

/// As in a route, an inverted test fails for a header that is not there.
fn of_header(header: &HeaderMatcher) -> Option<Predicate> {
    let name = &header.name;
    match (header.header_match_specifier.as_ref()?, header.invert_match) {
        (HeaderMatchSpecifier::PresentMatch(true), false) => Some(has_header(name)),
        (HeaderMatchSpecifier::StringMatch(text), is_inverted) => {
            let Some(MatchPattern::SafeRegex(value)) = &text.match_pattern else {
                return None;
            };
            let matches = header_matches(name, &value.regex);
            Some(match is_inverted {
                true => both(not(matches), has_header(name)),
                false => matches,
            })
        }
        _ => None,
    }
}
