//! What a request header's name says: that it may name a user, or may override the URL.

use crate::config::KeyRules;
use crate::pattern::{self, is_alike};

/// Parts of the names under which clients and gateways pass on who is asking. A false alarm costs
/// only a miss.
const CREDENTIALS: [&str; 34] = [
    "account",
    "assertion",
    "auth",
    "bearer",
    "cert",
    "client-id",
    "cookie",
    "credential",
    "customer",
    "email",
    "group",
    "identity",
    "jwt",
    "key",
    "login",
    "member",
    "oidc",
    "org",
    "otp",
    "pass",
    "principal",
    "remote-",
    "role",
    "secret",
    "session",
    "sid",
    "signature",
    "ssl-client",
    "sub",
    "tenant",
    "ticket",
    "token",
    "uid",
    "user",
];

/// Names that hold one of those parts, and that browsers send for everyone.
const NOT_CREDENTIALS: [&[u8]; 3] = [b":authority", b"sec-fetch-user", b"user-agent"];

/// What follows `x-` in the headers that proxies, tracers and browsers add to anyone's request.
/// Any other extension header is the application's own, and may name a user.
const PROXY_HEADERS: [&str; 19] = [
    "redan-anomaly",
    "amz-cf-id",
    "amzn-trace-id",
    "azure-",
    "b3-",
    "cloud-trace-context",
    "correlation-id",
    "datadog-",
    "envoy-",
    "forwarded-for",
    "original-forwarded-for",
    "ot-span-context",
    "real-ip",
    "redan-",
    "request-id",
    "request-start",
    "requested-with",
    "timer",
    "varnish",
];

/// The beginnings of what browsers, CDNs and tracers send for everyone. `x-` is narrowed by
/// [`identifies`].
const FAMILIAR: [&str; 44] = [
    ":",
    "accept",
    "akamai-",
    "alt-used",
    "available-dictionary",
    "b3",
    "baggage",
    "cache-control",
    "cdn-loop",
    "cf-",
    "cloudfront-",
    "connection",
    "content-",
    "device-memory",
    "dnt",
    "downlink",
    "dpr",
    "early-data",
    "fastly-",
    "forwarded",
    "from",
    "if-",
    "keep-alive",
    "newrelic",
    "origin",
    "pragma",
    "priority",
    "purpose",
    "range",
    "referer",
    "save-data",
    "sec-",
    "sentry-trace",
    "service-worker",
    "surrogate-capability",
    "traceparent",
    "tracestate",
    "true-client-ip",
    "uber-trace-id",
    "upgrade-insecure-requests",
    "user-agent",
    "via",
    "viewport-width",
    "x-",
];
/// Too short to count as beginnings.
const FAMILIAR_WHOLE: [&str; 4] = ["ect", "rtt", "te", FORWARDED_CERTIFICATE];

/// Headers with which frameworks override the host, scheme, path or method, or switch to ESI.
/// Origins rarely list them in `Vary`, which would let one client's forged header shape what all
/// others get.
const OVERRIDES: [&str; 10] = [
    "surrogate-capability",
    "x-host",
    "x-http-host-override",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-host",
    "x-original-uri",
    "x-original-url",
    "x-rewrite-url",
];

/// Set by a listener that has verified a client certificate.
pub(crate) const CERTIFICATE: &str = "x-client-cert-fingerprint";
/// A mesh sets it on each request between workloads. It is always part of the key.
pub(crate) const FORWARDED_CERTIFICATE: &str = "x-forwarded-client-cert";
/// A gateway adds it for its rate limits, and takes it off before the upstream.
const RATE_KEY: &str = "x-redan-rate-key";

/// Stricter than [`identifies`]: any header counts that is not known to be harmless.
pub(crate) fn is_unfamiliar(key: &KeyRules, name: &[u8]) -> bool {
    match name {
        _ if FAMILIAR_WHOLE.iter().any(|whole| whole.as_bytes() == name) => false,
        _ if starts_with_any(name, &FAMILIAR) => identifies(key, name),
        _ => !pattern::matches(&key.headers, name),
    }
}

pub(crate) fn starts_with_any(text: &[u8], starts: &[&str]) -> bool {
    (starts.iter()).any(|start| text.starts_with(start.as_bytes()))
}

/// Whether a header that is not in the key may name a user.
pub(crate) fn identifies(key: &KeyRules, name: &[u8]) -> bool {
    let is_applications = || match name {
        [b'x', b'-' | b'_', rest @ ..] => {
            !is_override(name) && !PROXY_HEADERS.iter().any(|p| rest.starts_with(p.as_bytes()))
        }
        _ => false,
    };
    (is_credential(name) || is_applications())
        && name != FORWARDED_CERTIFICATE.as_bytes()
        && name != RATE_KEY.as_bytes()
        && !pattern::matches(&key.headers, name)
}

pub(crate) fn is_credential(name: &[u8]) -> bool {
    let holds = |part: &&str| name.windows(part.len()).any(|w| w == part.as_bytes());
    !NOT_CREDENTIALS.contains(&name) && CREDENTIALS.iter().any(holds)
}

pub(crate) fn is_override(name: &[u8]) -> bool {
    match name.split_at_checked("x-forwarded-".len()) {
        Some((prefix, rest)) if is_alike(prefix, b"x-forwarded-") => rest != b"for",
        _ => (OVERRIDES.iter()).any(|wanted| is_alike(name, wanted.as_bytes())),
    }
}
