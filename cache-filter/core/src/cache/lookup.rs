//! What to do with a request: serve it, let it wait for another's fetch, or forward it.

use std::time::Duration;

use super::forward::{Fetch, Forward};
use super::state::Cache;
use crate::config::Profile;
use crate::directives::Directives;
use crate::hit::Hit;
use crate::key::Key;
use crate::request::Request;
use crate::reuse::Reuse;
use crate::status::{Bypass, CacheStatus, Miss, StaleReason};
use crate::store::{Conflict, Found, LockRelease, SetView, Stored};

/// How often to look again after another worker got in between, which means that it got on.
pub(super) const ATTEMPTS: usize = 256;
/// How many fetches a request sits through that outlast their lock or store nothing.
const ROUNDS: u32 = 3;
/// How soon a request notices that a [`LockRelease`] was lost.
const POLL: Duration = Duration::from_millis(500);
/// The lock on a refresh that nobody waits for.
const REFRESH_LEASE: Duration = Duration::from_secs(5);

/// What to do with a request.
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
    /// Wake it at a [`LockRelease`] for this lock,
    pub lock_id: u64,
    /// or else at this time.
    pub wake_at: Duration,
    miss: Miss,
    deadline: Duration,
    releases: u32,
}

struct Lookup<'a> {
    request: &'a Request<'a>,
    profile: &'a Profile,
    client: Directives,
    key: Key,
    waited: Option<Wait>,
    now: Duration,
}

impl Cache {
    /// The first step of each request.
    pub fn on_request(&mut self, request: &Request<'_>, now: Duration) -> Decision {
        self.decide(request, None, now)
    }

    /// Looks again for a request that waited. `release` is `None` if its time is up.
    pub fn on_wake(
        &mut self,
        request: &Request<'_>,
        mut wait: Wait,
        release: Option<LockRelease>,
        now: Duration,
    ) -> Decision {
        wait.releases += u32::from(release.is_some());
        if release.is_some_and(|release| release.ends_waiting) || wait.releases >= ROUNDS {
            wait.deadline = now;
        }
        self.decide(request, Some(wait), now)
    }

