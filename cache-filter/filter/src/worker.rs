//! What one worker keeps. It belongs to no configuration, so it stays warm across them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Weak;
use std::time::Duration;

use redan_cache_core::{
    Allowance, Cache, EntryStore, Fill, Forward, NotStored, SerializedEntries, SharedEntries,
};
use redan_filter_api::{QueueId, Runtime, StreamId};

use crate::calls::{Caller, PendingCalls};
use crate::metrics::CacheMetrics;
use crate::pacing::PacedBodies;
use crate::settings::Settings;

const MAINTENANCE_PERIOD: Duration = Duration::from_secs(1);
/// Beyond this, a worker lets requests pass without the cache. It is 60,000 ordinary ones.
const MAX_HEAD_BYTES: usize = 128 << 20;

pub struct Worker {
    cache: Cache,
    /// Of the plugin that started last.
    pub newest: Weak<Settings>,
    max_memory_mb: u32,
    /// `None` until the first request: Envoy also configures workers that never serve, and they
    /// must not take a share of the budget.
    maintained: Option<Duration>,
    queue_name: String,
    /// Where other workers say that they have released a cache lock.
    pub queue: Option<QueueId>,
    pub metrics: CacheMetrics,
    pub heads: Allowance,
    pub calls: PendingCalls,
    pub paced: PacedBodies,
    /// The streams that wait for a cache lock, by its id, each with when to wake it in any case.
    pub waiters: BTreeMap<(u64, StreamId), Duration>,
    /// The streams whose response may stall, each with whether a chunk has come since the last tick.
    pub fills: BTreeMap<StreamId, bool>,
}

impl Worker {
    /// `None` if the host failed.
    pub fn open(host: &impl Runtime) -> Option<Self> {
        let mut random = [[0; 8]; 4];
        host.fill_random(random.as_flattened_mut()).ok()?;
        let [name, random @ ..] = random.map(u64::from_le_bytes);
        let shared = Rc::new(host.clone());
        let entries: Box<dyn EntryStore> = match host.shared::<SharedEntries>() {
            Some(entries) => Box::new(entries),
            None => Box::new(SerializedEntries::new(shared.clone())),
        };
        Some(Self {
            cache: Cache::open(shared, entries, random)?,
            newest: Weak::new(),
            max_memory_mb: 0,
            maintained: None,
            queue_name: format!("redan.cache.{name:x}"),
            queue: None,
            metrics: CacheMetrics::new(host),
            heads: Allowance::new(MAX_HEAD_BYTES),
            calls: PendingCalls::default(),
            paced: PacedBodies::default(),
            waiters: BTreeMap::new(),
            fills: BTreeMap::new(),
        })
    }

    /// Runs `action`, and then reports what it did and tells those who waited for it.
    pub fn with_cache<T>(
        &mut self,
        host: &impl Runtime,
        action: impl FnOnce(&mut Cache) -> T,
    ) -> T {
        let result = action(&mut self.cache);
        self.publish_activity(host);
        result
    }

    fn publish_activity(&mut self, host: &impl Runtime) {
        let activity = self.cache.take_activity();
        self.metrics.record(host, &activity);
        for (queue, release) in activity.releases {
            let _ = host.enqueue(queue, &release.encode());
        }
    }

    /// Takes a share of the budget, unless this worker has one.
    pub fn start_serving(&mut self, host: &impl Runtime) {
        if self.maintained.is_none() {
            self.maintain(host, host.now());
        }
    }

    pub fn set_budget(&mut self, host: &impl Runtime, max_memory_mb: u32) {
        self.max_memory_mb = max_memory_mb;
        if self.maintained.is_some() {
            self.maintain(host, host.now());
        }
    }

    pub fn maintain_if_due(&mut self, host: &impl Runtime, now: Duration) {
        if (self.maintained).is_some_and(|last| now.abs_diff(last) >= MAINTENANCE_PERIOD) {
            self.maintain(host, now);
        }
    }

    fn maintain(&mut self, host: &impl Runtime, now: Duration) {
        // Again each time, because a queue wakes the plugin that registered it, and Envoy removes
        // those with their configurations.
        self.queue = host.register_queue(&self.queue_name).ok();
        self.cache.maintain(self.max_memory_mb, self.queue, now);
        self.maintained = Some(now);
        self.publish_activity(host);
    }

    /// Makes a call for which no client waits. Envoy ends a replaced plugin's calls with its last
    /// stream, so a request from before a reload leaves the call to the newest plugin's timer.
    pub fn call_in_background(&mut self, host: &impl Runtime, caller: Caller, forward: Forward) {
        if caller.has_settings(&self.newest) {
            self.call_now(host, caller, forward);
        } else {
            self.calls.defer(caller, forward, host.now());
        }
    }

    pub fn call_now(&mut self, host: &impl Runtime, caller: Caller, forward: Forward) {
        if let Err(forward) = self.calls.start(host, caller, forward, None) {
            self.abandon(host, forward);
        }
    }

    pub fn abandon(&mut self, host: &impl Runtime, forward: Forward) {
        self.with_cache(host, |cache| cache.abandon(forward, host.now()));
    }

    pub fn give_up(&mut self, host: &impl Runtime, fill: Fill, why: NotStored) {
        self.metrics.not_stored(host, why);
        self.with_cache(host, |cache| cache.give_up(fill, why, host.now()));
    }
}
