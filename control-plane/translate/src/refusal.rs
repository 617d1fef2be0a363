//! Routes on which Envoy itself turns a request away.

use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, DirectResponseAction, RouteMatch};

use crate::filter::{self, disabled};
use crate::proto::text;

/// `reason` is the route's name and the reply's body.
pub fn refusal(matcher: RouteMatch, status: u32, reason: &str) -> envoy::Route {
    envoy::Route {
        name: reason.to_owned(),
        r#match: Some(matcher),
        typed_per_filter_config: disabled([filter::WAF, filter::CACHE, filter::SITE]),
        action: Some(Action::DirectResponse(DirectResponseAction {
            status,
            body: text(&format!("{reason}\n")),
            ..Default::default()
        })),
        ..Default::default()
    }
}
