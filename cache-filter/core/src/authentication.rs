//! The traces that Envoy's own authentication leaves, once it has taken the credentials off.

use crate::fields::Fields;
use crate::personal::FORWARDED_CERTIFICATE;
use crate::request::CERTIFICATE;

/// Names in a request's dynamic metadata. The last is how Istio marks a request for a `CUSTOM`
/// policy's service, which may add the user's name and no metadata.
const TRACES: [&str; 4] = [
    "envoy.filters.http.basic_auth",
    "envoy.filters.http.ext_authz",
    "envoy.filters.http.jwt_authn",
    "istio_ext_authz_shadow_effective_policy_id",
];

/// Whether serialized dynamic metadata shows that a filter has authenticated the request. A value
/// that merely holds such a name costs its own request a miss.
pub fn shows_authentication(metadata: &[u8]) -> bool {
    (TRACES.iter()).any(|trace| memchr::memmem::find(metadata, trace.as_bytes()).is_some())
}

/// Whether a client certificate, if there is one, is in a header. The cache then goes by that.
pub fn forwards_certificate(request: Fields<'_>) -> bool {
    request.has(CERTIFICATE) || request.has(FORWARDED_CERTIFICATE)
}
