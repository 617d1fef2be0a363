//! A request's way through one worker's cache: look up, wait or forward, fill or revalidate.

mod anonymous;
mod fill;
mod forward;
mod lookup;
mod refresh;

use std::time::Duration;

pub use self::anonymous::AnonymousFetch;
pub use self::fill::Fill;
pub use self::forward::{Forward, Handling};
pub use self::lookup::{Decision, Wait};
pub use self::refresh::{Answer, Call};
use crate::purge::Work;
use crate::store::{Receipt, SharedData, Store, Usage};
use crate::{KeyRules, Purge, PurgeLog};

/// One worker's view of the cache. `now` is always the time since the Unix epoch.
pub struct Cache<S> {
    store: Store<S>,
    /// Until the host takes it.
    anonymous_fetch: Option<AnonymousFetch>,
}

impl<S: SharedData> Cache<S> {
    /// It can purge at once. It takes its share of the budget at the first [`Self::maintain`].
    /// `random` must differ in each VM and be unknown to clients.
    pub fn open(shared: S, random: [u64; 3]) -> Option<Self> {
        let store = Store::open(shared, random)?;
        Some(Self {
            store,
            anonymous_fetch: None,
        })
    }

    /// Opens the cache and joins the other workers.
    pub fn join(shared: S, random: [u64; 3], max_memory_mb: u32, now: Duration) -> Option<Self> {
        let mut cache = Self::open(shared, random)?;
        cache.maintain(max_memory_mb, now);
        Some(cache)
    }

    /// Where this worker takes [`crate::Signal`]s, from the next [`Self::maintain`] on.
    pub fn listen_on(&mut self, queue: Option<u32>) {
        self.store.queue = queue;
    }

    /// To be called every second or so: applies the budget, and divides it among the workers.
    pub fn maintain(&mut self, max_memory_mb: u32, now: Duration) {
        self.store.maintain(u64::from(max_memory_mb) << 20, now);
    }

    /// What has changed in the shared store through this worker since the last call.
    pub fn take_usage(&mut self) -> Usage {
        self.store.take_usage()
    }

    /// Notes that the filters before the cache let a stored response through unchanged.
    pub fn vet(&mut self, receipt: Receipt) {
        self.store.vet(receipt);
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
        let mut work = Work::default();
        purges.iter().for_each(|purge| work.add(purge, rules));
        for key in &work.keys {
            self.store.usage.purged += self.store.invalidate(key)?;
        }
        if work.bans.is_empty() && progress.is_none() {
            return Some(true);
        }
        self.store.ban(&work.bans, progress)
    }
}
