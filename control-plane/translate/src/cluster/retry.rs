//! Retries. Envoy has the policy on the route and the budget on the cluster.

use envoy_types::pb::envoy::config::cluster::v3::circuit_breakers::thresholds::RetryBudget;
use envoy_types::pb::envoy::config::route::v3::RetryPolicy;
use envoy_types::pb::envoy::config::route::v3::retry_policy::{
    RetryHostPredicate, RetryPriority, retry_host_predicate, retry_priority,
};
use envoy_types::pb::envoy::extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate;
use envoy_types::pb::envoy::extensions::retry::priority::previous_priorities::v3::PreviousPrioritiesConfig;
use envoy_types::pb::envoy::r#type::v3::Percent;
use envoy_types::util::pack_any;
use redan_config::Upstream;
use redan_config::upstream::{Retries, Tier};

use crate::proto::count;

const UNSENT: &str = "connect-failure,refused-stream,reset-before-request";

/// How often the balancer chooses again to find an endpoint that the request has not tried. It
/// prefers the idle, failed one 15 times in 16.
const CHOICES: i64 = 200;

/// When a request can be sent again.
#[derive(Clone, Copy)]
pub enum Repeat {
    /// It is idempotent (RFC 9110, 9.2.2).
    Always,
    IfUnsent,
}

pub fn budget(retries: Retries) -> RetryBudget {
    RetryBudget {
        budget_percent: Some(Percent {
            value: retries.budget_percent.into(),
        }),
        min_retry_concurrency: count(retries.budget_min),
        ..Default::default()
    }
}

/// A split has one policy, so the most cautious of its upstreams decides.
pub fn retry_policy(upstreams: &[&Upstream], repeat: Repeat) -> Option<RetryPolicy> {
    let attempts = upstreams.iter().filter_map(|u| Some(u.retries?.attempts));
    let attempts = attempts.min().filter(|&attempts| attempts > 0)?;
    let (retry_on, retriable_status_codes) = match repeat {
        Repeat::Always => (
            format!("{UNSENT},reset,retriable-status-codes"),
            vec![502, 503],
        ),
        Repeat::IfUnsent => (UNSENT.to_owned(), Vec::new()),
    };
    let elsewhere = pack_any(PreviousHostsPredicate {});
    Some(RetryPolicy {
        retry_on,
        retriable_status_codes,
        num_retries: count(attempts),
        retry_host_predicate: vec![RetryHostPredicate {
            name: "envoy.retry_host_predicates.previous_hosts".to_owned(),
            config_type: Some(retry_host_predicate::ConfigType::TypedConfig(elsewhere)),
        }],
        host_selection_retry_max_attempts: CHOICES,
        retry_priority: upstreams.iter().find_map(|u| to_backups(u, attempts)),
        ..Default::default()
    })
}

/// Turns to the backups once the others have been tried, and for the last attempt at the latest.
fn to_backups(upstream: &Upstream, attempts: u32) -> Option<RetryPriority> {
    let primaries = (upstream.endpoints.iter()).position(|e| e.tier == Tier::Backup)?;
    let config = pack_any(PreviousPrioritiesConfig {
        update_frequency: primaries.min(attempts as usize) as i32,
    });
    Some(RetryPriority {
        name: "envoy.retry_priorities.previous_priorities".to_owned(),
        config_type: Some(retry_priority::ConfigType::TypedConfig(config)),
    })
}