    fn decide(&mut self, request: &Request<'_>, waited: Option<Wait>, now: Duration) -> Decision {
        let lookup = request.check_cacheable().and_then(|(profile, client)| {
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
            if let Ok(decision) = self.decide_on(lookup, found, view) {
                return Ok(decision);
            }
        }
        Err(Bypass::Unavailable)
    }

    fn decide_on(
        &mut self,
        lookup: &Lookup<'_>,
        found: Found,
        view: SetView,
    ) -> Result<Decision, Conflict> {
        let Lookup { request, now, .. } = *lookup;
        let stored = match found {
            Found::Nothing => return self.miss(lookup, Miss::Uri, None, view),
            Found::OtherVariants => return self.miss(lookup, Miss::Vary, None, view),
            Found::Entry(stored) => stored,
        };
        let entry = stored.entry.clone();
        // What a stranger got is no answer for a user, unless the origin says that it is.
        if !entry.caching.directives.overrides_authorization() && request.is_authorized() {
            return self.miss(lookup, Miss::Request, None, view);
        }
        let reuse = lookup.reuse(&stored);
        let times = Some((reuse.age, reuse.lifetime));
        let hit = |status| Hit::new(entry.clone(), request, status, times);
        match (reuse.acceptable(), lookup.waited) {
            (Some(CacheStatus::Fresh), Some(wait)) => {
                return Ok(Decision::Hit(hit(CacheStatus::Collapsed(wait.miss))));
            }
            (Some(status), _) => return Ok(Decision::Hit(hit(status))),
            (None, _) if reuse.is_fresh() => {
                return self.miss(lookup, Miss::Request, Some(stored), view);
            }
            (None, _) => {}
        }
        // Either a fetch is under way, or the origin is being left alone after a failure.
        let occupied = (view.lock_state()).filter(|state| {
            now < state.until && !state.is_hit_for_pass(now) && !state.is_handed_over(now)
        });
        if reuse.while_revalidating() {
            let stale = hit(CacheStatus::Stale(StaleReason::WhileRevalidate));
            return match occupied.is_some() || lookup.client.only_if_cached {
                true => Ok(Decision::Hit(stale)),
                false => self.refresh(lookup, stale, stored, view),
            };
        }
        let failure = occupied.and_then(|state| state.failure(now));
        if failure.is_some_and(|failure| reuse.covers(failure)) {
            return Ok(Decision::Hit(hit(CacheStatus::Stale(StaleReason::IfError))));
        }
        self.miss(lookup, Miss::Stale, Some(stored), view)
    }

    /// Starts the one refresh of a response that everyone else gets stale meanwhile.
    fn refresh(
        &mut self,
        lookup: &Lookup<'_>,
        stale: Hit,
        stored: Stored,
        view: SetView,
    ) -> Result<Decision, Conflict> {
        let request = lookup.request;
        // The answer to a HEAD could not replace what is stored.
        if request.is_head() && !request.can_call {
            return Ok(Decision::Hit(stale));
        }
        let mut fetch = self.fetch(lookup, Miss::Stale, Some(stored), &view);
        let lease = lookup.profile.collapse_timeout().max(REFRESH_LEASE);
        fetch.lock = self.store.lock(view, lookup.now, lease)?;
        let forward = Forward::fetch(fetch);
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
        view: SetView,
    ) -> Result<Decision, Conflict> {
        let Lookup { request, now, .. } = *lookup;
        if lookup.client.only_if_cached {
            return Ok(Decision::Unsatisfiable);
        }
        let (timeout, state) = (lookup.profile.collapse_timeout(), view.lock_state());
        let deadline = (lookup.waited).map_or(now + ROUNDS * timeout, |wait| wait.deadline);
        let collapses = now < deadline
            && lookup.could_share(stored.as_ref())
            && !state.is_some_and(|state| state.is_hit_for_pass(now));
        if let Some(state) = state.filter(|state| collapses && state.is_held(now)) {
            let wait = Wait {
                lock_id: view.generation.lock_id,
                wake_at: state.until.min(deadline).min(now + POLL),
                miss: lookup.waited.map_or(miss, |wait| wait.miss),
                releases: lookup.waited.map_or(0, |wait| wait.releases),
                deadline,
            };
            return self.store.watch(view).map(|()| Decision::Wait(wait));
        }
        // Nobody waits for a request whose answer is unlikely to be stored.
        let fills = !request.is_head() && (stored.is_some() || !request.is_partial());
        let mut fetch = self.fetch(lookup, miss, stored, &view);
        if collapses && fills {
            fetch.lock = self.store.lock(view, now, timeout)?;
        }
        Ok(Decision::Forward(Forward::fetch(fetch)))
    }

    fn fetch(
        &mut self,
        lookup: &Lookup<'_>,
        miss: Miss,
        stored: Option<Stored>,
        view: &SetView,
    ) -> Fetch {
        Fetch {
            miss,
            key: lookup.key.clone(),
            generation: view.generation,
            requested: lookup.now,
            client: lookup.client,
            pinned: stored.and_then(|stored| self.pin(stored)),
            lock: None,
            validating: false,
            anonymous: None,
        }
    }
}

impl Lookup<'_> {
    fn reuse<'a>(&'a self, stored: &'a Stored) -> Reuse<'a> {
        Reuse::of(&stored.entry, self.profile, &self.client, self.now)
    }

    /// Whether a response that another request fetches is likely to do for this one.
    fn could_share(&self, stored: Option<&Stored>) -> bool {
        !self.request.is_authorized()
            && !self.client.no_cache
            && self.client.max_age != Some(Duration::ZERO)
            && stored.is_none_or(|stored| !self.reuse(stored).lifetime.is_zero())
    }
}
