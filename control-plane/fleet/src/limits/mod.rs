//! Envoy's rate limit service. A request is counted against all of its budgets or against none.
//!
//! A budget is one number: the time at which it would be full again. Each request moves that on by
//! its share of the window, and is refused if that lies more than a window ahead (GCRA).

mod memory;
mod service;
mod shared;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use redan_config::store::Location;
use redan_translate::global_rate::Quota;

pub use service::Service;

/// One client's, under one limit.
pub struct Budget {
    /// A hash, since a client may be known by its API key.
    key: u128,
    quota: Quota,
}

enum Counters {
    Memory(Mutex<memory::Counters>),
    Shared(Box<shared::Counters>),
}

/// The counters of global rate limits: in Valkey if the store is there, and otherwise in memory.
pub struct Limits {
    counters: Counters,
    pub allowed: AtomicU64,
    pub refused: AtomicU64,
    pub failed: AtomicU64,
}

impl Limits {
    pub fn new(store: &Location) -> Self {
        let (allowed, refused, failed) = Default::default();
        let counters = match store {
            Location::Shared(server) => {
                Counters::Shared(shared::Counters::new(server.client.clone()).into())
            }
            Location::Memory | Location::File(_) => Counters::Memory(Mutex::default()),
        };
        Self {
            counters,
            allowed,
            refused,
            failed,
        }
    }

    /// The microseconds until the request would be allowed: 0 if it is. `None` if the store failed.
    async fn spend(&self, budgets: &[Budget]) -> Option<u64> {
        let wait = match &self.counters {
            Counters::Memory(counters) => Some(counters.lock().spend(budgets)),
            Counters::Shared(counters) => counters.spend(budgets).await,
        };
        let outcome = match wait {
            Some(0) => &self.allowed,
            Some(_) => &self.refused,
            None => &self.failed,
        };
        outcome.fetch_add(1, Relaxed);
        wait
    }
}
