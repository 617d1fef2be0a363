//! Fetching a public asset for visitors who all have cookies.
//!
//! What such a visitor got is not stored on a guess, since it may be theirs alone. If it is an
//! asset, the cache asks once more without the credentials, and stores that if it is the same.

use std::time::Duration;

use redan_http::Fields;

use super::fingerprint::Fingerprint;
use super::forward::{AnonymousFetch, Fetch, Forward};
use super::lookup::ATTEMPTS;
use super::state::Cache;
use crate::admission::{self, Candidate};
use crate::config::Profile;
use crate::credentials::{AnonymousHeaders, is_asset};
use crate::directives::Directives;
use crate::entry::Entry;
use crate::request::Request;
use crate::reuse::Reuse;
use crate::store::{FetchOutcome, Found};

impl Cache {
    /// To be called after each response, to a call too.
    pub fn take_anonymous_fetch(&mut self) -> Option<AnonymousFetch> {
        self.anonymous_fetch.take()
    }

    /// For a whole response that was not stored, or not renewed, because of the client's credentials.
    pub(super) fn plan_anonymous_fetch(
        &mut self,
        fetch: &mut Fetch,
        (request, profile): (&Request<'_>, &Profile),
        response: Fields<'_>,
        now: Duration,
    ) {
        let mut fingerprint = Fingerprint::of(response);
        fingerprint.length = admission::whole_length(response).or(fingerprint.length);
        let largest = profile.max_object().min(self.store.max_body());
        if request.can_call
            && is_asset(response)
            && fingerprint
                .length
                .is_none_or(|length| length <= largest as u64)
            && would_serve(fetch, (request, profile), response, now)
        {
            let if_within = fingerprint.length.is_none().then_some(largest);
            let forward = self.lock_anonymously(fetch, (request, profile), fingerprint, now);
            self.anonymous_fetch = forward.map(|forward| AnonymousFetch { forward, if_within });
        }
    }

    /// Takes the lock over from the client's fetch, so that those who wait go on waiting.
    fn lock_anonymously(
        &mut self,
        fetch: &mut Fetch,
        (request, profile): (&Request<'_>, &Profile),
        fingerprint: Fingerprint,
        now: Duration,
    ) -> Option<Forward> {
        let anyone = Directives::default();
        for _ in 0..ATTEMPTS {
            let (found, view) = self.store.find(&fetch.key, |vary| vary.selector(request))?;
            let stored = match found {
                Found::Entry(stored) => Some(stored),
                Found::Nothing | Found::OtherVariants => None,
            };
            let is_current = |entry: &Entry| {
                Reuse::of(entry, profile, &anyone, now).is_fresh()
                    && fingerprint.matches(&Fingerprint::of_entry(entry))
            };
            if stored.as_ref().is_some_and(|s| is_current(&s.entry)) {
                self.unlock(fetch, FetchOutcome::Done, now);
                return None;
            }
            let is_anothers = fetch.lock.is_none();
            if (view.lock_state())
                .is_some_and(|s| s.is_hit_for_pass(now) || is_anothers && s.is_held(now))
            {
                return None;
            }
            let generation = view.generation;
            let Ok(lock) = self.store.lock_once(view, now, profile.collapse_timeout()) else {
                continue;
            };
            // Without a lock, nothing would remember a failure.
            let lock = Some(lock?);
            self.unlock(fetch, FetchOutcome::Done, now);
            return Some(Forward::fetch(Fetch {
                miss: fetch.miss,
                key: fetch.key.clone(),
                generation,
                requested: now,
                client: anyone,
                pinned: stored.and_then(|stored| self.pin(stored)),
                lock,
                validating: false,
                anonymous: Some(fingerprint),
            }));
        }
        None
    }
}

/// Whether this response, had a stranger got it, would be stored and then served to this client.
fn would_serve(
    fetch: &Fetch,
    (request, profile): (&Request<'_>, &Profile),
    response: Fields<'_>,
    now: Duration,
) -> bool {
    let mut whole = response.0.to_vec();
    whole.retain(|(name, _)| name != b"content-range");
    let admitted = AnonymousHeaders::new(request, &profile.key).with(request, |stranger| {
        let candidate = Candidate {
            request: stranger,
            profile,
            key: &fetch.key,
            requested: fetch.requested,
            status: 200,
            headers: Fields(&whole),
        };
        candidate.admit(now)
    });
    admitted.is_ok_and(|a| a.shareable && a.head.selector == a.head.vary.selector(request))
        && !request.is_authorized()
}
