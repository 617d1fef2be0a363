//! Whether a stored response will do for a request now (RFC 9111, 4.2 and 5.2; RFC 5861).

use std::time::Duration;

use crate::config::Profile;
use crate::directives::Directives;
use crate::entry::Entry;
use crate::freshness::{CachingHeaders, Freshness};
use crate::status::{CacheStatus, StaleReason};
use crate::upstream::UpstreamFailure;

/// One stored response as one client may use it, at one time.
pub(crate) struct Reuse<'a> {
    pub age: Duration,
    pub lifetime: Duration,
    origin: &'a Directives,
    profile: &'a Profile,
    client: &'a Directives,
}

impl<'a> Reuse<'a> {
    pub fn new(
        freshness: &Freshness,
        caching: &'a CachingHeaders,
        profile: &'a Profile,
        client: &'a Directives,
        now: Duration,
    ) -> Self {
        Self {
            age: freshness.age(now),
            lifetime: freshness.lifetime(caching, profile),
            origin: &caching.directives,
            profile,
            client,
        }
    }

    pub fn of(
        entry: &'a Entry,
        profile: &'a Profile,
        client: &'a Directives,
        now: Duration,
    ) -> Self {
        Self::new(&entry.head.freshness, &entry.caching, profile, client, now)
    }

    pub fn is_fresh(&self) -> bool {
        self.age < self.lifetime
    }

    /// On what grounds the client takes it without a word to the origin.
    pub fn acceptable(&self) -> Option<CacheStatus> {
        let client = self.client;
        let remaining = self.lifetime.saturating_sub(self.age);
        if client.no_cache
            || client.max_age.is_some_and(|max| self.age >= max)
            || client.min_fresh.is_some_and(|min| remaining < min)
        {
            None
        } else if self.is_fresh() {
            Some(CacheStatus::Fresh)
        } else {
            let window = self.window(None, client.max_stale.unwrap_or_default());
            (self.is_within(window)).then_some(CacheStatus::Stale(StaleReason::MaxStale))
        }
    }

    /// Whether it may be served while it is being refreshed.
    pub fn while_revalidating(&self) -> bool {
        let client = self.client;
        let undemanding = !client.no_cache
            && client.max_age.is_none()
            && client.min_fresh.is_none()
            && client.max_stale.is_none();
        let otherwise = seconds(self.profile.stale_while_revalidate_secs);
        undemanding && self.is_within(self.window(self.origin.stale_while_revalidate, otherwise))
    }

    /// Whether it may be served in place of this failure.
    pub fn covers(&self, failure: UpstreamFailure) -> bool {
        !self.client.no_cache && self.is_within(self.error_window(failure))
    }

    pub fn has_window_for(&self, failure: UpstreamFailure) -> bool {
        !self.error_window(failure).is_zero()
    }

    /// Whether the origin itself wants it kept for an outage.
    pub fn states_error_window(&self) -> bool {
        self.origin.stale_if_error.is_some() && self.covers(UpstreamFailure::Error)
    }

    fn error_window(&self, failure: UpstreamFailure) -> Duration {
        let unreachable = match failure {
            UpstreamFailure::Unreachable => self.profile.stale_if_unreachable_secs,
            UpstreamFailure::Error => 0,
        };
        let otherwise = seconds(self.profile.stale_if_error_secs.max(unreachable));
        let asked = self.client.stale_if_error.unwrap_or_default();
        (self.window(self.origin.stale_if_error, otherwise)).max(self.window(None, asked))
    }

    /// How stale it may be (RFC 9111, 4.2.4). `s-maxage` and a lifetime of zero forbid it too, but
    /// not against the origin's own word: `s-maxage=1, stale-while-revalidate=59` is common.
    fn window(&self, stated: Option<Duration>, otherwise: Duration) -> Duration {
        let origin = self.origin;
        match stated {
            _ if origin.no_cache || origin.must_revalidate || origin.proxy_revalidate => {
                Duration::ZERO
            }
            Some(stated) => stated,
            None if origin.s_maxage.is_some() || self.lifetime.is_zero() => Duration::ZERO,
            None => otherwise,
        }
    }

    fn is_within(&self, window: Duration) -> bool {
        !window.is_zero() && self.age < self.lifetime.saturating_add(window)
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
