//! Whether a response that says nothing about caching may have been made for one user.

use crate::fields::{self, Fields};
use crate::{KeyRules, Request, pattern};

/// Parts of the names under which clients and gateways pass on who is asking. A false alarm costs
/// only a miss.
const CREDENTIALS: [&str; 18] = [
    "account",
    "assertion",
    "auth",
    "cert",
    "cookie",
    "credential",
    "email",
    "identity",
    "jwt",
    "key",
    "oidc",
    "pass",
    "principal",
    "secret",
    "session",
    "signature",
    "token",
    "user",
];

/// Names that hold one of those parts, and that browsers send for everyone.
const ANONYMOUS: [&[u8]; 3] = [b":authority", b"sec-fetch-user", b"user-agent"];

/// The beginnings of the types that a page embeds. Any other may be a report or an API's answer.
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

/// What is in the key tells users apart already.
pub(crate) fn may_be_personal(request: &Request<'_>, key: &KeyRules, response: Fields<'_>) -> bool {
    let unkeyed = |cookie| !pattern::matches(&key.cookies, pattern::before(b"=", cookie));
    let identifies = |name: &[u8]| {
        is_credential(name)
            && !pattern::matches(&key.headers, name)
            && (name != b"cookie" || request.cookies().any(unkeyed))
    };
    !is_asset(response) && request.headers.0.iter().any(|(name, _)| identifies(name))
}

pub(crate) fn is_credential(name: &[u8]) -> bool {
    let holds = |part: &&str| name.windows(part.len()).any(|w| w == part.as_bytes());
    !ANONYMOUS.contains(&name) && CREDENTIALS.iter().any(holds)
}

fn is_asset(response: Fields<'_>) -> bool {
    let listed = |kind| ASSETS.iter().any(|asset| fields::starts_with(kind, asset));
    let mut kinds = response.list("content-type").peekable();
    kinds.peek().is_some() && kinds.all(listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn personal(request: &str, response: &str) -> bool {
        let (request, response) = (fields::parse(request), fields::parse(response));
        may_be_personal(
            &Request::for_test(&request),
            &KeyRules::default(),
            Fields(&response),
        )
    }

    #[test]
    fn with_a_cookie_only_assets_are_impersonal() {
        for (kind, expected) in [
            ("text/html", true),
            ("text/csv", true),
            ("text/x-component", true),
            ("application/pdf", true),
            ("application/xml", true),
            ("application/vnd.api+json", true),
            ("application/octet-stream", true),
            ("image/png,text/html", true),
            ("Text/CSS; charset=utf-8", false),
            ("text/javascript", false),
            ("font/woff2", false),
            ("image/svg+xml", false),
            ("audio/ogg", false),
            ("video/mp4", false),
            ("application/wasm", false),
        ] {
            let response = format!("content-type: {kind}");
            assert_eq!(personal("cookie: a=1", &response), expected, "{kind}");
        }
        assert!(personal("cookie: a=1", "location: /users/ann"));
    }

    #[test]
    fn a_credential_counts_as_a_cookie_and_a_browsers_own_headers_do_not() {
        let json = "content-type: application/json";
        for name in [
            "x-api-key",
            "apikey",
            "private-token",
            "x_auth",
            "remote-user",
        ] {
            assert!(personal(&format!("{name}: 1"), json), "{name}");
        }
        let browser = ":authority: a\nuser-agent: b\nsec-fetch-user: ?1\naccept: */*\nreferer: /";
        assert!(!personal(browser, json));
    }
}
