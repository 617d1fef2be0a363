//! Refusals by the URI's length, by method and of odd upgrades. They are routes, so they cost no filter.

use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, HeaderMatcher, RouteMatch};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use redan_config::edge::methods::Methods;
use redan_config::{Config, Route};

use crate::matching::{self, unless_header};
use crate::proto::{literal, regex_matcher, set_header, string_matcher};
use crate::refusal::refusal;

/// RE2 repeats nothing more often than this.
const MAX_REPEAT: u32 = 1000;

pub fn long_uri(config: &Config) -> envoy::Route {
    let least = config.edge.limits.uri_bytes + 1;
    // `\C` is any byte. A path that is not UTF-8 would slip past a dot.
    let thousands = format!(r"\C{{{MAX_REPEAT}}}").repeat((least / MAX_REPEAT) as usize);
    let too_long = format!(r"{thousands}\C{{{},}}", least % MAX_REPEAT);
    let mut matcher = unless_header(":path", &too_long);
    matcher.headers[0].invert_match = false;
    refusal(matcher, 414, "URI too long")
}

/// Envoy takes what follows the head of an upgrade for the new protocol, and the upstream would wait
/// for that body for ever. A WebSocket's handshake is a GET (RFC 6455, 4.1).
/// Other protocols have their own methods.
pub fn upgrades_with_bodies() -> [envoy::Route; 2] {
    let websocket = HeaderMatchSpecifier::StringMatch(regex_matcher(r"(?i)\C*websocket\C*"));
    let cases = [
        (":method", "GET", websocket),
        (
            "content-length",
            "0+",
            HeaderMatchSpecifier::PresentMatch(true),
        ),
    ];
    cases.map(|(name, usual, upgrade)| {
        let mut matcher = unless_header(name, usual);
        let is_upgrade = HeaderMatcher {
            name: "upgrade".to_owned(),
            header_match_specifier: Some(upgrade),
            ..Default::default()
        };
        matcher.headers.insert(0, is_upgrade);
        refusal(matcher, 400, "malformed upgrade")
    })
}

/// The routes' entries, with refusals of the methods that they do not take.
///
/// One refusal at the start does where all routes agree. Else each route has its own before it.
pub fn with_methods(
    config: &Config,
    routes: &[&Route],
    entries: impl Fn(&Route) -> Vec<envoy::Route>,
) -> Vec<envoy::Route> {
    let allowed = &config.edge.methods;
    let all_agree = routes
        .iter()
        .all(|route| *allowed.on(route) == allowed.general);
    let mut all = Vec::new();
    for route in routes {
        if !all_agree {
            let paths = matching::matchers(&route.path).into_iter();
            all.extend(paths.filter_map(|path| wrong_method(path, allowed.on(route))));
        }
        all.extend(entries(route));
    }
    let general = wrong_method(matching::everything(), &allowed.general);
    let place = if all_agree { 0 } else { all.len() };
    all.splice(place..place, general);
    all
}

fn wrong_method(path: RouteMatch, methods: &Methods) -> Option<envoy::Route> {
    let Methods::Only(names) = methods else {
        return None;
    };
    // Envoy stops at the first that fails, which is quicker than any expression.
    let mut by_use = Vec::from_iter(names.iter());
    by_use.sort_by_key(|name| ["GET", "POST"].map(|usual| *name != usual));
    let is_not = |name: &String| HeaderMatcher {
        name: ":method".to_owned(),
        invert_match: true,
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(string_matcher(
            MatchPattern::Exact(name.clone()),
        ))),
        ..Default::default()
    };
    let matcher = RouteMatch {
        headers: by_use.into_iter().map(is_not).collect(),
        ..path
    };
    let allow = Vec::from_iter(names.iter().map(String::as_str)).join(", ");
    let mut entry = refusal(matcher, 405, "method not allowed");
    entry.response_headers_to_add = vec![set_header("allow", &literal(&allow))];
    Some(entry)
}
