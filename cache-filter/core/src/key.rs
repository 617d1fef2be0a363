//! The primary cache key: scheme, host, path and query.

use serde::{Deserialize, Serialize};

use crate::fields::{self, Fields};

const MAX_TARGET: usize = 8 << 10;

/// The parts are joined by zero bytes, which no header can hold, so no two URLs share a key.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Key(Vec<u8>);

impl Key {
    pub fn of(request: Fields<'_>) -> Option<Self> {
        let part = |name| request.first(name);
        Self::new(part(":scheme")?, part(":authority")?, part(":path")?)
    }

    /// The key of a `Location` or `Content-Location`, if it has the request's origin. One site
    /// must not invalidate another's responses (RFC 9111, 4.4).
    pub fn of_reference(request: Fields<'_>, reference: &[u8]) -> Option<Self> {
        let (scheme, host) = (request.first(":scheme")?, request.first(":authority")?);
        let reference = before(b"#", reference);
        let network_path = match before(b":/?", reference) {
            name if reference.get(name.len()) != Some(&b':') => reference,
            name if name.eq_ignore_ascii_case(scheme) => reference.get(name.len() + 1..)?,
            _ => return None,
        };
        if let Some(rest) = network_path.strip_prefix(b"//") {
            let (other, target) = rest.split_at_checked(before(b"/?", rest).len())?;
            let root: &[u8] = if target.starts_with(b"/") { b"" } else { b"/" };
            return (Self::new(scheme, other, b"/") == Self::new(scheme, host, b"/"))
                .then(|| Self::new(scheme, host, &[root, target].concat()))?;
        }
        let path = before(b"?", request.first(":path")?);
        let base = match network_path.first()? {
            b'/' => b"",
            b'?' => path,
            _ => path.get(..=path.iter().rposition(|&b| b == b'/')?)?,
        };
        Self::new(scheme, host, &[base, network_path].concat())
    }

    fn new(scheme: &[u8], host: &[u8], target: &[u8]) -> Option<Self> {
        if !target.starts_with(b"/") || host.len() + target.len() > MAX_TARGET {
            return None;
        }
        let secure = fields::starts_with(scheme, "https");
        let default_port: &[u8] = if secure { b":443" } else { b":80" };
        let host = host.strip_suffix(default_port).unwrap_or(host);
        let mut key = [scheme, host, target].join(&0);
        key.get_mut(..=scheme.len() + host.len())?
            .make_ascii_lowercase();
        Some(Self(key))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

fn before<'a>(delimiters: &[u8], text: &'a [u8]) -> &'a [u8] {
    let mut parts = text.split(|byte| delimiters.contains(byte));
    parts.next().unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(scheme: &str, host: &str, target: &str) -> Key {
        Key::new(scheme.as_bytes(), host.as_bytes(), target.as_bytes()).unwrap()
    }

    #[test]
    fn only_the_hosts_case_and_default_port_are_ignored() {
        let plain = key("https", "a.test", "/x?q");
        assert_eq!(plain, key("https", "A.Test:443", "/x?q"));
        for other in [
            key("http", "a.test", "/x?q"),
            key("https", "a.test:80", "/x?q"),
            key("https", "a.test", "/X?q"),
            key("https", "a.test", "/x"),
        ] {
            assert_ne!(plain, other);
        }
        assert_ne!(key("http", "a/b", "/c"), key("http", "a", "/b/c"));
    }

    #[test]
    fn references_resolve_within_the_requests_origin() {
        let request = fields::parse(":scheme: https\n:authority: a.test\n:path: /dir/page?x=/");
        for (reference, target) in [
            ("/new#part", Some("/new")),
            ("/a:b", Some("/a:b")),
            ("sibling?q", Some("/dir/sibling?q")),
            ("?q", Some("/dir/page?q")),
            ("HTTPS://A.test:443/new", Some("/new")),
            ("//a.test", Some("/")),
            ("https://b.test/new", None),
            ("https://a.test.b.test/new", None),
            ("http://a.test/new", None),
            ("", None),
        ] {
            let resolved = Key::of_reference(Fields(&request), reference.as_bytes());
            let expected = target.map(|target| key("https", "a.test", target));
            assert_eq!(resolved, expected, "{reference}");
        }
    }
}
