//! Where a tree ends.

use envoy_types::pb::envoy::config::route::v3::Route;
use envoy_types::pb::xds::core::v3::TypedExtensionConfig;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::OnMatch;

use crate::{encoding, predicate};

/// Up to so many routes, a list is as quick as a tree.
pub const MAX_LISTED_ROUTES: usize = 32;
/// For hosts and for paths each. A level is four messages deep, and protobuf allows a hundred.
pub const MAX_DEPTH: usize = 8;

/// Envoy tries them in order. If none matches, it does not go back up the tree.
pub fn listed(routes: impl IntoIterator<Item = Route>) -> OnMatch {
    predicate::action(TypedExtensionConfig {
        name: "routes".to_owned(),
        typed_config: Some(encoding::route_list(routes)),
    })
}
