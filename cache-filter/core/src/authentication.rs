//! The traces that Envoy's own authentication leaves, once it has taken the credentials off.

use redan_http::Fields;

use crate::config::KeyRules;
use crate::header_names::{CERTIFICATE, FORWARDED_CERTIFICATE, is_unfamiliar, starts_with_any};

/// Names in a request's dynamic metadata. The last is how Istio marks a request for a `CUSTOM`
/// policy's service, which may add the user's name and no metadata.
const TRACES: [&str; 4] = [
    "envoy.filters.http.basic_auth",
    "envoy.filters.http.ext_authz",
    "envoy.filters.http.jwt_authn",
    "istio_ext_authz_shadow_effective_policy_id",
];

/// How Envoy Gateway begins the names of routes, and Istio those of clusters.
const ROUTES: [&str; 2] = ["httproute/", "grpcroute/"];
const CLUSTERS: [&str; 3] = ["outbound|", "inbound|", "inbound-vip|"];

/// The beginnings of the cookies in which Envoy's OAuth2 filter keeps a session.
const SESSIONS: [&str; 4] = ["AccessToken", "BearerToken", "IdToken", "OauthHMAC"];

/// Whether serialized dynamic metadata shows that a filter has authenticated the request. A value
/// that merely holds such a name costs its own request a miss.
pub fn shows_authentication(metadata: &[u8]) -> bool {
    (TRACES.iter()).any(|trace| memchr::memmem::find(metadata, trace.as_bytes()).is_some())
}

/// Whether a client certificate, if there is one, is in a header. The cache then goes by that.
pub fn forwards_certificate(request: Fields<'_>) -> bool {
    request.has(CERTIFICATE) || request.has(FORWARDED_CERTIFICATE)
}

/// Whether this route and cluster are a mesh's, and a filter there may have named a user.
///
/// Envoy's API key filter, and external authorization without metadata, take the credentials off and
/// pass the user's name on in a header of the operator's choice. In their own Envoy, operators mark
/// such requests. In a mesh they do not write the filters, so any unfamiliar header may be that one.
pub fn may_be_authenticated_in_mesh(
    (route, cluster): (&[u8], &[u8]),
    request: Fields<'_>,
    key: &KeyRules,
) -> bool {
    let may_name_user = |&(name, value): &(&[u8], &[u8])| match name {
        b"cookie" => (value.split(|&byte| byte == b';'))
            .any(|cookie| starts_with_any(cookie.trim_ascii(), &SESSIONS)),
        _ => is_unfamiliar(key, name),
    };
    (starts_with_any(route, &ROUTES) || starts_with_any(cluster, &CLUSTERS))
        && request.0.iter().any(may_name_user)
}

#[cfg(test)]
mod tests {
    use super::*;
    use redan_http::fields;

    #[test]
    fn in_a_mesh_any_unfamiliar_header_may_name_a_user() {
        let key = KeyRules {
            headers: vec!["region".into(), "x-tenant".into()],
            ..KeyRules::default()
        };
        let (gateway, istio) = (("httproute/a/b/rule/0", ""), ("", "outbound|80||a"));
        let visitor = ":path: /\naccept-language: de\nuser-agent: a\nsec-fetch-user: ?1\nte: trailers\n\
            cookie: _ga=1\ncf-ray: 1\nx-forwarded-proto: http\nx-envoy-attempt-count: 1";
        for ((route, cluster), lines, expected) in [
            (gateway, visitor, false),
            (gateway, "region: eu\nx-tenant: a", false),
            (istio, "x-forwarded-client-cert: By=a", false),
            (gateway, "x-sub: ann", true),
            (istio, "caller: ann", true),
            (istio, "team: a", true),
            (gateway, "cf-access-authenticated-user-email: ann", true),
            (gateway, "cookie: _ga=1; IdToken-5f=a", true),
            (("assets", "app"), "x-sub: ann", false),
        ] {
            let (place, headers) = ((route.as_bytes(), cluster.as_bytes()), fields::parse(lines));
            let found = may_be_authenticated_in_mesh(place, Fields(&headers), &key);
            assert_eq!(found, expected, "{lines}");
        }
    }
}
