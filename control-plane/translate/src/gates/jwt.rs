//! Verifies tokens. A route whose profile the filter lacks is refused, so one whose keys are still
//! to be discovered stays closed.

use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::{HttpUri, http_uri::HttpUpstreamType};
use envoy_types::pb::envoy::extensions::filters::http::jwt_authn::v3::{
    JwksAsyncFetch, JwtAuthentication, JwtCacheConfig, JwtHeader, JwtProvider, JwtRequirement,
    JwtRequirementAndList, JwtRequirementOrList, PerRouteConfig, RemoteJwks,
    jwt_provider::JwksSourceSpecifier, jwt_requirement::RequiresType,
    per_route_config::RequirementSpecifier,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::google::protobuf::Any;
use prost::{Message, Name};
use redan_config::gates::{Auth, Endpoint, Gates, Keys, TokenSource};

use super::{Setting, discovered, insert_filter, setting};
use crate::proto::{duration, text};
use crate::runtime::{Issuer, Providers};
use crate::{Snapshot, cluster};

const FILTER: &str = "redan.jwt";

/// Where the filter leaves a token's payload, under the profile's name.
pub const METADATA: &str = "envoy.filters.http.jwt_authn";
/// The cookie in which a login leaves its token.
pub const ID_TOKEN: &str = "redan_id_token";

/// For each profile and worker. These skip the signature check, but not that of their expiry.
const REMEMBERED_TOKENS: u32 = 1000;

pub fn filter() -> HttpFilter {
    discovered(FILTER, vec![JwtAuthentication::type_url()])
}

pub fn of_route(profile: &str) -> Setting {
    let requirement_specifier = Some(RequirementSpecifier::RequirementName(profile.to_owned()));
    setting(
        FILTER,
        PerRouteConfig {
            requirement_specifier,
        },
    )
}

pub fn insert(gates: &Gates, providers: &Providers, snapshot: &mut Snapshot) {
    // Concatenated messages merge, and maps of one entry always encode alike.
    let mut value = Vec::new();
    for (name, auth) in &gates.auth {
        let Some(keys) = keys(name, auth, providers, snapshot) else {
            continue;
        };
        let sent = provider(name, auth, keys);
        let mut requirement = by_provider(name);
        if auth.login.is_some() {
            let session = format!("{name} session");
            requirement = token_or_session(name, &session);
            let one_provider = JwtAuthentication {
                providers: [(session, from_session(&sent))].into(),
                ..Default::default()
            };
            value.extend(one_provider.encode_to_vec());
        }
        let one_profile = JwtAuthentication {
            providers: [(name.clone(), sent)].into(),
            requirement_map: [(name.clone(), requirement)].into(),
            ..Default::default()
        };
        value.extend(one_profile.encode_to_vec());
    }
    let type_url = JwtAuthentication::type_url();
    insert_filter(FILTER, Any { type_url, value }, snapshot);
}

fn requiring(what: RequiresType) -> JwtRequirement {
    JwtRequirement {
        requires_type: Some(what),
    }
}

fn by_provider(name: &str) -> JwtRequirement {
    requiring(RequiresType::ProviderName(name.to_owned()))
}

/// Beside a token of the client's own, the login filter leaves the session's cookie encrypted, so a
/// valid token must do by itself. A session never excuses a bad token, which the upstream would get.
fn token_or_session(token: &str, session: &str) -> JwtRequirement {
    let any = |requirements| {
        requiring(RequiresType::RequiresAny(JwtRequirementOrList {
            requirements,
        }))
    };
    let missing = requiring(RequiresType::AllowMissing(Default::default()));
    let requirements = vec![by_provider(session), any(vec![by_provider(token), missing])];
    let both = RequiresType::RequiresAll(JwtRequirementAndList { requirements });
    any(vec![by_provider(token), requiring(both)])
}

fn from_session(sent: &JwtProvider) -> JwtProvider {
    JwtProvider {
        from_cookies: vec![ID_TOKEN.to_owned()],
        from_headers: Vec::new(),
        from_params: Vec::new(),
        ..sent.clone()
    }
}

fn keys(
    name: &str,
    auth: &Auth,
    providers: &Providers,
    snapshot: &mut Snapshot,
) -> Option<JwksSourceSpecifier> {
    let discovered;
    let endpoint = match &auth.keys {
        Keys::Local(set) => return text(set).map(JwksSourceSpecifier::LocalJwks),
        Keys::Remote(endpoint) => endpoint.as_ref(),
        Keys::Discovered => {
            discovered = Endpoint::new(
                &providers.get(&Issuer::of(auth))?.jwks_uri,
                auth.roots.as_deref(),
            )
            .ok()?;
            &discovered
        }
    };
    Some(JwksSourceSpecifier::RemoteJwks(RemoteJwks {
        http_uri: Some(call(&format!("jwks_{name}"), endpoint, snapshot)),
        cache_duration: duration(Duration::from_secs(auth.refresh_secs.into())),
        // A provider that is down must not keep the listeners closed.
        async_fetch: Some(JwksAsyncFetch {
            fast_listener: true,
            failed_refetch_duration: duration(Duration::from_secs(
                auth.refresh_secs.min(10).into(),
            )),
        }),
        ..Default::default()
    }))
}

/// Adds a cluster for the endpoint, and says how to call it.
pub fn call(cluster: &str, endpoint: &Endpoint, snapshot: &mut Snapshot) -> HttpUri {
    cluster::insert_one(cluster, &endpoint.server, snapshot);
    HttpUri {
        uri: endpoint.url.clone(),
        timeout: duration(Duration::from_secs(10)),
        http_upstream_type: Some(HttpUpstreamType::Cluster(cluster.to_owned())),
    }
}

fn provider(name: &str, auth: &Auth, keys: JwksSourceSpecifier) -> JwtProvider {
    let mut provider = JwtProvider {
        issuer: auth.issuer.clone(),
        audiences: auth.audiences.clone(),
        jwks_source_specifier: Some(keys),
        require_expiration: auth.require_expiry,
        clock_skew_seconds: auth.clock_skew_secs,
        forward: auth.forward_token,
        payload_in_metadata: name.to_owned(),
        // Envoy would remember a token even after a fetch has withdrawn its key.
        jwt_cache_config: matches!(auth.keys, Keys::Local(_)).then(|| JwtCacheConfig {
            jwt_cache_size: REMEMBERED_TOKENS,
            ..Default::default()
        }),
        ..Default::default()
    };
    for source in &auth.sources {
        match source {
            TokenSource::Cookie(name) => provider.from_cookies.push(name.clone()),
            TokenSource::Query(name) => provider.from_params.push(name.clone()),
            TokenSource::Header(name) => {
                let prefixes: &[&str] = match name.as_str() {
                    "authorization" => &["Bearer ", "bearer ", "BEARER "],
                    _ => &[""],
                };
                provider
                    .from_headers
                    .extend(prefixes.iter().map(|prefix| JwtHeader {
                        name: name.clone(),
                        value_prefix: prefix.to_string(),
                    }));
            }
        }
    }
    provider
}
