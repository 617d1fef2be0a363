//! The primary cache key: scheme, host, path and query.

use redan_http::fields::{self, Fields};
use serde::{Deserialize, Serialize};

use crate::config::KeyRules;
use crate::pattern::{self, before};

const MAX_TARGET: usize = 8 << 10;

/// The parts are joined by zero bytes, which no header can hold, so no two URLs share a key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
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

    pub fn new(scheme: &[u8], host: &[u8], target: &[u8]) -> Option<Self> {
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

    /// The key under a profile's rules for the query.
    pub fn under(mut self, rules: &KeyRules) -> Self {
        if !rules.touch_query() {
            return self;
        }
        let start = self.0.len() - self.target().len() + before(b"?", self.target()).len();
        if let Some(query) = self.0.get(start + 1..) {
            let pairs = query.split(|&b| b == b'&');
            let mut pairs: Vec<_> = pairs.filter(|pair| rules.keep(pair)).collect();
            // Two spellings of one name would change places, and a server takes the first or last.
            let is_clear =
                |pair: &&[u8]| !pair.contains(&b';') && !before(b"=", pair).contains(&b'%');
            if rules.sort_query && pairs.iter().all(is_clear) {
                pairs.sort_by_cached_key(|pair| sort_name(pair));
            }
            let query = pairs.join(&b'&');
            self.0.truncate(start + usize::from(!query.is_empty()));
            self.0.extend(query);
        }
        self
    }

    /// Path and query.
    pub fn target(&self) -> &[u8] {
        self.0.rsplit(|&b| b == 0).next().unwrap_or_default()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl KeyRules {
    /// The origin still gets a pair that is left out, so one stays if any server could read in it
    /// a parameter that counts: behind a `;`, or as `%69d`, `id[]` or `user.id`.
    fn keep(&self, pair: &[u8]) -> bool {
        let name = before(b"=", pair);
        let plain = |b: &u8| b.is_ascii_alphanumeric() || b"-_".contains(b);
        match &self.keep_query {
            _ if pair.is_empty() => false,
            Some(kept) if kept.is_empty() => false,
            None if self.ignore_query == ["*"] => false,
            _ if pair.contains(&b';') => true,
            Some(kept) => pattern::resembles(kept, name) || !name.iter().all(plain),
            None => !pattern::matches(&self.ignore_query, name),
        }
    }
}

/// Equal for names that some server reads as one, so that sorting keeps their order.
fn sort_name(pair: &[u8]) -> Vec<u8> {
    let letters = before(b"=[", pair)
        .iter()
        .filter(|b| b.is_ascii_alphanumeric());
    letters.map(u8::to_ascii_lowercase).collect()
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
    fn query_rules_leave_out_only_what_no_server_reads_as_a_parameter_that_counts() {
        for (rules, target, expected) in [
            (r#"{"ignore_query": ["utm_*"]}"#, "/?utm_a=1&b=2&", "/?b=2"),
            (r#"{"ignore_query": ["utm_*"]}"#, "/?utm_a=1", "/"),
            (
                r#"{"ignore_query": ["utm_*"]}"#,
                "/?utm_a=1;b=3",
                "/?utm_a=1;b=3",
            ),
            (r#"{"ignore_query": ["*"]}"#, "/?a=1;b", "/"),
            (
                r#"{"keep_query": ["id"]}"#,
                "/?x=1&ID=2&%69d=3&id[]=4",
                "/?ID=2&%69d=3&id[]=4",
            ),
            (r#"{"keep_query": []}"#, "/?%69d=3", "/"),
            (
                r#"{"sort_query": true}"#,
                "/?b=2&a=9&A=1&b=1",
                "/?a=9&A=1&b=2&b=1",
            ),
            (r#"{"sort_query": true}"#, "/?b=2&%62=1", "/?b=2&%62=1"),
            ("{}", "/?b&&a", "/?b&&a"),
        ] {
            let rules = serde_json::from_str(rules).unwrap();
            let ruled = key("http", "a", target).under(&rules);
            assert_eq!(ruled, key("http", "a", expected), "{target}");
        }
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
