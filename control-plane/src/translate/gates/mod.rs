//! Who may use a route, and how often.

use envoy_types::pb::envoy::config::route::v3 as envoy;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;

use crate::config::{Config, Route};
use crate::state::Learned;
use crate::xds::Snapshot;

/// The start of the chain. It must not depend on routes or profiles.
pub fn http_filters(_config: &Config) -> Vec<HttpFilter> {
    Vec::new()
}

/// The filters' resources, and the clusters that they call.
pub fn insert(_config: &Config, _learned: &Learned, _snapshot: &mut Snapshot) {}

/// Gets the main table when it is otherwise complete.
pub fn apply_to_table(_config: &Config, _table: &mut envoy::RouteConfiguration) {}

/// Gets the entries that a route became, and may add to them.
pub fn apply(
    _config: &Config,
    _learned: &Learned,
    _route: &Route,
    _entries: &mut Vec<envoy::Route>,
) {
}

/// Switches off what holds for the whole table.
pub fn exempt(_config: &Config, _entry: &mut envoy::Route) {}
