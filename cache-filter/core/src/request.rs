//! What a request allows the cache to do.

use redan_http::Fields;

use crate::config::{BypassRules, KeyRules, Profile};
use crate::directives::Directives;
use crate::header_names::CERTIFICATE;
use crate::pattern;
use crate::status::Bypass;

/// The headers with which a client asks for less than the whole response.
pub(crate) const PARTIAL: [&str; 4] = ["if-none-match", "if-modified-since", "range", "if-range"];

/// Set by a filter that has accepted a token, which may be in a cookie or gone by now.
const AUTHENTICATED: &str = "x-redan-authenticated";

/// A request's head, and where Envoy routed it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub headers: Fields<'a>,
    pub has_body: bool,
    pub route: &'a [u8],
    /// The name of its profile, where profiles are kept separate.
    pub owner: Option<&'a str>,
    /// The upstream that the configuration names for the route.
    pub upstream: Option<&'a str>,
    /// The route edits the response headers that say who may share a response.
    pub edits_caching: bool,
    /// Envoy's cluster, where the configuration names no upstream.
    pub cluster: &'a [u8],
    /// `None` on a route that is not cached.
    pub profile: Option<&'a Profile>,
    /// Every profile's, since a request can invalidate the URLs of other routes.
    pub key_rules: &'a [KeyRules],
    /// The host can send a request of its own while this one is answered.
    pub can_call: bool,
    /// Whether Envoy has accepted credentials that the headers do not show. It asks the host, so it
    /// is called only where the answer matters.
    pub authenticated: &'a dyn Fn() -> bool,
}

impl<'a> Request<'a> {
    pub(crate) fn is_head(&self) -> bool {
        self.method() == b"HEAD"
    }

    /// An unknown method counts as unsafe (RFC 9111, 4.4).
    pub(crate) fn is_unsafe(&self) -> bool {
        !matches!(self.method(), b"GET" | b"HEAD" | b"OPTIONS" | b"TRACE")
    }

    /// Why the cache would take no part, if it would not.
    pub fn bypass(&self) -> Option<Bypass> {
        self.check_cacheable().err()
    }

    /// The route's profile and the client's directives, if the cache may take part at all.
    pub(crate) fn check_cacheable(&self) -> Result<(&'a Profile, Directives), Bypass> {
        let profile = self.profile.ok_or(Bypass::Route)?;
        let has = |name| self.headers.has(name);
        let mut directives = Directives::parse(self.headers);
        if profile.ignore_client_refresh {
            (
                directives.no_cache,
                directives.max_age,
                directives.min_fresh,
            ) = (false, None, None);
        }
        // Envoy would turn a hit into a gRPC error, whatever the method.
        let bypass = if self.headers.has_type(&["application/grpc"]) {
            Bypass::Grpc
        } else if has("upgrade") || has(":protocol") {
            Bypass::Upgrade
        } else if !matches!(self.method(), b"GET" | b"HEAD") {
            Bypass::Method
        } else if has("proxy-authorization")
            || pattern::matches(&profile.bypass.headers, b"authorization") && self.has_token()
        {
            Bypass::Authorization
        } else if self.has_body {
            Bypass::RequestBody
        } else if self.meets(&profile.bypass) {
            Bypass::Rule
        } else if has("if-match") || has("if-unmodified-since") {
            Bypass::Precondition
        } else if directives.no_store {
            Bypass::NoStore
        } else {
            return Ok((profile, directives));
        };
        Err(bypass)
    }

    fn meets(&self, rules: &BypassRules) -> bool {
        if *rules == BypassRules::default() {
            return false;
        }
        let target = self.headers.first(":path").unwrap_or_default();
        let path = pattern::before(b"?", target);
        let mut query = target.split(|b| b"?&;".contains(b)).skip(1);
        let in_query = |pair| {
            let name = pattern::before(b"=[", pair);
            pattern::resembles(&rules.query, name) || name.contains(&b'%')
        };
        (self.headers.0.iter()).any(|(name, _)| pattern::resembles(&rules.headers, name))
            || (self.cookies()).any(|cookie| is_among(&rules.cookies, cookie))
            || !rules.query.is_empty() && query.any(in_query)
            || !rules.paths.is_empty() && (pattern::matches(&rules.paths, path) || is_odd(path))
    }

    pub(crate) fn cookies(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let pairs = (self.headers.all("cookie")).flat_map(|line| line.split(|&b| b == b';'));
        pairs
            .map(<[u8]>::trim_ascii)
            .filter(|pair| !pair.is_empty())
    }

    /// Whether RFC 9111, 3.5 applies. A certificate that is in the key tells users apart already.
    pub(crate) fn is_authorized(&self) -> bool {
        let is_keyed = |p: &Profile| pattern::matches(&p.key.headers, CERTIFICATE.as_bytes());
        self.has_token() || self.headers.has(CERTIFICATE) && !self.profile.is_some_and(is_keyed)
    }

    fn has_token(&self) -> bool {
        self.headers.has("authorization")
            || self.headers.has(AUTHENTICATED)
            || (self.authenticated)()
    }

    /// Whether the origin may answer with less than the whole response.
    pub(crate) fn is_partial(&self) -> bool {
        PARTIAL.iter().any(|name| self.headers.has(name))
    }

    fn method(&self) -> &'a [u8] {
        self.headers.first(":method").unwrap_or_default()
    }

    #[cfg(test)]
    pub(crate) fn for_test(headers: &'a [redan_http::Field<'a>]) -> Self {
        Self {
            headers: Fields(headers),
            has_body: false,
            route: b"route",
            owner: None,
            upstream: None,
            edits_caching: false,
            cluster: b"",
            profile: None,
            key_rules: &[],
            can_call: false,
            authenticated: &|| false,
        }
    }
}

pub(crate) fn is_among(names: &[String], cookie: &[u8]) -> bool {
    pattern::matches_pair(names, cookie, b", ")
}

/// Whether a server could read this path as another, which a bypass rule names.
fn is_odd(path: &[u8]) -> bool {
    let disguises = |part: &[u8]| match part {
        [b'/', b'/', ..] | [b'/', b'.', b'.' | b'/'] => true,
        [b'%', high, low] => (b'2'..=b'7').contains(high) && [*high, *low] != *b"20",
        _ => false,
    };
    path.windows(3).any(disguises) || path.iter().any(|b| b";\\".contains(b))
}
