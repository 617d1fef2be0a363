//! The records that exist once: the hash seed, the byte count, the workers and the purge count.

use std::time::Duration;

use redan_filter_api::QueueId;

use super::record::{Record, Word, take};

/// A worker that has been silent for this long is gone, and its share goes to the others.
const LEASE: Duration = Duration::from_secs(30);

/// The key of the hash that spreads URLs over sets, so that clients cannot aim at one.
#[derive(Default)]
pub(super) struct Seed(pub Option<[u64; 2]>);

impl Record for Seed {
    fn decode(mut words: &[Word]) -> Option<Self> {
        Some(Self(take(&mut words, 1)?.next()))
    }

    fn encode(&self, words: &mut Vec<u64>) {
        words.extend(self.0.iter().flatten());
    }
}

/// The store's size, and the state of eviction.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    /// The size of all entries in the index, and of those about to enter it.
    pub bytes: u64,
    /// How much of that is on probation.
    pub probation: u64,
    /// The bytes ever stored, which is the store's measure of time.
    pub intake: u64,
    /// Where the next eviction pass starts: over established entries, and over those on probation.
    pub hands: [u16; 2],
}

impl Record for Totals {
    fn decode(mut words: &[Word]) -> Option<Self> {
        let [bytes, hands, probation, intake] = take(&mut words, 1)?.next()?;
        Some(Self {
            bytes,
            probation,
            intake,
            hands: [hands as u16, (hands >> 16) as u16],
        })
    }

    fn encode(&self, words: &mut Vec<u64>) {
        let [low, high] = self.hands.map(u64::from);
        words.extend([self.bytes, low | high << 16, self.probation, self.intake]);
    }
}

/// Each worker's id, its queue or 0, and the second at which it was last seen. Envoy does not say
/// how many workers there are, nor that one's VM was replaced.
#[derive(Default)]
pub(super) struct Workers(Vec<[u64; 3]>);

impl Workers {
    /// Renews a worker's lease, and returns how many workers hold one.
    pub fn renew(&mut self, worker: u64, queue: Option<QueueId>, now: Duration) -> u64 {
        let now = now.as_secs();
        self.0
            .retain(|&[id, _, seen]| id != worker && now.abs_diff(seen) < LEASE.as_secs());
        let queue = queue.map_or(0, |queue| u64::from(queue.0) + 1);
        self.0.push([worker, queue, now]);
        self.0.len() as u64
    }

    pub fn queues(&self) -> impl Iterator<Item = QueueId> {
        (self.0.iter())
            .filter_map(|[_, queue, _]| queue.checked_sub(1)?.try_into().ok().map(QueueId))
    }
}

impl Record for Workers {
    fn decode(mut words: &[Word]) -> Option<Self> {
        let count = words.len() / 3;
        Some(Self(take(&mut words, count)?.collect()))
    }

    fn encode(&self, words: &mut Vec<u64>) {
        words.extend(self.0.as_flattened());
    }
}

/// How many lazy purges there have been. It is apart from their list, because every request reads it.
#[derive(Default)]
pub(super) struct PurgeCount(pub u64);

impl Record for PurgeCount {
    fn decode(words: &[Word]) -> Option<Self> {
        Some(Self(u64::from_le_bytes(*words.first()?)))
    }

    fn encode(&self, words: &mut Vec<u64>) {
        words.push(self.0);
    }
}
