//! A request on its way to the origin, and what its response does to the cache.

use std::rc::Rc;
use std::time::Duration;

use redan_http::conditional::weakly_equal;

use super::anonymous::Likeness;
use super::{Cache, Fill};
use crate::directives::Directives;
use crate::entry::{Entry, Head};
use crate::fields::{self, Field, Fields};
use crate::key::Key;
use crate::response::{self, Candidate};
use crate::reuse::Standing;
use crate::store::{Claim, Landing, Lock, SharedData, Stored, Ticket};
use crate::{Bypass, Hit, Miss, NotStored, Profile, Reason, Request, Source, Trouble};
use crate::{purge, replay};

/// Others may be waiting for it, so it must end in [`Cache::on_response`] or [`Cache::abandon`].
pub struct Forward(pub(super) Plan);

pub(super) enum Plan {
    Bypass(Bypass),
    Fetch(Box<Fetch>),
}

pub(super) struct Fetch {
    pub miss: Miss,
    pub key: Key,
    pub ticket: Ticket,
    pub requested: Duration,
    pub client: Directives,
    /// What is stored, though it would not do without asking.
    pub held: Option<Held>,
    pub lock: Option<Lock>,
    /// Its request has waited for another fetch in vain.
    pub took_over: bool,
    /// The request's conditions are ours, not the client's.
    pub validating: bool,
    /// Set on a fetch without the client's credentials, to what the client got with them.
    pub anonymous: Option<Likeness>,
}

pub(super) struct Held {
    pub stored: Stored,
    pub _claim: Claim,
}

/// What to do with a response beside passing it on.
pub enum Handling {
    Ignore,
    Refuse(NotStored),
    Fill(Box<Fill>),
    /// It answers the client's own condition or HEAD, and has confirmed what is stored.
    Confirmed(Hit),
    /// The client must get this in its place.
    Replace(Hit),
}

impl Forward {
    pub fn bypass(reason: Bypass) -> Self {
        Self(Plan::Bypass(reason))
    }

    pub fn reason(&self) -> Reason {
        match &self.0 {
            Plan::Bypass(bypass) => Reason::Bypass(*bypass),
            Plan::Fetch(fetch) => Reason::Miss(fetch.miss),
        }
    }

    pub fn has_stored(&self) -> bool {
        self.stored().is_some()
    }

    /// Whether there is a stored response that the filters before the cache once left unchanged.
    pub fn is_vetted(&self) -> bool {
        self.stored().is_some_and(Stored::is_vetted)
    }

    /// Makes the request ask whether the stored response is current. `replace` is given the
    /// headers that take the place of the client's conditions.
    pub fn validate(&mut self, request: &Request<'_>, replace: impl FnOnce(&[(&str, &[u8])])) {
        if let Plan::Fetch(fetch) = &mut self.0
            && let Some(held) = fetch.held.as_ref().filter(|_| !request.is_head())
        {
            let conditions: Vec<_> = held.stored.entry.head.conditions().collect();
            fetch.validating = !conditions.is_empty();
            if fetch.validating {
                replace(&conditions);
            }
        }
    }

    pub(super) fn stored(&self) -> Option<&Stored> {
        match &self.0 {
            Plan::Bypass(_) => None,
            Plan::Fetch(fetch) => fetch.stored(),
        }
    }
}

impl Fetch {
    pub fn stored(&self) -> Option<&Stored> {
        self.held.as_ref().map(|held| &held.stored)
    }

    pub fn standing<'a>(
        &'a self,
        entry: &'a Entry,
        profile: &'a Profile,
        now: Duration,
    ) -> Standing<'a> {
        Standing::new(
            &entry.head.freshness,
            &entry.terms,
            profile,
            &self.client,
            now,
        )
    }

    /// Whether a response says that the stored one is current (RFC 9111, 4.3.4 and 4.3.5).
    fn is_confirmed(&self, request: &Request<'_>, response: Fields<'_>) -> bool {
        let Some(Stored { entry, .. }) = self.stored() else {
            return false;
        };
        let own = |name| Some((response.first(name)?, entry.head.header(name)));
        let identifies = || match (own("etag"), own("last-modified")) {
            (Some((new, old)), _) => old.is_some_and(|old| weakly_equal(new, old)),
            (None, Some((new, old))) => Some(new) == old,
            (None, None) => false,
        };
        let length = response.first("content-length").and_then(fields::number);
        match response.status() {
            Some(304) => self.validating || identifies(),
            Some(200) if request.is_head() && entry.head.status == 200 => {
                identifies() && length.is_none_or(|length| length == entry.body.len() as u64)
            }
            _ => false,
        }
    }
}

impl<S: SharedData> Cache<S> {
    /// The entry may be evicted while a request holds it, so it counts as the worker's.
    pub(super) fn hold(&mut self, stored: Stored) -> Option<Held> {
        let mut claim = self.store.claim();
        self.store.grow(&mut claim, stored.entry.footprint()).ok()?;
        Some(Held {
            stored,
            _claim: claim,
        })
    }

    /// Ends a request that got no response from the origin. One that waits for it takes over,
    /// unless it was an anonymous fetch, which is not repeated for a while.
    pub fn abandon(&mut self, forward: Forward, now: Duration) {
        if let Plan::Fetch(mut fetch) = forward.0 {
            let landing = match fetch.anonymous {
                Some(_) => Landing::Pass,
                None => Landing::Done,
            };
            self.land(&mut fetch, landing, now);
        }
    }

