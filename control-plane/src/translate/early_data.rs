//! Requests that may be replays.

use envoy_types::pb::envoy::config::route::v3 as envoy;

use crate::config::Config;

/// They go before the routes of every virtual host. `route::refusal` makes one.
pub fn refusals(_config: &Config) -> Vec<envoy::Route> {
    Vec::new()
}

/// Adjusts one of the entries that a route became.
pub fn apply(_config: &Config, _entry: &mut envoy::Route) {}
