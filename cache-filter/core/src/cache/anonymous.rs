//! Fetching a public asset for visitors who all have cookies.
//!
//! What such a visitor got is not stored on a guess, since it may be theirs alone. If it is an
//! asset, the cache asks once more without the credentials, and stores that if it is the same.

use std::time::Duration;

use redan_http::conditional::weakly_equal;

use super::forward::{Fetch, Plan};
use super::lookup::ATTEMPTS;
use super::{Cache, Forward};
use crate::directives::Directives;
use crate::entry::Entry;
use crate::fields::{self, Fields};
use crate::personal::{Anonymous, is_asset};
use crate::response::{self, Candidate};
use crate::reuse::Standing;
use crate::store::{Found, Landing, SharedData};
use crate::variant::Vary;
use crate::{Profile, Request};

/// What tells an asset from a login page or a placeholder at the same URL, and from a copy that
/// only strangers would find.
pub(super) struct Likeness {
    content_type: Option<Vec<u8>>,
    etag: Option<Vec<u8>>,
    last_modified: Option<Vec<u8>>,
    vary: Option<Vary>,
    length: Option<u64>,
}

impl Likeness {
    fn of(response: Fields<'_>) -> Self {
        let header = |name| response.first(name).map(<[u8]>::to_vec);
        Self {
            content_type: header("content-type"),
            etag: header("etag"),
            last_modified: header("last-modified"),
            vary: Vary::of(response).ok(),
            length: (response.first("content-length").and_then(fields::number))
                .filter(|_| response.status() != Some(304)),
        }
    }

    fn of_entry(entry: &Entry) -> Self {
        Self {
            length: Some(entry.body.len() as u64),
            ..Self::of(Fields(&entry.head.fields()))
        }
    }

    fn matches(&self, other: &Self) -> bool {
        let mut tags = self.etag.iter().zip(&other.etag);
        self.content_type == other.content_type
            && self.vary == other.vary
            && self.last_modified == other.last_modified
            && tags.all(|(a, b)| weakly_equal(a, b))
            && self.length.zip(other.length).is_none_or(|(a, b)| a == b)
    }

    /// Whether the answer to the anonymous fetch is worth a look.
    pub fn accepts(&self, response: Fields<'_>, length: usize) -> bool {
        match response.status() {
            Some(200) => self.matches(&Self {
                length: Some(length as u64),
                ..Self::of(response)
            }),
            status => status == Some(304),
        }
    }
}

/// A call that a response has made worthwhile. No client waits for its answer, but other requests
/// may wait for its lock.
pub struct AnonymousFetch {
    pub forward: Forward,
    /// Set if the response has no length. Envoy buffers the answer to a call, so it must not be
    /// made until the client's own body has ended within so many bytes.
    pub if_within: Option<usize>,
}

impl<S: SharedData> Cache<S> {
    /// To be called after each response or answer.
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
        let mut likeness = Likeness::of(response);
        likeness.length = response::whole_length(response).or(likeness.length);
        let largest = profile.max_object().min(self.store.max_body());
        if request.can_call
            && is_asset(response)
            && likeness
                .length
                .is_none_or(|length| length <= largest as u64)
            && would_serve(fetch, (request, profile), response, now)
        {
            let if_within = likeness.length.is_none().then_some(largest);
            let forward = self.lead_anonymously(fetch, (request, profile), likeness, now);
            self.anonymous_fetch = forward.map(|forward| AnonymousFetch { forward, if_within });
        }
    }

    /// Takes the lock over from the client's fetch, so that those who wait go on waiting.
    fn lead_anonymously(
        &mut self,
        fetch: &mut Fetch,
        (request, profile): (&Request<'_>, &Profile),
        likeness: Likeness,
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
                Standing::new(&entry.head.freshness, &entry.terms, profile, &anyone, now).is_fresh()
                    && likeness.matches(&Likeness::of_entry(entry))
            };
            if stored.as_ref().is_some_and(|s| is_current(&s.entry)) {
                self.land(fetch, Landing::Done, now);
                return None;
            }
            let is_anothers = fetch.lock.is_none();
            if (view.flight()).is_some_and(|f| f.passes(now) || is_anothers && f.is_under_way(now))
            {
                return None;
            }
            let ticket = view.ticket;
            let Ok(lock) = self.store.lead_once(view, now, profile.collapse_timeout()) else {
                continue;
            };
            // Without a lock, nothing would remember a failure.
            let lock = Some(lock?);
            self.land(fetch, Landing::Done, now);
            return Some(Forward(Plan::Fetch(Box::new(Fetch {
                took_over: false,
                miss: fetch.miss,
                key: fetch.key.clone(),
                ticket,
                requested: now,
                client: anyone,
                held: stored.and_then(|stored| self.hold(stored)),
                lock,
                validating: false,
                anonymous: Some(likeness),
            }))));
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
    let admitted = Anonymous::new(request, &profile.key).with(request, |stranger| {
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
