//! The VM's cache. It belongs to no root context, so it stays warm across reconfiguration.

use std::cell::{Cell, RefCell};

use redan_cache_core::{Cache, SharedData};
use redan_filter_support::shared::{self, Cas};
use redan_filter_support::{fill_random, now};

use crate::metrics;

thread_local! {
    static CACHE: RefCell<Option<Cache<Envoy>>> = const { RefCell::new(None) };
    static MAX_MEMORY_MB: Cell<u32> = const { Cell::new(0) };
}

pub struct Envoy;

impl SharedData for Envoy {
    fn get(&self, key: &[u8]) -> Option<(Vec<u8>, u32)> {
        shared::get(key).ok().map(|(value, Cas(cas))| (value, cas))
    }

    fn set(&self, key: &[u8], value: &[u8], expected: Option<u32>) -> bool {
        shared::set(key, value, expected.map_or(Cas::ANY, Cas)).is_ok()
    }
}

/// Runs `action` on the cache; `None` if the host cannot provide one. The VM joins on its first
/// request, because Envoy also configures VMs that never serve, and they must not take a share.
pub fn with_cache<T>(action: impl FnOnce(&mut Cache<Envoy>) -> T) -> Option<T> {
    CACHE.with_borrow_mut(|cache| {
        if cache.is_none() {
            *cache = join();
        }
        let cache = cache.as_mut()?;
        let result = action(cache);
        metrics::used(cache.take_usage());
        Some(result)
    })
}

pub fn set_budget(max_memory_mb: u32) {
    MAX_MEMORY_MB.set(max_memory_mb);
    maintain();
}

pub fn maintain() {
    if CACHE.with_borrow(Option::is_some)
        && let Ok(now) = now()
    {
        with_cache(|cache| cache.maintain(MAX_MEMORY_MB.get(), now));
    }
}

fn join() -> Option<Cache<Envoy>> {
    let mut random = [[0; 8]; 3];
    fill_random(random.as_flattened_mut()).ok()?;
    let random = random.map(u64::from_le_bytes);
    Cache::join(Envoy, random, MAX_MEMORY_MB.get(), now().ok()?)
}
