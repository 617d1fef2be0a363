//! Limits on connections.

use envoy_types::pb::envoy::config::listener::v3::Filter;

use crate::config::Config;
use crate::xds::Snapshot;

/// What goes before the connection manager.
pub fn network_filters(_config: &Config) -> Vec<Filter> {
    Vec::new()
}

pub fn insert(_config: &Config, _snapshot: &mut Snapshot) {}
