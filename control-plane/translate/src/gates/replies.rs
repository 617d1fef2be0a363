//! What a refused client reads. Envoy's own texts name filters, profiles and the cause of a failure.

use envoy_types::pb::envoy::config::accesslog::v3::comparison_filter::Op;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::ResponseMapper;

use super::claims;
use crate::proto::{count, set_header, status_and, text};

const CHALLENGE: &str = "www-authenticate";

/// The first that matches applies.
pub fn reply_mappers() -> Vec<ResponseMapper> {
    let denied = |filter| {
        format!(
            "rbac_access_denied_matched_policy[{}]",
            claims::policy(filter)
        )
    };
    let jwt = |cause: &str| format!("jwt_authn_access_denied{{{cause}");
    let closed = || {
        reply(
            503,
            "authentication unavailable",
            Some(("retry-after", "5")),
        )
    };
    let unauthorized = |challenge| reply(401, "unauthorized", Some((CHALLENGE, challenge)));
    let invalid = || unauthorized("Bearer error=\"invalid_token\"");
    let insufficient = Some((CHALLENGE, "Bearer error=\"insufficient_scope\""));
    let cases = [
        (
            429,
            "local_rate_limited".to_owned(),
            reply(429, "too many requests", None),
        ),
        (
            429,
            "request_rate_limited".to_owned(),
            reply(429, "too many requests", None),
        ),
        (
            503,
            "rate_limiter_error".to_owned(),
            reply(503, "rate limit unavailable", Some(("retry-after", "5"))),
        ),
        (
            403,
            denied(claims::CLAIMS),
            reply(403, "forbidden", insufficient),
        ),
        (403, denied(claims::AUDIENCE), invalid()),
        (
            403,
            "rbac_access_denied".to_owned(),
            reply(403, "forbidden", None),
        ),
        (
            403,
            "rejecting_because_detection_failed".to_owned(),
            reply(403, "unreadable X-Forwarded-For", None),
        ),
        (403, jwt("Wrong_requirement_name"), closed()),
        // RFC 6750, 3.1: a token for another audience is an invalid one.
        (403, jwt(""), invalid()),
        (401, jwt("Jwks_remote_fetch"), closed()),
        (401, jwt("Jwt_is_missing"), unauthorized("Bearer")),
        (401, jwt(""), invalid()),
        (503, "ext_authz_error".to_owned(), closed()),
        (
            403,
            "upgrade_failed".to_owned(),
            reply(403, "upgrade not allowed", None),
        ),
    ];
    let mapper = |(status, details, reply): (_, String, _)| ResponseMapper {
        filter: Some(status_and(
            Op::Eq,
            status,
            format!("response.code_details.startsWith('{details}')"),
        )),
        ..reply
    };
    // Envoy's own realm is the request's URL, and a browser would ask again for each.
    let password = ResponseMapper {
        filter: Some(status_and(
            Op::Eq,
            401,
            "response.code_details.endsWith('_for_basic_auth')".to_owned(),
        )),
        ..unauthorized("Basic realm=\"Restricted\", charset=\"UTF-8\"")
    };
    Vec::from_iter(cases.map(mapper).into_iter().chain([password]))
}

fn reply(status: u32, body: &str, header: Option<(&str, &str)>) -> ResponseMapper {
    let mut mapper = ResponseMapper {
        status_code: count(status),
        body: text(&format!("{body}\n")),
        ..Default::default()
    };
    (mapper.headers_to_add).extend(header.map(|(name, value)| set_header(name, value)));
    mapper
}
