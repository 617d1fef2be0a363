//! The loggers that count requests and time them. `redan_fleet::stats::traffic` reads what they name.
//!
//! A route's own `stat_prefix` would miss cache hits, blocks and files, which never reach the
//! router, and costs ten statistics for each route, used or not. These appear on first use.

use envoy_types::pb::envoy::config::accesslog::v3::{
    AccessLog, AccessLogFilter, access_log, comparison_filter::Op,
};
use envoy_types::pb::envoy::extensions::access_loggers::stats::v3::Config;
use envoy_types::pb::envoy::extensions::access_loggers::stats::v3::config::{
    Counter, Histogram, Stat, Tag, histogram::Unit,
};
use envoy_types::pb::google::protobuf::UInt64Value;
use envoy_types::util::pack_any;

use crate::proto::{status_and, status_filter};

/// How the details of each gate's refusal start. The first that matches applies.
const GATES: [(&str, &str); 15] = [
    ("rbac_access_denied_matched_policy[banned]", "ban"),
    ("local_rate_limited", "rate_limit"),
    ("request_rate_limited", "rate_limit"),
    ("rate_limiter_error", "rate_limit_unavailable"),
    ("rbac_access_denied_matched_policy[tag]", "tag"),
    ("rbac_access_denied_matched_policy[claims]", "claims"),
    ("rbac_access_denied_matched_policy[audience]", "token"),
    ("rbac_access_denied", "address"),
    ("rejecting_because_detection_failed", "address"),
    ("jwt_authn_access_denied", "token"),
    ("ext_authz_denied", "forward_auth"),
    ("ext_authz_error", "forward_auth_unavailable"),
    ("no_credential_for_basic_auth", "password"),
    ("invalid_scheme_for_basic_auth", "password"),
    ("invalid_credential_for_basic_auth", "password"),
];

pub fn loggers() -> Vec<AccessLog> {
    let requests = by_route("requests", "code", "%RESPONSE_CODE%");
    vec![logger(None, requests), latency(), refusals()]
}

/// To the response's first byte, or downloads and WebSockets would be all of the slow requests.
fn latency() -> AccessLog {
    let histogram = Histogram {
        stat: stat("latency", &[]),
        unit: Unit::Microseconds.into(),
        value_format: "%COMMON_DURATION(DS_RX_BEG:DS_TX_BEG:us)%".to_owned(),
    };
    let config = Config {
        histograms: vec![histogram],
        ..Default::default()
    };
    // A request whose client left first has status 0, and no such time.
    logger(Some(status_filter(Op::Ge, 100)), config)
}

fn refusals() -> AccessLog {
    let is = |details| format!("response.code_details.startsWith('{details}')");
    let choices = GATES.map(|(details, gate)| format!("{} ? '{gate}' : ", is(details)));
    let gate = format!("%CEL({}'')%", choices.concat());
    let refused = status_and(
        Op::Ge,
        401,
        GATES.map(|(details, _)| is(details)).join(" || "),
    );
    logger(Some(refused), by_route("refusals", "gate", &gate))
}

/// The route is the last tag, since its name may hold dots.
fn by_route(name: &str, tag: &str, format: &str) -> Config {
    let counter = Counter {
        stat: stat(name, &[(tag, format), ("route", "%ROUTE_NAME%")]),
        value_fixed: Some(UInt64Value { value: 1 }),
        ..Default::default()
    };
    Config {
        counters: vec![counter],
        ..Default::default()
    }
}

fn stat(name: &str, tags: &[(&str, &str)]) -> Option<Stat> {
    let tag = |&(name, format): &(&str, &str)| Tag {
        name: name.to_owned(),
        value_format: format.to_owned(),
        ..Default::default()
    };
    Some(Stat {
        name: name.to_owned(),
        tags: tags.iter().map(tag).collect(),
    })
}

#[expect(deprecated, reason = "Envoy 1.37 requires `stat_prefix`")]
fn logger(filter: Option<AccessLogFilter>, mut config: Config) -> AccessLog {
    config.stat_prefix = "redan".to_owned();
    AccessLog {
        name: "envoy.access_loggers.stats".to_owned(),
        filter,
        config_type: Some(access_log::ConfigType::TypedConfig(pack_any(config))),
    }
}
