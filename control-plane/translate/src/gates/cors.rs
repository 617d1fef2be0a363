//! CORS. Envoy answers preflights, and marks the responses of all later filters.

use envoy_types::pb::envoy::extensions::filters::http::cors::v3::{self as native, CorsPolicy};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use redan_config::gates::{Cors, Origin};
use redan_config::{Config, Route};

use super::{Setting, fixed, setting};
use crate::matching::escape;
use crate::proto::{flag, regex_matcher, string_matcher};

const FILTER: &str = "redan.cors";

/// What follows `access-control-` in the headers with which an upstream could widen the policy.
const GRANTS: [&str; 7] = [
    "allow-origin",
    "allow-credentials",
    "allow-methods",
    "allow-headers",
    "allow-private-network",
    "expose-headers",
    "max-age",
];

pub fn filter() -> HttpFilter {
    fixed(FILTER, native::Cors {})
}

/// What a route's responses lose, also on their way into the cache.
pub fn removed(config: &Config, route: &Route) -> Vec<String> {
    let has_policy = config.gates.routes[&route.name].cors.is_some();
    let grants = GRANTS.iter().filter(|_| has_policy);
    grants
        .map(|grant| format!("access-control-{grant}"))
        .collect()
}

pub fn policy(cors: &Cors) -> Setting {
    let origins = cors.origins.iter().map(|origin| match origin {
        Origin::Any => string_matcher(MatchPattern::Exact("*".to_owned())),
        Origin::Exact(origin) => string_matcher(MatchPattern::Exact(origin.clone())),
        Origin::Below { scheme, suffix } => {
            let (scheme, suffix) = (escape(scheme), escape(suffix));
            regex_matcher(&format!(
                r"{scheme}://[a-z0-9_-]+(?:\.[a-z0-9_-]+)*{suffix}"
            ))
        }
    });
    let policy = CorsPolicy {
        allow_origin_string_match: origins.collect(),
        allow_methods: cors.methods.join(", "),
        allow_headers: cors.headers.join(", "),
        expose_headers: cors.expose_headers.join(", "),
        max_age: cors.max_age_secs.to_string(),
        allow_credentials: flag(cors.credentials),
        forward_not_matching_preflights: flag(false),
        ..Default::default()
    };
    setting(FILTER, policy)
}