    /// Ends a request that Envoy answered itself. Those that wait for it each try their own.
    pub fn release(&mut self, forward: Forward, now: Duration) {
        if let Plan::Fetch(mut fetch) = forward.0 {
            self.land(&mut fetch, Landing::Released, now);
        }
    }

    /// Notes a failure, and gives the stored response if it may be served in its place.
    pub fn on_failure(
        &mut self,
        forward: &mut Forward,
        request: &Request<'_>,
        (status, trouble): (u16, Trouble),
        now: Duration,
    ) -> Option<Hit> {
        let Plan::Fetch(fetch) = &mut forward.0 else {
            return None;
        };
        self.land(fetch, Landing::Failed(trouble), now);
        let stored = fetch.stored()?;
        let standing = fetch.standing(&stored.entry, request.profile?, now);
        // One that refreshes for all must not fare worse than those who get the stale response.
        let covered = standing.covers(trouble) || standing.while_revalidating();
        (covered && self.store.is_intact(stored, fetch.ticket)).then(|| {
            let times = Some((standing.age, standing.lifetime));
            Hit::new(
                stored.entry.clone(),
                request,
                Source::Rescued(fetch.miss, status),
                times,
            )
        })
    }

    /// For a response that is the origin's own. See also [`Self::take_anonymous_fetch`].
    pub fn on_response(
        &mut self,
        forward: Forward,
        request: &Request<'_>,
        response: Fields<'_>,
        now: Duration,
    ) -> Handling {
        if request.is_unsafe() && matches!(response.status(), Some(200..400)) {
            self.invalidate(request, response);
        }
        let (Plan::Fetch(mut fetch), Some(profile)) = (forward.0, request.profile) else {
            return Handling::Ignore;
        };
        if fetch.is_confirmed(request, response)
            && let Some(held) = fetch.held.take()
        {
            let hit = self.revalidate(&mut fetch, &held.stored, (request, profile), response, now);
            return match fetch.validating {
                true => Handling::Replace(hit),
                false => Handling::Confirmed(hit),
            };
        }
        let status = response.status().unwrap_or_default();
        let is_fresh = |stored: &Stored| fetch.standing(&stored.entry, profile, now).is_fresh();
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
            Ok(start) => Handling::Fill(Box::new(Fill::new(*fetch, start))),
            Err(why) => {
                // A stale response that the origin has replaced is of no more use.
                let replaced = !is_error && !matches!(why, NotStored::Head | NotStored::Upstream);
                if let Some(stored) = fetch
                    .stored()
                    .filter(|_| replaced && !fresh && status != 304)
                {
                    self.store.remove(stored);
                }
                if why == NotStored::Credentials && matches!(status, 200 | 206) {
                    self.plan_anonymous_fetch(&mut fetch, (request, profile), response, now);
                }
                self.land(&mut fetch, landing(why), now);
                Handling::Refuse(why)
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
        let headers: Vec<Field<'_>> = replay::updated(&old.head, confirmation);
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
        let renewed = candidate.admit(now).and_then(
            |response::Admitted {
                 head, shareable, ..
             }| {
                if (&head.vary, &head.selector) != (&old.head.vary, &old.head.selector) {
                    return Err(NotStored::Vary);
                } else if superseded || !self.store.is_intact(stored, fetch.ticket) {
                    return Err(NotStored::Invalidated);
                }
                let entry = Rc::new(Entry::new(head, old.body.clone()));
                self.store.renew(stored, entry, fetch.ticket)?;
                Ok(if shareable {
                    Landing::Done
                } else {
                    Landing::Pass
                })
            },
        );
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
        self.land(fetch, renewed.unwrap_or_else(landing), now);
        let source = Source::Revalidated(fetch.miss, renewed.err());
        relay(
            request,
            (old.head.status, Fields(&headers)),
            old.body.clone(),
            source,
        )
    }

    /// RFC 9111, 4.4.
    fn invalidate(&mut self, request: &Request<'_>, response: Fields<'_>) {
        let named = ["location", "content-location"]
            .map(|name| Key::of_reference(request.headers, response.first(name)?));
        let keys = named
            .into_iter()
            .chain([Key::of(request.headers)])
            .flatten();
        for key in keys.flat_map(|key| purge::spellings(key, request.key_rules)) {
            self.store.usage.invalidated += self.store.invalidate(&key).unwrap_or(0);
        }
    }

    pub(super) fn land(&mut self, fetch: &mut Fetch, landing: Landing, now: Duration) {
        let landing = match landing {
            Landing::Released if fetch.anonymous.is_some() => Landing::Pass,
            other => other,
        };
        if let Some(lock) = fetch.lock.take() {
            self.store.land(lock, landing, now);
        }
    }
}

/// What a refusal means for those who wait, and for later requests.
pub(super) fn landing(refusal: NotStored) -> Landing {
    use NotStored::*;
    match refusal {
        Invalidated | CutOff | Upstream => Landing::Done,
        Head | Status | Busy => Landing::Released,
        NoStore | Private | NoCache | SetCookie | Authorization | Credentials | Vary | Stream
        | Unframed | NoLifetime | Expired | TooLarge => Landing::Pass,
    }
}

/// A response for the one client whose request it answers.
pub(super) fn relay(
    request: &Request<'_>,
    (status, headers): (u16, Fields<'_>),
    body: Rc<Vec<u8>>,
    source: Source,
) -> Hit {
    let head = Head {
        status,
        headers: replay::relayed(headers),
        ..Head::default()
    };
    Hit::new(Rc::new(Entry::new(head, body)), request, source, None)
}
