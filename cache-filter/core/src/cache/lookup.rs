//! What to do with a request: serve it, let it wait for another's fetch, or forward it.

use std::time::Duration;

use super::Cache;
use super::forward::{Fetch, Forward, Plan};
use crate::directives::Directives;
use crate::key::Key;
use crate::reuse::Standing;
use crate::store::{Conflict, Found, SharedData, Signal, Stored, View};
use crate::{Bypass, Excuse, Hit, Miss, Profile, Request, Source};

/// How often to look again after another worker got in between, which means that it got on.
pub(super) const ATTEMPTS: usize = 256;
/// How many fetches a request sits through that outlast their lock or store nothing.
const ROUNDS: u32 = 3;
/// How soon a request notices that its signal was lost.
const POLL: Duration = Duration::from_millis(500);
/// The lock on a refresh that nobody waits for.
const REFRESH_LEASE: Duration = Duration::from_secs(5);

pub enum Decision {
    Hit(Hit),
    /// Serve a stale response now, and refresh it with a call.
    Refresh(Hit, Forward),
    /// Pause, and come back with [`Cache::on_wake`].
    Wait(Wait),
    Forward(Forward),
    /// A miss for a client that said `only-if-cached`. The answer is 504.
    Unsatisfiable,
}

/// A request that waits for another's fetch.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// Wake it at a [`Signal`] for this flight,
    pub flight: u64,
    /// or else at this time.
    pub wake_at: Duration,
    miss: Miss,
    deadline: Duration,
    signals: u32,
}

struct Lookup<'a> {
    request: &'a Request<'a>,
    profile: &'a Profile,
    client: Directives,
    key: Key,
    waited: Option<Wait>,
    now: Duration,
}

impl<S: SharedData> Cache<S> {
    pub fn on_request(&mut self, request: &Request<'_>, now: Duration) -> Decision {
        self.decide(request, None, now)
    }

    pub fn on_wake(
        &mut self,
        request: &Request<'_>,
        mut wait: Wait,
        signal: Option<Signal>,
        now: Duration,
    ) -> Decision {
        wait.signals += u32::from(signal.is_some());
        if signal.is_some_and(|signal| signal.released) || wait.signals >= ROUNDS {
            wait.deadline = now;
        }
        self.decide(request, Some(wait), now)
    }

    fn decide(&mut self, request: &Request<'_>, waited: Option<Wait>, now: Duration) -> Decision {
        let lookup = request.admit().and_then(|(profile, client)| {
            let key = Key::of(request.headers).ok_or(Bypass::Url)?;
            Ok(Lookup {
                request,
                profile,
                client,
                key: key.under(&profile.key),
                waited,
                now,
            })
        });
        (lookup.and_then(|lookup| self.look_up(&lookup)))
            .unwrap_or_else(|bypass| Decision::Forward(Forward::bypass(bypass)))
    }

    fn look_up(&mut self, lookup: &Lookup<'_>) -> Result<Decision, Bypass> {
        for _ in 0..ATTEMPTS {
            let seen = self.store.find(&lookup.key, |v| v.selector(lookup.request));
            let (found, view) = seen.ok_or(Bypass::Unavailable)?;
            if let Ok(decision) = self.judge(lookup, found, view) {
                return Ok(decision);
            }
        }
        Err(Bypass::Unavailable)
    }

    fn judge(
        &mut self,
        lookup: &Lookup<'_>,
        found: Found,
        view: View,
    ) -> Result<Decision, Conflict> {
        let Lookup { request, now, .. } = *lookup;
        let stored = match found {
            Found::Nothing => return self.miss(lookup, Miss::Uri, None, view),
            Found::OtherVariants => return self.miss(lookup, Miss::Vary, None, view),
            Found::Entry(stored) => stored,
        };
        let entry = stored.entry.clone();
        // What a stranger got is no answer for a user, unless the origin says that it is.
        if !entry.terms.directives.overrides_authorization() && request.is_authorized() {
            return self.miss(lookup, Miss::Request, None, view);
        }
        let standing = lookup.standing(&stored);
        let times = Some((standing.age, standing.lifetime));
        let hit = |source| Hit::new(entry.clone(), request, source, times);
        match (standing.acceptable(), lookup.waited) {
            (Some(Source::Fresh), Some(wait)) => {
                return Ok(Decision::Hit(hit(Source::Collapsed(wait.miss))));
            }
            (Some(source), _) => return Ok(Decision::Hit(hit(source))),
            (None, _) if standing.is_fresh() => {
                return self.miss(lookup, Miss::Request, Some(stored), view);
            }
            (None, _) => {}
        }
        // Either a fetch is under way, or the origin is being left alone after a failure.
        let occupied = (view.flight()).filter(|flight| now < flight.until && !flight.passes(now));
        if standing.while_revalidating() {
            let stale = hit(Source::Stale(Excuse::WhileRevalidate));
            return match occupied.is_some() || lookup.client.only_if_cached {
                true => Ok(Decision::Hit(stale)),
                false => self.refresh(lookup, stale, stored, view),
            };
        }
        let trouble = occupied.and_then(|flight| flight.trouble(now));
        if trouble.is_some_and(|trouble| standing.covers(trouble)) {
            return Ok(Decision::Hit(hit(Source::Stale(Excuse::IfError))));
        }
        self.miss(lookup, Miss::Stale, Some(stored), view)
    }

