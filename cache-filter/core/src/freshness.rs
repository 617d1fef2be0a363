//! Age and lifetime (RFC 9111, 4.2). Points in time are durations since the Unix epoch.

use std::time::Duration;

use redan_http::fields::{self, Fields};
use serde::{Deserialize, Serialize};

use crate::config::Profile;
use crate::directives::Directives;

/// A page that has not changed for years still changes some day.
const MAX_HEURISTIC: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Freshness {
    pub received: Duration,
    pub initial_age: Duration,
    /// What the profile adds is not stored, so that a change to it applies to stored responses.
    pub origin_lifetime: Option<Duration>,
}

/// What a response's headers say about its reuse.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CachingHeaders {
    pub directives: Directives,
    pub last_modified: Option<Duration>,
    pub date: Option<Duration>,
    status: u16,
}

impl CachingHeaders {
    pub fn new(status: u16, response: Fields<'_>) -> Self {
        let date = |name| response.first(name).and_then(redan_http::date);
        let mut directives = Directives::of_response(response);
        // RFC 9111, 5.2.2.3.
        if directives.must_understand {
            directives.no_store = !is_understood(status);
        }
        Self {
            directives,
            last_modified: date("last-modified"),
            date: date("date"),
            status,
        }
    }

    /// The lifetime for a response that states none, if the profile gives it one.
    pub fn inferred_lifetime(&self, profile: &Profile, received: Duration) -> Option<Duration> {
        // A 404 during a deployment must not outlast it, and a 302 is temporary by definition.
        if profile.default_ttl_secs > 0 && matches!(self.status, 200 | 203 | 204 | 301 | 308) {
            return Some(Duration::from_secs(profile.default_ttl_secs.into()));
        }
        let by_default = matches!(
            self.status,
            200 | 203 | 204 | 300 | 301 | 308 | 404 | 405 | 410 | 414 | 501
        );
        let allowed = profile.heuristic_percent > 0 && (by_default || self.directives.public);
        let modified = self.last_modified.filter(|_| allowed)?;
        let unchanged = self.date.unwrap_or(received).saturating_sub(modified);
        let seconds = unchanged.as_secs() * u64::from(profile.heuristic_percent) / 100;
        Some(Duration::from_secs(seconds).min(MAX_HEURISTIC))
    }
}

fn is_understood(status: u16) -> bool {
    matches!(status, 200..=205 | 300..=303 | 307 | 308 | 400..=417 | 422 | 451 | 500..=505)
}

impl Freshness {
    pub fn new(
        response: Fields<'_>,
        caching: &CachingHeaders,
        requested: Duration,
        received: Duration,
    ) -> Self {
        let (directives, date) = (&caching.directives, caching.date.unwrap_or(received));
        let age = response.list("age").next().and_then(fields::seconds);
        let corrected_age = age.unwrap_or_default() + received.saturating_sub(requested);
        // `Date` has whole seconds, so a fraction of a second is no evidence of age.
        let apparent_age = Duration::from_secs(received.saturating_sub(date).as_secs());
        // An `Expires` that is not a date, such as 0, means "already expired".
        let expires = response.all("expires").map(redan_http::date).min();
        let expires = expires.filter(|_| !directives.targeted);
        let expires = expires.map(|time| time.unwrap_or_default().saturating_sub(date));
        let stated = directives.s_maxage.or(directives.max_age).or(expires);
        Self {
            received,
            initial_age: apparent_age.max(corrected_age),
            origin_lifetime: (directives.no_cache.then_some(Duration::ZERO)).or(stated),
        }
    }

    pub fn age(&self, now: Duration) -> Duration {
        let resident = now.saturating_sub(self.received);
        self.initial_age.saturating_add(resident)
    }

    pub fn lifetime(&self, caching: &CachingHeaders, profile: &Profile) -> Duration {
        let inferred = || caching.inferred_lifetime(profile, self.received);
        let lifetime = self.origin_lifetime.or_else(inferred).unwrap_or_default();
        lifetime.min(Duration::from_secs(
            profile.max_ttl_secs.map_or(u64::MAX, u64::from),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Thu, 01 Jan 2026 00:00:00 GMT.
    const NOW: Duration = Duration::from_secs(1_767_225_600);

    #[test]
    fn the_remaining_lifetime_follows_rfc_9111() {
        let profile = Profile {
            default_ttl_secs: 1000,
            ..Profile::default()
        };
        for (lines, seconds) in [
            ("x: no lifetime", Some(998)),
            ("cache-control: max-age=60", Some(58)),
            ("cache-control: max-age=60, s-maxage=10", Some(8)),
            ("cache-control: max-age=0", None),
            ("cache-control: max-age=60\nexpires: 0", Some(58)),
            ("cache-control: max-age=60\nage: 50", Some(8)),
            ("cache-control: max-age=60\nage: 58", None),
            ("cache-control: max-age=60\nage: soon", Some(58)),
            ("age: 99999999999999999999999", None),
            ("date: Wed, 31 Dec 2025 23:59:00 GMT", Some(940)),
            ("date: Fri, 02 Jan 2026 00:00:00 GMT", Some(998)),
            ("expires: Thu, 01 Jan 2026 00:01:00 GMT", Some(58)),
            ("expires: Thursday, 01-Jan-26 00:01:00 GMT", Some(58)),
            ("expires: Thu, 01 Jan 2026 00:01:00 GMT\nexpires: 0", None),
            ("expires: -1", None),
            (
                "cdn-cache-control: max-age=30\ncache-control: no-cache",
                Some(28),
            ),
            ("cdn-cache-control: public\nexpires: 0", Some(998)),
            (
                "cdn-cache-control: max-age=\"30\"\ncache-control: max-age=5",
                Some(3),
            ),
            (
                "cdn-cache-control: max-age=30, &\ncache-control: max-age=5",
                Some(3),
            ),
        ] {
            let headers = fields::parse(lines);
            let caching = CachingHeaders::new(200, Fields(&headers));
            let requested = NOW - Duration::from_secs(2);
            let freshness = Freshness::new(Fields(&headers), &caching, requested, NOW);
            let lifetime = freshness.lifetime(&caching, &profile);
            let remaining = lifetime
                .checked_sub(freshness.age(NOW))
                .filter(|left| !left.is_zero());
            assert_eq!(remaining.map(|left| left.as_secs()), seconds, "{lines}");
        }
    }
}
