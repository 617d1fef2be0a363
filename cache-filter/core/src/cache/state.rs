//! One worker's cache, and what is done to it outside any request.

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use redan_filter_api::{QueueId, SharedStore};

use super::forward::{AnonymousFetch, Fetch, Pinned};
use crate::config::{KeyRules, Purge, PurgeLog};
use crate::purge::PurgePlan;
use crate::store::{Activity, BodyId, EntryStore, FetchOutcome, Store, Stored};

/// One worker's view of the cache. `now` is always the time since the Unix epoch.
pub struct Cache {
    pub(super) store: Store,
    /// Until the caller takes it.
    pub(super) anonymous_fetch: Option<AnonymousFetch>,
}

impl Cache {
    /// It can purge at once. It takes its share of the budget at the first [`Self::maintain`].
    /// `random` must differ in each worker and be unknown to clients. `None` if `shared` failed.
    pub fn open(
        shared: Rc<dyn SharedStore>,
        entries: Box<dyn EntryStore>,
        random: [u64; 3],
    ) -> Option<Self> {
        Some(Self {
            store: Store::open(shared, entries, random)?,
            anonymous_fetch: None,
        })
    }

    /// To be called every second or so: applies the budget, divides it among the workers, and tells
    /// them the queue on which this one takes [`crate::LockRelease`]s.
    pub fn maintain(&mut self, max_memory_mb: u32, queue: Option<QueueId>, now: Duration) {
        (self.store).maintain(u64::from(max_memory_mb) << 20, queue, now);
    }

    /// To be called after every other method: until then, waiting requests are not told.
    pub fn take_activity(&mut self) -> Activity {
        mem::take(&mut self.store.activity)
    }

    /// Notes that the filters before the cache let a stored response through unchanged.
    pub fn mark_unaltered(&mut self, body: BodyId) {
        self.store.mark_unaltered(body);
    }

    /// On return, no worker serves what the purges name. `None` if the shared store failed.
    pub fn purge(&mut self, purges: &[Purge], rules: &[KeyRules]) -> Option<()> {
        self.carry_out(purges, rules, None).map(drop)
    }

    /// Applies those of a log's purges that are new to this Envoy, and counts them.
    pub fn catch_up(&mut self, log: &PurgeLog, rules: &[KeyRules]) -> Option<usize> {
        let (dropped, applied) = (u64::from(log.dropped), self.store.applied(&log.id)?);
        let new = match applied.checked_sub(dropped) {
            Some(known) => log.entries.get(known as usize..).unwrap_or_default(),
            None => &[Purge::All],
        };
        let progress = (log.id.as_str(), dropped + log.entries.len() as u64);
        let is_news = !new.is_empty() && self.carry_out(new, rules, Some(progress))?;
        Some(if is_news { new.len() } else { 0 })
    }

    fn carry_out(
        &mut self,
        purges: &[Purge],
        rules: &[KeyRules],
        progress: Option<(&str, u64)>,
    ) -> Option<bool> {
        let mut plan = PurgePlan::default();
        purges.iter().for_each(|purge| plan.add(purge, rules));
        for key in &plan.keys {
            self.store.activity.purged += self.store.invalidate(key)?;
        }
        if plan.lazy.is_empty() && progress.is_none() {
            return Some(true);
        }
        self.store.add_purges(&plan.lazy, progress)
    }

    /// The entry may be evicted while a request holds it, so it counts as the worker's.
    pub(super) fn pin(&mut self, stored: Stored) -> Option<Pinned> {
        let mut reservation = self.store.empty_reservation();
        (self
            .store
            .resize(&mut reservation, stored.entry.footprint()))
        .ok()?;
        Some(Pinned {
            stored,
            _reservation: reservation,
        })
    }

    pub(super) fn unlock(&mut self, fetch: &mut Fetch, outcome: FetchOutcome, now: Duration) {
        let outcome = match outcome {
            FetchOutcome::Unshared if fetch.anonymous.is_some() => FetchOutcome::HitForPass,
            other => other,
        };
        if let Some(lock) = fetch.lock.take() {
            self.store.unlock(lock, outcome, now);
        }
    }
}
