//! The headers that every response gets.

use envoy_types::pb::envoy::config::core::v3::HeaderValueOption;

use crate::config::{Config, Route};

/// All that a route's responses get, whether from the route or from its table.
pub fn of_route(_config: &Config, _route: &Route) -> Vec<HeaderValueOption> {
    Vec::new()
}
