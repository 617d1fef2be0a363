//! Envoy's rate limit service. A request is counted against all of its budgets or against none.
//!
//! A budget is one number: the time at which it would be full again. Each request moves that on by
//! its share of the window, and is refused if that lies more than a window ahead (GCRA).

mod memory;
mod service;
mod shared;

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::config::store::Location;
use crate::locked;
pub use service::Service;

pub const DOMAIN: &str = "redan";
/// The first entry of a descriptor. Its value starts with the [`Terms`].
pub const LIMIT_KEY: &str = "limit";

#[derive(Clone, Copy)]
pub struct Terms {
    pub requests: u32,
    pub refill_millis: u64,
    pub ipv6_prefix: u8,
}

impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}",
            self.requests, self.refill_millis, self.ipv6_prefix
        )
    }
}

impl Terms {
    fn parse(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.split(' ');
        Some(Self {
            requests: words
                .next()?
                .parse()
                .ok()
                .filter(|requests| *requests > 0)?,
            refill_millis: words.next()?.parse().ok().filter(|millis| *millis > 0)?,
            ipv6_prefix: words.next()?.parse().ok()?,
        })
    }

    /// In microseconds, as is the next.
    fn window(self) -> f64 {
        self.refill_millis as f64 * 1000.0
    }

    fn share(self) -> f64 {
        self.window() / f64::from(self.requests)
    }
}

/// One client's, under one limit.
pub struct Budget {
    /// A hash, since a client may be known by its API key.
    key: u128,
    terms: Terms,
}

enum Counters {
    Memory(Mutex<memory::Counters>),
    Shared(Box<shared::Counters>),
}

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
            Counters::Memory(counters) => Some(locked(counters).spend(budgets)),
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
