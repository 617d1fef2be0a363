//! What tells one URL's stored responses apart (RFC 9111, 4.1).

use std::collections::BTreeSet;

use redan_http::coding;
use redan_http::fields::{self, Field, Fields};
use serde::{Deserialize, Serialize};

use crate::config::KeyRules;
use crate::header_names::{is_credential, is_override};
use crate::pattern::{self, is_alike};
use crate::request::{Request, is_among};
use crate::status::NotStored;

const MAX_NAMES: usize = 16;

/// The request headers on which a response depends: sorted, in lower case, joined by commas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Vary(Vec<u8>);

impl Vary {
    pub fn of(response: Fields<'_>) -> Result<Self, NotStored> {
        let mut names: Vec<_> = response
            .list("vary")
            .map(<[u8]>::to_ascii_lowercase)
            .collect();
        // Whether or not the origin says so, not every client can read an encoded body.
        if response.has("content-encoding") {
            names.push(b"accept-encoding".to_vec());
        }
        // Envoy's CORS filter, like many origins, answers by `Origin` and does not say so.
        if response.first("access-control-allow-origin") != Some(b"*") {
            names.push(b"origin".to_vec());
        }
        names.sort_unstable();
        names.dedup();
        // A name that no request can have would match them all.
        let is_name = |name: &Vec<u8>| {
            let allowed = |b: &u8| b.is_ascii_alphanumeric() || b"-_.".contains(b);
            name.iter().all(allowed)
        };
        if response.list("vary").count() > MAX_NAMES || !names.iter().all(is_name) {
            return Err(NotStored::Vary);
        }
        Ok(Self(names.join(&b',')))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether it has this header under a spelling that a server may not tell from this one.
    fn names_otherwise(&self, name: &[u8]) -> bool {
        let is_other = |listed| listed != name && is_alike(listed, name);
        name.iter().any(|byte| !byte.is_ascii_alphanumeric())
            && fields::members(&self.0).any(is_other)
    }

    /// All of a request that may have shaped the response, apart from its URL. Requests with equal
    /// selectors may share a response. Zero bytes and line feeds frame it, as no header has either.
    pub fn selector(&self, request: &Request<'_>) -> Vec<u8> {
        let mut selector = Vec::with_capacity(128);
        if let Some(owner) = request.owner {
            selector.extend_from_slice(owner.as_bytes());
            selector.push(0);
        }
        // Routes can match on headers, so one URL may lead to several origins.
        selector.extend_from_slice(request.route);
        selector.push(0);
        selector.extend_from_slice(request.upstream.map_or(request.cluster, str::as_bytes));
        for name in fields::members(&self.0) {
            selector.push(b'\n');
            if request.headers.all(name).next().is_some() {
                selector.push(0);
                add_normalised(&mut selector, name, request.headers);
            }
        }
        if let Some(profile) = request.profile.filter(|p| p.key != KeyRules::default()) {
            add_keyed(&mut selector, &profile.key, request);
        }
        let has_marks = self.0.iter().any(|byte| matches!(byte, b'-' | b'_' | b'.'));
        for &(name, value) in request.headers.0 {
            let mut add =
                |value| selector.extend([b"\n", name, b"\0", value].into_iter().flatten());
            if name == b"forwarded" {
                let pairs = value.split(|b| b",;".contains(b)).map(<[u8]>::trim_ascii);
                pairs.filter(|pair| !names_a_hop(pair)).for_each(add);
            } else if is_override(name) || has_marks && self.names_otherwise(name) {
                add(value);
            }
        }
        selector
    }
}

/// Spells alike what means the same (RFC 9111, 4.1).
fn add_normalised(selector: &mut Vec<u8>, name: &[u8], request: Fields<'_>) {
    let start = selector.len();
    let mut members: Vec<&[u8]> = Vec::new();
    if name == b"accept-encoding" {
        // A refusal matters only where the coding would be acceptable without it.
        let star = coding::named(request).any(|(coding, _)| coding == b"*");
        let spell = |(coding, acceptable): (&[u8], bool)| {
            let mark: &[u8] = if acceptable { b"" } else { b";q=0" };
            (acceptable || star || coding.eq_ignore_ascii_case(b"identity"))
                .then(|| [&coding.to_ascii_lowercase(), mark].concat())
        };
        let codings: BTreeSet<_> = coding::named(request).filter_map(spell).collect();
        return selector.extend(Vec::from_iter(codings).join(&b','));
    }
    for line in request.all(name) {
        // In these, a comma may be part of a value.
        if line.contains(&b'"') || is_credential(name) {
            members.push(line);
        } else {
            members.extend(line.split(|&b| b == b',').map(<[u8]>::trim_ascii));
        }
    }
    selector.extend(members.join(&b','));
    if let (b"accept-language", Some(added)) = (name, selector.get_mut(start..)) {
        added.make_ascii_lowercase();
    }
}

/// The rules themselves count too, so that a response is never found under other rules.
fn add_keyed(selector: &mut Vec<u8>, rules: &KeyRules, request: &Request<'_>) {
    selector.extend(serde_json::to_vec(rules).unwrap_or_default());
    let keyed = |(name, _): &Field<'_>| pattern::resembles(&rules.headers, name);
    let mut parts: Vec<_> = request.headers.0.iter().copied().filter(keyed).collect();
    parts.sort_by_key(|&(name, _)| name);
    let cookies = request.cookies();
    let mut cookies: Vec<_> = cookies.filter(|c| is_among(&rules.cookies, c)).collect();
    cookies.sort_by_cached_key(|cookie| pattern::before(b"=", cookie).to_ascii_lowercase());
    parts.extend(cookies.into_iter().map(|cookie| (&b";"[..], cookie)));
    for (name, value) in parts {
        selector.extend([b"\n", name, b"\0", value].into_iter().flatten());
    }
}

/// `for=` and `by=` differ for each client, and keying on them would leave nothing to share.
fn names_a_hop(pair: &[u8]) -> bool {
    (fields::starts_with(pair, "for=") || fields::starts_with(pair, "by="))
        && pair.iter().filter(|&&b| b == b'=').count() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(response: &str, first: &str, second: &str) -> bool {
        let vary = Vary::of(Fields(&fields::parse(response))).unwrap();
        let selector = |lines| vary.selector(&Request::for_test(&fields::parse(lines)));
        selector(first) == selector(second)
    }

    #[test]
    fn requests_share_when_the_named_headers_agree() {
        assert!(share("vary: A, b", "a: 1\nb: 2\nc: 3", "b: 2\na: 1"));
        assert!(share("vary: a", "a: 1\na: 2", "a: 1,2"));
        assert!(!share("vary: a\nvary: b", "a: 1\nb: 2", "a: 1\nb: 3"));
        assert!(!share("vary: a, b", "a: 1", "b: 1"));
        assert!(!share("vary: a", "a: ", ""));
        assert!(!share("vary: x-tenant", "x_tenant: other", ""));
        assert!(!share("vary: a", "a: 1\na: 2", "a: 1"));
    }

    #[test]
    fn an_encoded_body_varies_on_accept_encoding_unasked() {
        let (gzip, both) = ("content-encoding: gzip", "accept-encoding: gzip, br");
        assert!(!share(gzip, both, ""));
        assert!(share(gzip, both, "accept-encoding: GZIP,br"));
        assert!(share(
            gzip,
            both,
            "accept-encoding: br;q=0.5, gzip, zstd;q=0"
        ));
        assert!(!share(gzip, both, "accept-encoding: br, gzip;q=0"));
        assert!(!share(
            gzip,
            "accept-encoding: *",
            "accept-encoding: *, gzip;q=0"
        ));
    }

    #[test]
    fn forwarding_headers_count_but_client_addresses_do_not() {
        for header in [
            "x-forwarded-host: b.test",
            "x_forwarded_host: b.test",
            "x-original-url: /other",
            "forwarded: for=192.0.2.1;host=b.test",
            "forwarded: for=192.0.2.1 host=b.test",
        ] {
            assert!(!share("", header, ""), "{header}");
        }
        assert!(share("", "x-forwarded-for: 192.0.2.1", ""));
        assert!(share(
            "",
            "forwarded: for=192.0.2.1; proto=http",
            "forwarded: proto=http"
        ));
    }

    #[test]
    fn a_vary_that_cannot_be_honoured_is_refused() {
        let many: String = (0..=MAX_NAMES).map(|n| format!("vary: h{n}\n")).collect();
        for lines in ["vary: *", "vary: a, *", "vary: cookie; origin", &many] {
            assert_eq!(
                Vary::of(Fields(&fields::parse(lines))),
                Err(NotStored::Vary)
            );
        }
    }
}