    /// Starts the one refresh of a response that everyone else gets stale meanwhile.
    fn refresh(
        &mut self,
        lookup: &Lookup<'_>,
        stale: Hit,
        stored: Stored,
        view: View,
    ) -> Result<Decision, Conflict> {
        let request = lookup.request;
        // The answer to a HEAD could not replace what is stored.
        if request.is_head() && !request.can_call {
            return Ok(Decision::Hit(stale));
        }
        let mut fetch = self.fetch(lookup, Miss::Stale, Some(stored), &view);
        let lease = lookup.profile.collapse_timeout().max(REFRESH_LEASE);
        fetch.lock = self.store.lead(view, lookup.now, lease)?;
        let forward = Forward(Plan::Fetch(Box::new(fetch)));
        Ok(match request.can_call {
            true => Decision::Refresh(stale, forward),
            false => Decision::Forward(forward),
        })
    }

    fn miss(
        &mut self,
        lookup: &Lookup<'_>,
        miss: Miss,
        stored: Option<Stored>,
        view: View,
    ) -> Result<Decision, Conflict> {
        let Lookup { request, now, .. } = *lookup;
        if lookup.client.only_if_cached {
            return Ok(Decision::Unsatisfiable);
        }
        let (timeout, flight) = (lookup.profile.collapse_timeout(), view.flight());
        let deadline = (lookup.waited).map_or(now + ROUNDS * timeout, |wait| wait.deadline);
        let collapses = now < deadline
            && lookup.could_share(stored.as_ref())
            && !flight.is_some_and(|flight| flight.passes(now));
        if let Some(flight) = flight.filter(|flight| collapses && flight.is_under_way(now)) {
            let wait = Wait {
                flight: view.ticket.flight,
                wake_at: flight.until.min(deadline).min(now + POLL),
                miss: lookup.waited.map_or(miss, |wait| wait.miss),
                signals: lookup.waited.map_or(0, |wait| wait.signals),
                deadline,
            };
            return self.store.watch(view).map(|()| Decision::Wait(wait));
        }
        // Nobody waits for a request whose answer is unlikely to be stored.
        let fills = !request.is_head() && (stored.is_some() || !request.is_partial());
        let mut fetch = self.fetch(lookup, miss, stored, &view);
        if collapses && fills {
            fetch.lock = self.store.lead(view, now, timeout)?;
        }
        Ok(Decision::Forward(Forward(Plan::Fetch(Box::new(fetch)))))
    }

    fn fetch(
        &mut self,
        lookup: &Lookup<'_>,
        miss: Miss,
        stored: Option<Stored>,
        view: &View,
    ) -> Fetch {
        Fetch {
            took_over: lookup.waited.is_some_and(|wait| wait.signals > 0),
            miss,
            key: lookup.key.clone(),
            ticket: view.ticket,
            requested: lookup.now,
            client: lookup.client,
            held: stored.and_then(|stored| self.hold(stored)),
            lock: None,
            validating: false,
            anonymous: None,
        }
    }
}

impl Lookup<'_> {
    fn standing<'a>(&'a self, stored: &'a Stored) -> Standing<'a> {
        let entry = &stored.entry;
        Standing::new(
            &entry.head.freshness,
            &entry.terms,
            self.profile,
            &self.client,
            self.now,
        )
    }

    /// Whether a response that another request fetches is likely to do for this one.
    fn could_share(&self, stored: Option<&Stored>) -> bool {
        !self.request.is_authorized()
            && !self.client.no_cache
            && self.client.max_age != Some(Duration::ZERO)
            && stored.is_none_or(|stored| !self.standing(stored).lifetime.is_zero())
    }
}
