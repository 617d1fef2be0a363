//! The keys that sign puzzles, and how they reach a filter.
//!
//! They go in front of its configuration: `REDANKEY`, the format's number (1) in 4 bytes,
//! little-endian, and the list in postcard. So no policy, stored or exported, holds one.

use serde::{Deserialize, Serialize};

const HEADER: &[u8] = b"REDANKEY\x01\0\0\0";

/// How long a key signs, and the longest that a cookie may last.
pub const PERIOD_SECS: u64 = 86_400;

/// It has no `Debug`, so that it reaches no log.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    /// The period since the Unix epoch from which it signs.
    pub period: u64,
    pub secret: [u8; 32],
}

/// Those whose keys a node should have. It gets the next one early, so that no node meets a
/// cookie whose key it lacks.
pub fn periods(now_secs: u64) -> [u64; 3] {
    let period = now_secs / PERIOD_SECS;
    [period.saturating_sub(1), period, period + 1]
}

/// A node that has been cut off goes on with its last one.
pub(crate) fn signing(keys: &[Key], now_secs: u64) -> Option<&Key> {
    (keys.iter()).min_by_key(|key| key.period.abs_diff(now_secs / PERIOD_SECS))
}

pub fn prepend(keys: &[Key], configuration: &[u8]) -> Vec<u8> {
    let mut all = match keys {
        [] => Vec::new(),
        keys => postcard::to_extend(keys, HEADER.to_vec()).unwrap_or_default(),
    };
    all.extend(configuration);
    all
}

/// The keys, and the rest. `None` if they are damaged.
pub fn split(configuration: &[u8]) -> Option<(Vec<Key>, &[u8])> {
    match configuration.strip_prefix(HEADER) {
        Some(rest) => postcard::take_from_bytes(rest).ok(),
        None => Some((Vec::new(), configuration)),
    }
}
