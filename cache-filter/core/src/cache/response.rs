//! What the origin's response, or the lack of one, does to the cache.

use std::sync::Arc;
use std::time::Duration;

use redan_http::conditional::weakly_equal;
use redan_http::{Field, Fields};

use super::fill::Fill;
use super::forward::{Fetch, Forward, ForwardKind, Pinned, outcome_of};
use super::state::Cache;
use crate::admission::{Admitted, Candidate};
use crate::config::Profile;
use crate::entry::{Entry, Head};
use crate::hit::Hit;
use crate::key::Key;
use crate::request::Request;
use crate::reuse::Reuse;
use crate::status::{CacheStatus, Miss, NotStored};
use crate::store::{FetchOutcome, Stored};
use crate::upstream::UpstreamFailure;
use crate::{purge, stored_headers};

/// What to do with a response beside passing it on.
pub enum ResponseAction {
    /// Its request bypassed the cache.
    Ignore,
    Refuse(NotStored),
    /// Copy its body as it passes.
    Fill(Box<Fill>),
    /// It answers the client's own condition or HEAD, and has confirmed what is stored.
    Confirmed(Hit),
    /// The client must get this in its place.
    Replace(Hit),
}

impl Cache {
    /// Ends a request that got no response from the origin. One that waits for it takes over,
    /// unless it was an anonymous fetch, which is not repeated for a while.
    pub fn abandon(&mut self, forward: Forward, now: Duration) {
        if let ForwardKind::Fetch(mut fetch) = forward.0 {
            let outcome = match fetch.anonymous {
                Some(_) => FetchOutcome::HitForPass,
                None => FetchOutcome::Done,
            };
            self.unlock(&mut fetch, outcome, now);
        }
    }

    /// Ends a request whose response the cache must not look at, such as one that Envoy made. Those
    /// that wait for it each try their own.
    pub fn on_unusable_response(&mut self, forward: Forward, now: Duration) {
        if let ForwardKind::Fetch(mut fetch) = forward.0 {
            self.unlock(&mut fetch, FetchOutcome::Unshared, now);
        }
    }

    /// Notes a failure, and gives the stored response if it may be served in its place.
    pub fn on_failure(
        &mut self,
        forward: &mut Forward,
        request: &Request<'_>,
        (status, failure): (u16, UpstreamFailure),
        now: Duration,
    ) -> Option<Hit> {
        let ForwardKind::Fetch(fetch) = &mut forward.0 else {
            return None;
        };
        self.unlock(fetch, FetchOutcome::Failed(failure), now);
        let stored = fetch.stored()?;
        let reuse = Reuse::of(&stored.entry, request.profile?, &fetch.client, now);
        // One that refreshes for all must not fare worse than those who get the stale response.
        let covered = reuse.covers(failure) || reuse.while_revalidating();
        (covered && self.store.is_intact(stored, fetch.generation)).then(|| {
            let times = Some((reuse.age, reuse.lifetime));
            let status = CacheStatus::StaleIfError(fetch.miss, status);
            Hit::new(stored.entry.clone(), request, status, times)
        })
    }

    /// For a response that is the origin's own. See also [`Self::take_anonymous_fetch`].
    pub fn on_response(
        &mut self,
        forward: Forward,
        request: &Request<'_>,
        response: Fields<'_>,
        now: Duration,
    ) -> ResponseAction {
        if request.is_unsafe() && matches!(response.status(), Some(200..400)) {
            self.invalidate(request, response);
        }
        let (ForwardKind::Fetch(mut fetch), Some(profile)) = (forward.0, request.profile) else {
            return ResponseAction::Ignore;
        };
        if fetch.is_confirmed(request, response)
            && let Some(Pinned { stored, .. }) = &fetch.pinned.take()
        {
            let hit = self.revalidate(&mut fetch, stored, (request, profile), response, now);
            return match fetch.validating {
                true => ResponseAction::Replace(hit),
                false => ResponseAction::Confirmed(hit),
            };
        }
        let status = response.status().unwrap_or_default();
        let is_fresh =
            |stored: &Stored| Reuse::of(&stored.entry, profile, &fetch.client, now).is_fresh();
        let fresh = fetch.stored().is_some_and(is_fresh);
        let is_error = status >= 400 && !matches!(status, 404 | 410);
        // Or any client could displace a URL's good responses by provoking an error.
        let displaces = match fetch.stored() {
            Some(stored) => fresh || stored.entry.head.status < 400,
            None => fetch.miss != Miss::Uri,
        };
        let admitted = match is_error && (displaces || !profile.store_errors) {
            true => Err(NotStored::Status),
            false => self.start_fill(&fetch, (request, profile), response, now),
        };
        match admitted {
            Ok(start) => ResponseAction::Fill(Box::new(Fill::new(*fetch, start))),
            Err(why) => {
                // A stale response that the origin has replaced is of no more use.
                let replaced = !is_error && !matches!(why, NotStored::Head | NotStored::Upstream);
                if replaced
                    && !fresh
                    && status != 304
                    && let Some(stored) = fetch.stored()
                {
                    self.store.remove(stored);
                }
                if why == NotStored::Credentials && matches!(status, 200 | 206) {
                    self.plan_anonymous_fetch(&mut fetch, (request, profile), response, now);
                }
                self.unlock(&mut fetch, outcome_of(why), now);
                ResponseAction::Refuse(why)
            }
        }
    }

