//! Whether a request may tell the origin who is asking, and the same request without that.

use redan_http::fields::{self, Field, Fields};

use crate::config::KeyRules;
use crate::header_names::{identifies, is_unfamiliar};
use crate::pattern;
use crate::request::Request;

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
pub(crate) struct AnonymousHeaders<'a> {
    headers: Vec<Field<'a>>,
    cookies: Vec<u8>,
}

impl<'a> AnonymousHeaders<'a> {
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
        AnonymousHeaders::new(&request, &key).with(&request, |anonymous| {
            let expected = fields::parse("x-tenant: a\naccept: */*\ncookie: lang=de");
            assert_eq!(anonymous.headers.0, expected);
            assert!(!may_identify(anonymous, &key, Fields(&[])));
        });
    }
}
