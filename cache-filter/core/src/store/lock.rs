//! The cache lock, with which concurrent misses on any worker make one fetch.

use std::time::Duration;

use super::activity::LockRelease;
use super::globals::Workers;
use super::lock_state::{FetchOutcome, LockState};
use super::lookup::SetView;
use super::record::Name;
use super::set::Set;
use super::state::Store;

const MAX_PER_SET: usize = 16;

/// The right to fetch for everyone. It expires, because a VM can trap.
#[derive(Debug)]
pub(crate) struct Lock {
    set: u16,
    id: u64,
    owner: u64,
    /// It was taken over from a stalled fetch.
    pub follows_stall: bool,
}

/// Another worker changed the set after this one looked, so it must look again.
pub(crate) struct Conflict;

impl Store {
    /// Takes the lock, unless the set has no room for one.
    pub fn lock(
        &mut self,
        view: SetView,
        now: Duration,
        lease: Duration,
    ) -> Result<Option<Lock>, Conflict> {
        let failure = view.lock_state().and_then(|state| state.failure(now));
        let last = failure.map_or(FetchOutcome::Done, FetchOutcome::Failed);
        self.acquire(view, now, lease, last)
    }

    /// The same, but if the lease runs out nobody takes over: all then fetch their own.
    pub fn lock_once(
        &mut self,
        view: SetView,
        now: Duration,
        lease: Duration,
    ) -> Result<Option<Lock>, Conflict> {
        self.acquire(view, now, lease, FetchOutcome::HitForPass)
    }

    fn acquire(
        &mut self,
        mut view: SetView,
        now: Duration,
        lease: Duration,
        last: FetchOutcome,
    ) -> Result<Option<Lock>, Conflict> {
        let (id, before) = (view.generation.lock_id, view.lock_state());
        let locks = &mut view.set.locks;
        locks.retain(|state| state.id != id && !state.is_forgotten(now));
        if locks.len() >= MAX_PER_SET {
            match locks.iter().position(|state| !state.is_held(now)) {
                Some(oldest) => _ = locks.remove(oldest),
                None => return Ok(None),
            }
        }
        let owner = self.next_id();
        locks.push(LockState {
            id,
            owner,
            until: now + lease,
            last,
            watched: before.is_some_and(|state| state.watched),
        });
        self.write_back(&view)?;
        Ok(Some(Lock {
            set: view.generation.set,
            id,
            owner,
            follows_stall: before.is_some_and(|state| state.is_handed_over(now)),
        }))
    }

    /// Asks the owner for a [`LockRelease`].
    pub fn watch(&mut self, mut view: SetView) -> Result<(), Conflict> {
        let id = view.generation.lock_id;
        match (view.set.locks.iter_mut()).find(|state| state.id == id && !state.watched) {
            Some(state) => state.watched = true,
            None => return Ok(()),
        }
        self.write_back(&view)
    }

    fn write_back(&self, view: &SetView) -> Result<(), Conflict> {
        let written = (self.records).write(Name::Set(view.generation.set), &view.set, view.cas);
        written.then_some(()).ok_or(Conflict)
    }

    pub fn unlock(&mut self, lock: Lock, outcome: FetchOutcome, now: Duration) {
        let ends_waiting = outcome.ends_waiting();
        let watched = self.records.update(Name::Set(lock.set), |set: &mut Set| {
            let index = set.locks.iter().position(|state| state.id == lock.id)?;
            let state = *set.locks.get(index)?;
            if state.owner != lock.owner {
                // Those who wait for a successor may now find what they came for.
                return (!ends_waiting).then_some(state.watched);
            }
            set.locks.remove(index);
            set.locks.extend(state.after(outcome, now));
            Some(state.watched)
        });
        if watched == Some(true)
            && let Some((workers, _)) = self.records.read::<Workers>(Name::Workers)
        {
            let release = LockRelease {
                lock_id: lock.id,
                ends_waiting,
            };
            (self.activity.releases).extend(workers.queues().map(|queue| (queue, release)));
        }
    }
}
