//! The body bytes that the requests of one worker hold.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How long a body may go on arriving while more than half of the budget is in use. Without this,
/// a few bodies that trickle in could keep it for ever.
const PATIENCE: Duration = Duration::from_secs(30);
/// A body below this part of the budget is let through, so that ordinary requests outlast a flood
/// of large ones. Envoy's own buffer for each connection is larger.
const SMALL_PART: u64 = 4096;

/// Give all exchanges of a worker the same one. The policy sets its size.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    used: Arc<AtomicU64>,
    ceiling: Option<u64>,
}

impl Budget {
    /// For a host with less memory than a policy may count on.
    pub fn within(ceiling: Option<u64>) -> Self {
        Self {
            ceiling,
            ..Self::default()
        }
    }
}

/// One request's part of the [`Budget`], given back however the request ends.
#[derive(Debug)]
pub(super) struct Share {
    budget: Budget,
    bytes: u64,
    crowded_since: Option<Duration>,
}

impl Share {
    pub fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            bytes: 0,
            crowded_since: None,
        }
    }

    pub fn ceiling(&self) -> u64 {
        self.budget.ceiling.unwrap_or(u64::MAX)
    }

    /// Takes `bytes`, and says whether this request has to give way.
    pub fn is_over(&mut self, bytes: usize, limit: u64, now: impl FnOnce() -> Duration) -> bool {
        let total = self.set(bytes);
        if total <= limit / 2 || bytes as u64 <= limit / SMALL_PART {
            self.crowded_since = None;
            return false;
        }
        let now = now();
        total > limit || now.saturating_sub(*self.crowded_since.get_or_insert(now)) > PATIENCE
    }

    /// Returns what all requests hold now.
    pub fn set(&mut self, bytes: usize) -> u64 {
        let change = (bytes as u64).wrapping_sub(self.bytes);
        self.bytes = bytes as u64;
        (self.budget.used.fetch_add(change, Relaxed)).wrapping_add(change)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