    /// Updates the stored response's headers from a confirmation (RFC 9111, 3.2).
    fn revalidate(
        &mut self,
        fetch: &mut Fetch,
        stored: &Stored,
        (request, profile): (&Request<'_>, &Profile),
        confirmation: Fields<'_>,
        now: Duration,
    ) -> Hit {
        let old = &stored.entry;
        let headers: Vec<Field<'_>> = stored_headers::updated(&old.head, confirmation);
        let candidate = Candidate {
            request,
            profile,
            key: &fetch.key,
            requested: fetch.requested,
            status: old.head.status,
            headers: Fields(&headers),
        };
        // Such a 304 is about another response, and must not renew this one (RFC 9111, 4.3.4).
        let tags = confirmation.first("etag").zip(old.head.header("etag"));
        let superseded = tags.is_some_and(|(new, old)| !weakly_equal(new, old));
        let renewed = candidate.admit(now).and_then(|admitted| {
            let Admitted {
                head, shareable, ..
            } = admitted;
            if (&head.vary, &head.selector) != (&old.head.vary, &old.head.selector) {
                return Err(NotStored::Vary);
            } else if superseded || !self.store.is_intact(stored, fetch.generation) {
                return Err(NotStored::Invalidated);
            }
            let entry = Arc::new(Entry::new(head, old.body.clone()));
            self.store.renew(stored, entry, fetch.generation)?;
            Ok(match shareable {
                true => FetchOutcome::Done,
                false => FetchOutcome::HitForPass,
            })
        });
        match renewed {
            Ok(_) => {}
            // That it is current for this user says nothing about strangers, for or against.
            Err(NotStored::Credentials) if !superseded => {
                if old.head.status == 200 {
                    self.plan_anonymous_fetch(fetch, (request, profile), Fields(&headers), now);
                }
            }
            Err(_) => _ = self.store.remove(stored),
        }
        self.unlock(fetch, renewed.unwrap_or_else(outcome_of), now);
        let cache_status = CacheStatus::Revalidated(fetch.miss, renewed.err());
        let head = (old.head.status, Fields(&headers));
        relay(request, head, old.body.clone(), cache_status)
    }

    /// RFC 9111, 4.4.
    fn invalidate(&mut self, request: &Request<'_>, response: Fields<'_>) {
        let named = ["location", "content-location"]
            .map(|name| Key::of_reference(request.headers, response.first(name)?));
        let keys = named
            .into_iter()
            .chain([Key::of(request.headers)])
            .flatten();
        for key in keys.flat_map(|key| purge::possible_keys(key, request.key_rules)) {
            self.store.activity.invalidated += self.store.invalidate(&key).unwrap_or(0);
        }
    }
}

/// A response for the one client whose request it answers.
pub(super) fn relay(
    request: &Request<'_>,
    (status, headers): (u16, Fields<'_>),
    body: Arc<Vec<u8>>,
    cache_status: CacheStatus,
) -> Hit {
    let head = Head {
        status,
        headers: stored_headers::relayed(headers),
        ..Head::default()
    };
    Hit::new(
        Arc::new(Entry::new(head, body)),
        request,
        cache_status,
        None,
    )
}
