//! What a request allows the cache to do.

use std::time::Duration;

use crate::directives::Directives;
use crate::fields::Fields;
use crate::{Bypass, Profile};

/// A request's head, and where Envoy routed it.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub headers: Fields<'a>,
    pub has_body: bool,
    pub route: &'a [u8],
    /// The upstream that the configuration names for the route.
    pub upstream: Option<&'a str>,
    /// `None` on a route that is not cached.
    pub profile: Option<&'a Profile>,
}

impl<'a> Request<'a> {
    pub(crate) fn is_head(&self) -> bool {
        self.method() == b"HEAD"
    }

    /// An unknown method counts as unsafe (RFC 9111, 4.4).
    pub(crate) fn is_unsafe(&self) -> bool {
        !matches!(self.method(), b"GET" | b"HEAD" | b"OPTIONS" | b"TRACE")
    }

    /// The route's profile and the client's directives, if the cache may take part at all.
    pub(crate) fn admit(&self) -> Result<(&'a Profile, Directives), Bypass> {
        let profile = self.profile.ok_or(Bypass::Route)?;
        let has = |name| self.headers.has(name);
        let directives = Directives::parse(self.headers);
        // Envoy would turn a hit into a gRPC error, whatever the method.
        let bypass = if self.headers.has_type(&["application/grpc"]) {
            Bypass::Grpc
        } else if has("upgrade") || has(":protocol") {
            Bypass::Upgrade
        } else if !matches!(self.method(), b"GET" | b"HEAD") {
            Bypass::Method
        } else if has("authorization") || has("proxy-authorization") {
            Bypass::Authorization
        } else if self.has_body {
            Bypass::RequestBody
        } else if has("range") {
            Bypass::Range
        } else if has("if-match") || has("if-unmodified-since") {
            Bypass::Precondition
        } else if directives.no_store {
            Bypass::NoStore
        } else {
            return Ok((profile, directives));
        };
        Err(bypass)
    }

    fn method(&self) -> &'a [u8] {
        self.headers.first(":method").unwrap_or_default()
    }

    #[cfg(test)]
    pub(crate) fn for_test(headers: &'a [crate::Field<'a>]) -> Self {
        Self {
            headers: Fields(headers),
            has_body: false,
            route: b"route",
            upstream: None,
            profile: None,
        }
    }
}

/// Whether the client will take a fresh response of this age (RFC 9111, 5.2.1).
pub(crate) fn accepts(client: &Directives, age: Duration, remaining: Duration) -> bool {
    !client.no_cache
        && client.max_age.is_none_or(|max| age < max)
        && client.min_fresh.is_none_or(|min| remaining >= min)
}
