//! Answers to ACME challenges.

use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, DirectResponseAction, RouteMatch};
use redan_config::Config;

use crate::RuntimeState;
use crate::proto::text;

/// They go first in every virtual host, with no filter in their way. Each matches its own token
/// alone, so the rest of that folder stays the upstream's.
pub fn routes(config: &Config, runtime: &RuntimeState) -> Vec<envoy::Route> {
    let route = |(token, answer): (&String, &String)| envoy::Route {
        name: "acme challenge".to_owned(),
        r#match: Some(RouteMatch {
            path_specifier: Some(PathSpecifier::Path(format!(
                "/.well-known/acme-challenge/{token}"
            ))),
            ..Default::default()
        }),
        action: Some(Action::DirectResponse(DirectResponseAction {
            status: 200,
            body: text(answer),
            ..Default::default()
        })),
        ..Default::default()
    };
    let open = runtime.challenges.iter().filter(|_| config.acme.is_some());
    open.map(route).collect()
}
