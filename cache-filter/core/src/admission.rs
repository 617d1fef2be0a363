//! Whether a response may be stored (RFC 9111, 3).

use std::time::Duration;

use redan_http::fields::{self, Fields};

use crate::config::Profile;
use crate::directives::Directives;
use crate::entry::Head;
use crate::freshness::{CachingHeaders, Freshness};
use crate::key::Key;
use crate::request::Request;
use crate::reuse::Reuse;
use crate::status::NotStored;
use crate::upstream::{self, UpstreamFailure};
use crate::variant::Vary;
use crate::{credentials, stored_headers};

/// Well inside what Envoy takes back from a filter: 1,024 headers and 1 MiB.
const MAX_HEADERS: usize = 200;
const MAX_HEADER_BYTES: usize = 64 << 10;

const STREAMS: [&str; 3] = [
    "text/event-stream",
    "multipart/x-mixed-replace",
    "application/grpc",
];

/// A response to a miss.
pub(crate) struct Candidate<'a> {
    pub request: &'a Request<'a>,
    pub profile: &'a Profile,
    pub key: &'a Key,
    pub requested: Duration,
    pub status: u16,
    pub headers: Fields<'a>,
}

pub(crate) struct Admitted {
    pub head: Head,
    /// Other requests can be served with it as it is, without asking the origin.
    pub shareable: bool,
    /// It could come to stand in for a response that has no body to edit.
    pub replaces: bool,
}

impl Candidate<'_> {
    /// What to store beside the body, or why not to.
    pub fn admit(&self, now: Duration) -> Result<Admitted, NotStored> {
        let caching = CachingHeaders::new(self.status, self.headers);
        self.check_shareable(&caching.directives)?;
        let mut freshness = Freshness::new(self.headers, &caching, self.requested, now);
        if self.profile.strict_age && has_doubtful_age(self.headers) {
            freshness.origin_lifetime = Some(Duration::ZERO);
        }
        self.check_lifetime(&freshness, &caching)?;
        let vary = Vary::of(self.headers)?;
        let head = Head {
            key: self.key.clone(),
            selector: vary.selector(self.request),
            vary,
            status: self.status,
            freshness,
            headers: stored_headers::stored(self.headers, now),
        };
        let anyone = Directives::default();
        let reuse = Reuse::new(&freshness, &caching, self.profile, &anyone, now);
        let shareable = reuse.is_fresh() || reuse.while_revalidating();
        let revalidates = head.has_validator();
        if !shareable && !revalidates && !reuse.states_error_window() {
            return Err(match caching.directives.no_cache {
                true => NotStored::NoCache,
                false => NotStored::Expired,
            });
        }
        Ok(Admitted {
            head,
            shareable,
            replaces: revalidates || reuse.has_window_for(UpstreamFailure::Error),
        })
    }

    fn check_shareable(&self, directives: &Directives) -> Result<(), NotStored> {
        let response = self.headers;
        let bytes: usize = response.0.iter().map(|(n, v)| n.len() + v.len()).sum();
        let refusal = if !directives.overrides_authorization() && self.request.is_authorized() {
            NotStored::Authorization
        } else if is_about_the_request(self.status)
            || (response.all("content-range")).any(|range| fields::starts_with(range, "bytes"))
        {
            NotStored::Status
        } else if directives.no_store {
            NotStored::NoStore
        } else if directives.private {
            NotStored::Private
        } else if response.has("set-cookie") || response.has("set-cookie2") {
            NotStored::SetCookie
        } else if response.has_type(&STREAMS) {
            NotStored::Stream
        } else if !upstream::is_from(self.request.upstream, response) {
            NotStored::Upstream
        } else if response.0.len() > MAX_HEADERS || bytes > MAX_HEADER_BYTES {
            NotStored::TooLarge
        } else {
            return Ok(());
        };
        Err(refusal)
    }

    /// Only an origin that grants a lifetime, or says `public`, has thought about sharing. Where
    /// the route edits those headers, what the origin said is lost.
    fn check_lifetime(
        &self,
        freshness: &Freshness,
        caching: &CachingHeaders,
    ) -> Result<(), NotStored> {
        let inferred = || caching.inferred_lifetime(self.profile, freshness.received);
        let granted = match freshness.origin_lifetime {
            None => inferred().map(|_| false).ok_or(NotStored::NoLifetime)?,
            Some(lifetime) => !lifetime.is_zero(),
        };
        let allowed = (granted || caching.directives.public) && !self.request.edits_caching;
        if !allowed && credentials::may_identify(self.request, &self.profile.key, self.headers) {
            return Err(NotStored::Credentials);
        }
        Ok(())
    }
}

fn has_doubtful_age(response: Fields<'_>) -> bool {
    let mut ages = response.all("age");
    ages.next().is_some_and(|age| fields::number(age).is_none()) || ages.next().is_some()
}

/// These depend on who asked, or how, or how often, whatever lifetime they carry. RFC 6585 forbids
/// storing 428, 429, 431 and 511.
fn is_about_the_request(status: u16) -> bool {
    !matches!(status, 200..600)
        || matches!(
            status,
            206 | 226 | 304 | 401 | 407 | 408 | 411
                ..=413 | 416 | 417 | 421 | 425 | 426 | 428 | 429 | 431 | 511
        )
}

/// The length of a 206 whose one range is the whole body, as media players ask for it.
pub(crate) fn whole_length(response: Fields<'_>) -> Option<u64> {
    let range = response.first("content-range")?.strip_prefix(b"bytes 0-")?;
    let mut numbers = range.splitn(2, |&b| b == b'/').map(fields::number);
    let (last, length) = (numbers.next()??, numbers.next()??);
    (response.status() == Some(206) && last.checked_add(1) == Some(length)).then_some(length)
}
