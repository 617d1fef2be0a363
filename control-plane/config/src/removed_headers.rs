//! Headers that a gateway removes before the WAF, and the SecLang rules that look for them in vain.

use redan_compiler::{HeaderUse, Step};
use regex_automata::meta::Regex;

use crate::diagnostic::Fault;
use crate::edge::Edge;
use crate::{Route, Server, TrustedProxies, filters};

/// Headers that steer Envoy or our filters, that make an application serve another path than the
/// routed one, or that tell of a certificate which only we can have seen.
pub const NEVER_TRUSTED: &str = "x-(?:(?:envoy|redan)-.*|(?:original|rewrite)-url|\
    client-cert-fingerprint|forwarded-client-cert)";

/// Headers with which a proxy describes the original request. An application builds links from
/// them, and a cache would pass those links on to other users.
pub const PROXY_ONLY: &str = "forwarded|x-(?:real-ip|host|original-host|url-scheme|\
    forwarded-(?:host|server|proto|protocol|scheme|ssl|port|prefix|path|uri))";

pub(super) fn lint(
    uses: &[HeaderUse],
    server: &Server,
    edge: &Edge,
    routes: &[Route],
) -> Vec<Fault> {
    if uses.is_empty() {
        return Vec::new();
    }
    let forged = match server.trusted_proxies {
        TrustedProxies::None => format!("^(?:{NEVER_TRUSTED}|{PROXY_ONLY})$"),
        _ => format!("^(?:{NEVER_TRUSTED})$"),
    };
    let forged = Regex::new(&forged).expect("the expression is a constant");
    let complaint = |used: &HeaderUse| {
        let name = &used.name;
        let has_profile = |route: &&Route| {
            let profile = route
                .waf
                .as_ref()
                .map(|waf| Step::from(waf.profile.as_str()));
            profile.as_ref() == used.place.path.get(1)
        };
        let mut own_routes = routes.iter().filter(has_profile);
        let (message, help) = if !used.is_of_response {
            forged.is_match(name).then_some(())?;
            (
                format!("this rule never sees a client's `{name}`: the gateway removes it first"),
                "the upstream does not get it either, so the rule is not needed".to_owned(),
            )
        } else if name == "server" && !edge.security_headers.keep_server {
            (
                "this rule never sees the upstream's `server`: the gateway removes it first"
                    .to_owned(),
                "set `keep_server = true` in [security_headers], and clients get it too".to_owned(),
            )
        } else {
            let route = own_routes.find(|route| route.action.response_headers.replaces(name))?;
            (
                format!(
                    "this rule does not see the upstream's `{name}` on the route `{}`",
                    route.name
                ),
                "Envoy applies the route's `response_headers` first".to_owned(),
            )
        };
        Some(
            Fault {
                message,
                ..filters::in_file(used.place.clone())
            }
            .help(help),
        )
    };
    uses.iter().filter_map(complaint).collect()
}
