//! What a route does with a request.

mod headers;
mod proxy;
mod rewrite;

use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, DirectResponseAction, RouteMatch};
use redan_config::action::Handler;
use redan_config::{Config, Route};

use crate::proto::text;
use crate::refusal::refusal;
use crate::{filter, guard, matching, pacer, site};

pub use proxy::bare_action;

/// Empty unless an upstream was asked.
pub const SERVER: &str = "%UPSTREAM_HOST_NAME%";

/// The requests of a route that get an action of their own.
#[derive(Clone, Copy)]
enum Requests {
    Grpc,
    Idempotent,
    All,
}

impl Requests {
    fn narrow(self, mut matcher: RouteMatch) -> RouteMatch {
        match self {
            Self::Grpc => matcher.grpc = Some(Default::default()),
            Self::Idempotent => matcher.headers.push(matching::idempotent()),
            Self::All => {}
        }
        matcher
    }
}

/// The route's matchers, each with its action, the edits of `template`, and no filter settings. All but the
/// last few may also match on the method.
pub fn entries(config: &Config, route: &Route, mut template: envoy::Route) -> Vec<envoy::Route> {
    let actions = match &route.action.handler {
        Handler::Proxy(proxy) => proxy::actions(config, route, proxy),
        Handler::Redirect(redirect) => {
            vec![(Requests::All, Action::Redirect(rewrite::redirect(redirect)))]
        }
        Handler::Fixed { status, body } => {
            let response = DirectResponseAction {
                status: (*status).into(),
                body: text(body).filter(|_| !body.is_empty()),
                ..Default::default()
            };
            vec![(Requests::All, Action::DirectResponse(response))]
        }
        // Envoy gives a filter's reply the header changes of the route and its table only if the route
        // leads to a cluster.
        Handler::Static | Handler::Elsewhere => vec![(Requests::All, pacer::action(route))],
    };
    template.metadata = site::metadata(route);
    let mut entries = Vec::from_iter(climbing(route));
    for (requests, action) in actions {
        let entry = |matcher| envoy::Route {
            r#match: Some(requests.narrow(matcher)),
            action: Some(action.clone()),
            ..template.clone()
        };
        entries.extend(matching::matchers(&route.path).into_iter().map(entry));
    }
    entries
}

/// The entries for a large hit, which brings its own headers.
pub fn paced_entries(route: &Route) -> Vec<envoy::Route> {
    let paths = route.cache_profile.iter();
    let entry = |matcher| envoy::Route {
        name: route.name.clone(),
        r#match: Some(pacer::marked(matcher)),
        action: Some(pacer::action(route)),
        ..Default::default()
    };
    Vec::from_iter((paths.flat_map(|_| matching::matchers(&route.path))).map(entry))
}

/// A route with nothing but its name and the header edits that the file gives it.
pub fn edits(route: &Route) -> envoy::Route {
    let mut entry = envoy::Route {
        name: route.name.clone(),
        ..Default::default()
    };
    headers::apply(&route.action, &mut entry);
    entry
}

/// With `/{*rest}` alone, a host has no guard against `..%2F`, which could leave the new prefix.
fn climbing(route: &Route) -> Option<envoy::Route> {
    route.action.proxy()?.rewrite.as_ref()?;
    let guard = refusal(guard::climbing(&route.path)?, 400, "ambiguous path");
    Some(envoy::Route {
        name: route.name.clone(),
        typed_per_filter_config: Default::default(),
        ..guard
    })
}

/// The Wasm filters that the route has no use for.
pub fn unused_filters(route: &Route) -> impl Iterator<Item = &'static str> {
    let unused = [
        route.waf.is_none().then_some(filter::WAF),
        route.cache_profile.is_none().then_some(filter::CACHE),
        (!route.action.is_static()).then_some(filter::SITE),
    ];
    unused.into_iter().flatten()
}
