//! Rate limits that all Envoys count together, by asking a control plane for each request.
//!
//! A descriptor carries its own limit, so any replica can answer, whichever file it has read.

use std::fmt;

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::{ApiVersion, BackoffStrategy, RetryPolicy};
use envoy_types::pb::envoy::config::ratelimit::v3::RateLimitServiceConfig;
use envoy_types::pb::envoy::config::route::v3::RateLimit as Descriptor;
use envoy_types::pb::envoy::config::route::v3::rate_limit::Action;
use envoy_types::pb::envoy::config::route::v3::rate_limit::action::{ActionSpecifier, GenericKey};
use envoy_types::pb::envoy::extensions::filters::http::ratelimit::v3::{
    RateLimit as Limiter, RateLimitPerRoute,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::r#type::v3::{HttpStatus, StatusCode};
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::gates::{Gates, RateKey, RateLimit};
use redan_config::schema::fleet::OnFailure;

use super::{Setting, discovered, insert_filter, rate_key, setting};
use crate::proto::{count, duration, grpc, millis};
use crate::{Kind, Snapshot, link, pacer};

pub const DOMAIN: &str = "redan";
/// The first entry of a descriptor. Its value starts with the [`Quota`].
pub const LIMIT_KEY: &str = "limit";

/// The size of a limit, as its descriptor carries it.
#[derive(Clone, Copy)]
pub struct Quota {
    pub requests: u32,
    pub refill_millis: u64,
    pub ipv6_prefix: u8,
}

impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}",
            self.requests, self.refill_millis, self.ipv6_prefix
        )
    }
}

impl Quota {
    /// Reads what `Display` wrote, whatever follows it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.split(' ');
        Some(Self {
            requests: words
                .next()?
                .parse()
                .ok()
                .filter(|requests| *requests > 0)?,
            refill_millis: words.next()?.parse().ok().filter(|millis| *millis > 0)?,
            ipv6_prefix: words.next()?.parse().ok()?,
        })
    }

    /// In microseconds, as is the next.
    pub fn window(self) -> f64 {
        self.refill_millis as f64 * 1000.0
    }

    pub fn share(self) -> f64 {
        self.window() / f64::from(self.requests)
    }
}

/// What a filter does on a failure is not for a route to change, so each place in the chain has
/// one that fails open and one that fails closed.
pub const ROUTE: [&str; 2] = ["redan.route_limit.open", "redan.route_limit.closed"];
pub const CLAIM: [&str; 2] = ["redan.claim_limit.open", "redan.claim_limit.closed"];

pub fn filter(name: &str) -> HttpFilter {
    discovered(name, vec![Limiter::type_url()])
}

pub fn of_route(gates: &Gates, limit: &RateLimit, route: &str, on_failure: OnFailure) -> Setting {
    let pair = match limit.key {
        RateKey::Claim(_) => CLAIM,
        _ => ROUTE,
    };
    let config = RateLimitPerRoute {
        rate_limits: descriptors(gates, limit, route),
        ..Default::default()
    };
    setting(pair[on_failure as usize], config)
}

pub fn of_server(gates: &Gates, limit: &RateLimit, on_failure: OnFailure) -> Limiter {
    Limiter {
        rate_limits: descriptors(gates, limit, ""),
        ..limiter(gates, on_failure)
    }
}

pub fn insert(gates: &Gates, snapshot: &mut Snapshot) {
    for pair in [ROUTE, CLAIM] {
        for on_failure in [OnFailure::Open, OnFailure::Closed] {
            let config = pack_any(limiter(gates, on_failure));
            insert_filter(pair[on_failure as usize], config, snapshot);
        }
    }
    if gates.has_global_limits() {
        // The filter skips a route whose cluster does not exist. Static routes lead to this one,
        // and an Envoy whose bootstrap has it keeps its own.
        let without_endpoints = Cluster {
            name: pacer::NAME.to_owned(),
            ..Default::default()
        };
        snapshot.insert(Kind::Cluster, pacer::NAME, &without_endpoints);
    }
}

fn limiter(gates: &Gates, on_failure: OnFailure) -> Limiter {
    // Only what has reached no replica goes to another, so nothing is counted twice.
    let retries = RetryPolicy {
        retry_on: "connect-failure,refused-stream".to_owned(),
        num_retries: count(2),
        retry_back_off: Some(BackoffStrategy {
            base_interval: millis(2),
            max_interval: millis(5),
        }),
        ..Default::default()
    };
    Limiter {
        domain: DOMAIN.to_owned(),
        timeout: duration(gates.rate_limit_timeout),
        failure_mode_deny: on_failure == OnFailure::Closed,
        status_on_error: Some(HttpStatus {
            code: StatusCode::ServiceUnavailable.into(),
        }),
        disable_x_envoy_ratelimited_header: true,
        rate_limit_service: Some(RateLimitServiceConfig {
            grpc_service: grpc(link::LIMITS_CLUSTER, Some(retries)),
            transport_api_version: ApiVersion::V3.into(),
        }),
        ..Default::default()
    }
}

fn descriptors(gates: &Gates, limit: &RateLimit, route: &str) -> Vec<Descriptor> {
    let descriptor = |counter: rate_key::Counter| {
        let quota = Quota {
            requests: limit.rate.requests.saturating_mul(counter.budgets),
            refill_millis: limit.rate.refill.as_millis() as u64,
            ipv6_prefix: gates.ipv6_prefix,
        };
        let first = ActionSpecifier::GenericKey(GenericKey {
            descriptor_key: LIMIT_KEY.to_owned(),
            // A `%` could start a command.
            descriptor_value: format!("{quota} {}", route.replace('%', " ")),
            ..Default::default()
        });
        // The service masks an address itself, since it can tell one that is mapped.
        let rest = counter.parts.into_iter().map(|part| match part.action {
            ActionSpecifier::MaskedRemoteAddress(_) => {
                ActionSpecifier::RemoteAddress(Default::default())
            }
            other => other,
        });
        let actions = [first].into_iter().chain(rest).map(|action| Action {
            action_specifier: Some(action),
        });
        Descriptor {
            actions: actions.collect(),
            ..Default::default()
        }
    };
    let counters = rate_key::counters(&limit.key, gates.ipv6_prefix);
    counters.into_iter().map(descriptor).collect()
}
