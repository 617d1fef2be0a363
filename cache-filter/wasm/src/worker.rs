//! The VM's cache. It belongs to no root context, so it stays warm across reconfiguration.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use redan_cache_core::{Cache, SharedData};
use redan_filter_support::shared::{self, Cas};
use redan_filter_support::{Queue, fill_random, now};

use crate::metrics;

const MAINTENANCE_PERIOD: Duration = Duration::from_secs(1);

thread_local! {
    static WORKER: RefCell<Option<Worker>> = const { RefCell::new(None) };
    static MAX_MEMORY_MB: Cell<u32> = const { Cell::new(0) };
}

struct Worker {
    cache: Cache<Envoy>,
    queue_name: String,
    queue: Option<Queue>,
    /// `None` until the first request: Envoy also configures VMs that never serve, and they must
    /// not take a share of the budget.
    maintained: Option<Duration>,
}

pub struct Envoy;

impl SharedData for Envoy {
    fn get(&self, key: &[u8]) -> Option<(Vec<u8>, u32)> {
        shared::get(key).ok().map(|(value, Cas(cas))| (value, cas))
    }

    fn set(&self, key: &[u8], value: &[u8], expected: Option<u32>) -> bool {
        shared::set(key, value, expected.map_or(Cas::ANY, Cas)).is_ok()
    }

    fn enqueue(&self, queue: u32, message: &[u8]) {
        let _ = Queue(queue).send(message);
    }
}

impl Worker {
    fn open() -> Option<Self> {
        let mut random = [[0; 8]; 4];
        fill_random(random.as_flattened_mut()).ok()?;
        let [name, random @ ..] = random.map(u64::from_le_bytes);
        Some(Self {
            cache: Cache::open(Envoy, random)?,
            queue_name: format!("redan.cache.{name:x}"),
            queue: None,
            maintained: None,
        })
    }

    fn maintain(&mut self, now: Duration) {
        // Again each time, because a queue wakes the root context that registered it, and Envoy
        // removes those with their configurations.
        self.queue = Queue::register(self.queue_name.as_bytes()).ok();
        self.cache.listen_on(self.queue.map(|Queue(id)| id));
        self.cache.maintain(MAX_MEMORY_MB.get(), now);
        self.maintained = Some(now);
    }
}

fn with_worker<T>(action: impl FnOnce(&mut Worker, Duration) -> T) -> Option<T> {
    WORKER.with_borrow_mut(|worker| {
        if worker.is_none() {
            *worker = Worker::open();
        }
        let worker = worker.as_mut()?;
        let result = action(worker, now().ok()?);
        metrics::used(worker.cache.take_usage());
        Some(result)
    })
}

/// Runs `action` on behalf of a request; `None` if the host cannot provide a cache or the time.
pub fn with_cache<T>(action: impl FnOnce(&mut Cache<Envoy>, Duration) -> T) -> Option<T> {
    with_worker(|worker, now| {
        if worker.maintained.is_none() {
            worker.maintain(now);
        }
        action(&mut worker.cache, now)
    })
}

/// Applies a new budget, and runs `action` in a VM that may never serve.
pub fn configure<T>(max_memory_mb: u32, action: impl FnOnce(&mut Cache<Envoy>) -> T) -> Option<T> {
    MAX_MEMORY_MB.set(max_memory_mb);
    with_worker(|worker, now| {
        if worker.maintained.is_some() {
            worker.maintain(now);
        }
        action(&mut worker.cache)
    })
}

pub fn maintain_if_due() {
    with_worker(|worker, now| {
        if (worker.maintained).is_some_and(|last| now.abs_diff(last) >= MAINTENANCE_PERIOD) {
            worker.maintain(now);
        }
    });
}

pub fn queue() -> Option<Queue> {
    WORKER.with_borrow(|worker| worker.as_ref()?.queue)
}
