//! Which of a request's headers may tell the origin who is asking.

use crate::fields::{self, Field, Fields};
use crate::variant::is_override;
use crate::{KeyRules, Request, pattern};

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
const ANONYMOUS: [&[u8]; 3] = [b":authority", b"sec-fetch-user", b"user-agent"];

/// What follows `x-` in the headers that proxies, tracers and browsers add to anyone's request.
/// Any other extension header is the application's own, and may name a user.
const PLUMBING: [&str; 18] = [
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

/// The beginnings of the types that a page embeds. Any other may be a page or an API's answer, of
/// which a stranger's version would be no use to a user.
const ASSETS: [&str; 13] = [
    "application/ecmascript",
    "application/font-",
    "application/javascript",
    "application/vnd.ms-fontobject",
    "application/wasm",
    "application/x-font-",
    "application/x-javascript",
    "audio/",
    "font/",
    "image/",
    "text/css",
    "text/javascript",
    "video/",
];

/// A mesh sets it on each request between workloads. It is always part of the key.
pub(crate) const FORWARDED_CERTIFICATE: &str = "x-forwarded-client-cert";
/// A gateway adds it for its rate limits, and takes it off before the upstream.
const RATE_KEY: &str = "x-redan-rate-key";

/// Whether the origin may have answered differently to the same request by a stranger. What is in
/// the key tells users apart already. An asset can be fetched anonymously, so there a doubt is cheap.
pub(crate) fn may_identify(request: &Request<'_>, key: &KeyRules, response: Fields<'_>) -> bool {
    let counts = if is_asset(response) {
        is_unfamiliar
    } else {
        identifies
    };
    let unkeyed = |cookie| !is_keyed(key, cookie);
    (request.headers.0.iter())
        .any(|(name, _)| counts(key, name) && (name != b"cookie" || request.cookies().any(unkeyed)))
        || request.is_authorized()
}

pub(crate) fn is_asset(response: Fields<'_>) -> bool {
    let listed = |kind| ASSETS.iter().any(|asset| fields::starts_with(kind, asset));
    let mut kinds = response.list("content-type").peekable();
    kinds.peek().is_some() && kinds.all(listed)
}

/// The request's headers as a stranger with the same key would send them.
pub(crate) struct Anonymous<'a> {
    headers: Vec<Field<'a>>,
    cookies: Vec<u8>,
}

impl<'a> Anonymous<'a> {
    pub fn new(request: &Request<'a>, key: &KeyRules) -> Self {
        let is_kept = |(name, _): &Field<'_>| name != b"cookie" && !is_unfamiliar(key, name);
        let all_keyed = !identifies(key, b"cookie");
        let cookies = request.cookies().filter(|c| all_keyed || is_keyed(key, c));
        Self {
            headers: request.headers.0.iter().copied().filter(is_kept).collect(),
            cookies: Vec::from_iter(cookies).join(&b"; "[..]),
        }
    }

    /// Runs `action` on the request, with these headers in the place of its own.
    pub fn with<T>(&self, request: &Request<'_>, action: impl FnOnce(&Request<'_>) -> T) -> T {
        let cookie = (!self.cookies.is_empty()).then_some((&b"cookie"[..], &self.cookies[..]));
        let headers: Vec<_> = self.headers.iter().copied().chain(cookie).collect();
        action(&Request {
            headers: Fields(&headers),
            authenticated: &|| false,
            ..*request
        })
    }
}

fn is_keyed(key: &KeyRules, cookie: &[u8]) -> bool {
    pattern::matches(&key.cookies, pattern::before(b"=", cookie))
}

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

fn identifies(key: &KeyRules, name: &[u8]) -> bool {
    let is_applications = || match name {
        [b'x', b'-' | b'_', rest @ ..] => {
            !is_override(name) && !PLUMBING.iter().any(|p| rest.starts_with(p.as_bytes()))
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
    !ANONYMOUS.contains(&name) && CREDENTIALS.iter().any(holds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_and_an_applications_own_headers_may_identify() {
        let identifying = |lines: &str| {
            let headers = fields::parse(lines);
            may_identify(
                &Request::for_test(&headers),
                &KeyRules::default(),
                Fields(&[]),
            )
        };
        for name in [
            "cookie",
            "x-api-key",
            "apikey",
            "private-token",
            "x_auth",
            "remote-user",
            "x-sub",
            "x-org",
            "tenant",
            "x-forwarded-user",
        ] {
            assert!(identifying(&format!("{name}: a=1")), "{name}");
        }
        let browser = ":authority: a\nuser-agent: b\nsec-fetch-user: ?1\naccept: */*\nreferer: /";
        let proxies =
            "x-forwarded-for: ::1\nx-forwarded-proto: http\nx-request-id: 1\nx-b3-spanid: 1";
        assert!(!identifying(browser) && !identifying(proxies));
    }

    #[test]
    fn an_anonymous_request_keeps_only_what_is_in_the_key() {
        let key = KeyRules {
            cookies: vec!["lang".into()],
            headers: vec!["x-tenant".into()],
            ..KeyRules::default()
        };
        let headers = fields::parse("cookie: sid=1; lang=de\nx-tenant: a\nx-sub: ann\naccept: */*");
        let request = Request::for_test(&headers);
        Anonymous::new(&request, &key).with(&request, |anonymous| {
            let expected = fields::parse("x-tenant: a\naccept: */*\ncookie: lang=de");
            assert_eq!(anonymous.headers.0, expected);
            assert!(!may_identify(anonymous, &key, Fields(&[])));
        });
    }
}
