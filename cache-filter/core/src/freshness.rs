//! Age and lifetime (RFC 9111, 4.2). Points in time are durations since the Unix epoch.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::directives::Directives;
use crate::fields::{self, Fields};

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct Freshness {
    received: Duration,
    initial_age: Duration,
    /// The profile's default is not stored, so that a change to it applies to stored responses.
    pub origin_lifetime: Option<Duration>,
}

impl Freshness {
    pub fn new(
        response: Fields<'_>,
        directives: &Directives,
        requested: Duration,
        received: Duration,
    ) -> Self {
        let date = response.first("date").and_then(redan_http::date);
        let date = date.unwrap_or(received);
        let age = response.list("age").next().and_then(fields::seconds);
        let corrected_age = age.unwrap_or_default() + received.saturating_sub(requested);
        // `Date` has whole seconds, so a fraction of a second is no evidence of age.
        let apparent_age = Duration::from_secs(received.saturating_sub(date).as_secs());
        // An `Expires` that is not a date, such as 0, means "already expired".
        let expires = response.all("expires").map(redan_http::date).min();
        let expires = expires.map(|time| time.unwrap_or_default().saturating_sub(date));
        Self {
            received,
            initial_age: apparent_age.max(corrected_age),
            origin_lifetime: directives.s_maxage.or(directives.max_age).or(expires),
        }
    }

    pub fn age(&self, now: Duration) -> Duration {
        let resident = now.saturating_sub(self.received);
        self.initial_age.saturating_add(resident)
    }

    /// How much longer the response is fresh; `None` once it is stale.
    pub fn remaining(&self, profile: &Profile, now: Duration) -> Option<Duration> {
        let default = Duration::from_secs(profile.default_ttl_secs.into());
        let lifetime = self.origin_lifetime.unwrap_or(default);
        Some(lifetime.saturating_sub(self.age(now))).filter(|left| !left.is_zero())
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
        ] {
            let headers = fields::parse(lines);
            let directives = Directives::parse(Fields(&headers));
            let requested = NOW - Duration::from_secs(2);
            let freshness = Freshness::new(Fields(&headers), &directives, requested, NOW);
            let remaining = freshness.remaining(&profile, NOW);
            assert_eq!(remaining.map(|left| left.as_secs()), seconds, "{lines}");
        }
    }
}
