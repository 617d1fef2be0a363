//! Requests that may be replays (RFC 8470), and others that their handshake does not vouch for.
//!
//! Before it routes a request that came ahead of the end of a QUIC handshake, Envoy adds
//! `Early-Data: 1`. It does no more than that. A proxy in front marks its own in the same way.

use envoy_types::pb::envoy::config::core::v3::TypedExtensionConfig;
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_match::TlsContextMatchOptions;
use envoy_types::pb::envoy::config::route::v3::{self as envoy, HeaderMatcher, RouteMatch};
use redan_config::Config;
use redan_config::tls::ClientAuth;

use crate::proto::{flag, write_header};
use crate::refusal::refusal;
use crate::{forwarding, matching};

const HEADER: &str = "early-data";

/// They go before the routes of every virtual host.
pub fn refusals(config: &Config) -> Vec<envoy::Route> {
    let clients = config.tls.as_ref().and_then(|tls| tls.clients.as_ref());
    let required = clients.filter(|clients| clients.auth == ClientAuth::Required);
    required
        .map(|_| anonymous())
        .into_iter()
        .chain([too_early()])
        .collect()
}

fn too_early() -> envoy::Route {
    let mut matcher = matching::unless_header(":method", "GET|HEAD|OPTIONS|TRACE");
    // Any value counts as 1 (section 5.1). It goes first, to spare other requests the expression.
    let marked = HeaderMatcher {
        name: HEADER.to_owned(),
        header_match_specifier: Some(HeaderMatchSpecifier::PresentMatch(true)),
        ..Default::default()
    };
    matcher.headers.insert(0, marked);
    refusal(matcher, 425, "too early")
}

/// Connections from before certificates were required live on while their listener drains.
fn anonymous() -> envoy::Route {
    let matcher = RouteMatch {
        tls_context: Some(TlsContextMatchOptions {
            presented: flag(false),
            validated: None,
        }),
        ..matching::everything()
    };
    refusal(matcher, 403, "client certificate required")
}

/// Envoy leaves a client's own value in place, and an application may look for `1` alone.
pub fn normalization() -> TypedExtensionConfig {
    let overwrite = write_header(HEADER, "1", HeaderAppendAction::OverwriteIfExists);
    forwarding::before_filters("early_data", vec![overwrite])
}
