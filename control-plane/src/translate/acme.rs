//! Answers to ACME challenges.

use envoy_types::pb::envoy::config::route::v3 as envoy;

use crate::config::Config;
use crate::state::Learned;

/// They go first in every virtual host, with no filter in their way.
pub fn routes(_config: &Config, _learned: &Learned) -> Vec<envoy::Route> {
    Vec::new()
}
