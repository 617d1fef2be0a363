//! The records that exist once: the hash seed, the byte count and the list of workers.

use std::time::Duration;

use super::record::{Record, Word};

/// A worker that has been silent for this long is gone, and its share goes to the others.
const LEASE: Duration = Duration::from_secs(30);

/// The key of the hash that spreads URLs over sets, so that clients cannot aim at one.
#[derive(Default)]
pub(super) struct Seed(pub Option<[u64; 2]>);

impl Record for Seed {
    fn decode(words: &[Word]) -> Option<Self> {
        Some(Self(Some(words.first_chunk()?.map(u64::from_le_bytes))))
    }

    fn encode(&self) -> impl Iterator<Item = u64> {
        self.0.into_iter().flatten()
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Ledger {
    /// The size of all entries in the index, and of those about to enter it.
    pub bytes: u64,
    /// The set at which the next eviction pass starts.
    pub hand: u16,
}

impl Record for Ledger {
    fn decode(words: &[Word]) -> Option<Self> {
        let [bytes, hand] = words.first_chunk()?.map(u64::from_le_bytes);
        let hand = hand as u16;
        Some(Self { bytes, hand })
    }

    fn encode(&self) -> impl Iterator<Item = u64> {
        [self.bytes, self.hand.into()].into_iter()
    }
}

/// Each worker's id and the second at which it was last seen. Envoy does not say how many workers
/// there are, nor that one's VM was replaced.
#[derive(Default)]
pub(super) struct Roster(Vec<[u64; 2]>);

impl Roster {
    /// Renews a worker's lease, and returns how many workers hold one.
    pub fn renew(&mut self, worker: u64, now: Duration) -> u64 {
        let now = now.as_secs();
        self.0
            .retain(|&[id, seen]| id != worker && now.abs_diff(seen) < LEASE.as_secs());
        self.0.push([worker, now]);
        self.0.len() as u64
    }
}

impl Record for Roster {
    fn decode(words: &[Word]) -> Option<Self> {
        let leases = words.as_chunks().0.iter();
        Some(Self(leases.map(|w| w.map(u64::from_le_bytes)).collect()))
    }

    fn encode(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flatten().copied()
    }
}
