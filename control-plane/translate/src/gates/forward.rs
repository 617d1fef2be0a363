//! Forward authentication: Envoy asks a service about each request, as nginx and Traefik do.

use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::{HeaderValue, HttpUri, http_uri::HttpUpstreamType};
use envoy_types::pb::envoy::extensions::filters::http::ext_authz::v3::{
    AuthorizationRequest, AuthorizationResponse, ExtAuthz, HttpService, ext_authz::Services,
};
use envoy_types::pb::envoy::extensions::filters::http::lua::v3::Lua;
use envoy_types::pb::envoy::extensions::filters::http::upstream_codec::v3::UpstreamCodec;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter::ConfigType,
};
use envoy_types::pb::envoy::r#type::matcher::v3::ListStringMatcher;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::v3::HttpStatus;
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::gates::{ForwardAuth, Gates};

use super::{discovered, insert_filter};
use crate::proto::{duration, string_matcher, text};
use crate::{Snapshot, cluster};

pub const FILTER: &str = "redan.forward_auth";
const CLUSTER: &str = "forward_auth";
const TIMEOUT: Duration = Duration::from_secs(10);

/// The client's headers that the service gets.
const PASSED: [&str; 6] = [
    "accept",
    "authorization",
    "cookie",
    "proxy-authorization",
    "user-agent",
    "x-requested-with",
];
const DESCRIPTION: [(&str, &str); 7] = [
    ("x-forwarded-method", "%REQ(:method)%"),
    ("x-forwarded-proto", "%REQ(x-forwarded-proto)%"),
    ("x-forwarded-host", "%REQ(:authority)%"),
    ("x-forwarded-uri", "%REQ(:path)%"),
    (
        "x-forwarded-for",
        "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
    ),
    ("x-original-method", "%REQ(:method)%"),
    (
        "x-original-url",
        "%REQ(x-forwarded-proto)%://%REQ(:authority)%%REQ(:path)%",
    ),
];

/// Envoy takes only 200 for a yes, and oauth2-proxy says 202.
const ACCEPT_ANY_SUCCESS: &str = "function envoy_on_response(handle)
  local headers = handle:headers()
  if headers:get(':status'):sub(1, 1) == '2' then headers:replace(':status', '200') end
end
";

pub fn filter() -> HttpFilter {
    discovered(FILTER, vec![ExtAuthz::type_url()])
}

/// Without a profile the cluster is missing, so a route that still has the filter stays closed.
pub fn insert(gates: &Gates, snapshot: &mut Snapshot) {
    let mut service = HttpService {
        server_uri: Some(HttpUri {
            uri: CLUSTER.to_owned(),
            timeout: duration(TIMEOUT),
            http_upstream_type: Some(HttpUpstreamType::Cluster(CLUSTER.to_owned())),
        }),
        ..Default::default()
    };
    if let Some((_, profile)) = &gates.forward {
        cluster::insert_filtered(CLUSTER, &profile.server, adapter(profile), snapshot);
        describe(profile, &mut service);
    }
    let config = ExtAuthz {
        services: Some(Services::HttpService(service)),
        allowed_headers: names(PASSED),
        status_on_error: Some(HttpStatus { code: 503 }),
        validate_mutations: true,
        ..Default::default()
    };
    insert_filter(FILTER, pack_any(config), snapshot);
}

fn describe(profile: &ForwardAuth, service: &mut HttpService) {
    let header = |(name, format): (&str, &str)| HeaderValue {
        key: name.to_owned(),
        value: format.to_owned(),
        ..Default::default()
    };
    profile
        .path
        .strip_suffix('/')
        .unwrap_or_default()
        .clone_into(&mut service.path_prefix);
    service.authorization_request = Some(AuthorizationRequest {
        headers_to_add: DESCRIPTION.map(header).into(),
        ..Default::default()
    });
    service.authorization_response = Some(AuthorizationResponse {
        allowed_upstream_headers: names(profile.headers.iter().map(String::as_str)),
        // The service may renew a session.
        allowed_client_headers_on_success: names(["set-cookie"]),
        ..Default::default()
    });
}

/// The filters on the way to the service. Envoy 1.37 can itself only put a prefix before the request's path.
fn adapter(profile: &ForwardAuth) -> Vec<HttpFilter> {
    let mut script = ACCEPT_ANY_SUCCESS.to_owned();
    if !profile.path.ends_with('/') {
        let quoted =
            |text: &str| String::from_iter(text.bytes().map(|byte| format!("\\{byte:03}")));
        let (path, host) = (
            quoted(&profile.path),
            quoted(&profile.server.endpoints[0].authority()),
        );
        script += &format!(
            "function envoy_on_request(handle)
  local headers = handle:headers()
  headers:replace(':method', 'GET')
  headers:replace(':authority', '{host}')
  headers:replace(':path', '{path}')
end
"
        );
    }
    let lua = Lua {
        default_source_code: text(&script),
        ..Default::default()
    };
    let filters = [
        ("redan.forward_auth_adapter", pack_any(lua)),
        ("codec", pack_any(UpstreamCodec {})),
    ];
    Vec::from(filters.map(|(name, config)| HttpFilter {
        name: name.to_owned(),
        config_type: Some(ConfigType::TypedConfig(config)),
        ..Default::default()
    }))
}

fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<ListStringMatcher> {
    let exact = |name: &str| string_matcher(MatchPattern::Exact(name.to_owned()));
    let patterns = Vec::from_iter(names.into_iter().map(exact));
    (!patterns.is_empty()).then_some(ListStringMatcher { patterns })
}
