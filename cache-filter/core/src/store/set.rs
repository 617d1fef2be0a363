//! One bucket of the index: the entries whose keys hash to it, and its recent invalidations.

use super::record::{Record, Word};

const MAX_VARIANTS: usize = 8;
const MAX_USES: u8 = 3;
const REMEMBERED_INVALIDATIONS: usize = 4;

/// The index's note on one entry. The hashes only narrow a search: a hit compares whole keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Way {
    /// Unique to one stored response, so that any copy of it can be checked against the index.
    pub id: u64,
    pub key: u64,
    pub vary: u64,
    pub selector: u64,
    pub bytes: u32,
    /// Which of the set's slots holds it.
    pub slot: u8,
    /// Raised by hits, lowered by eviction passes.
    pub uses: u8,
}

impl Way {
    /// Counts a use. False if the count is at its top, so that a hot entry costs no write.
    pub fn touch(&mut self) -> bool {
        let counts = self.uses < MAX_USES;
        self.uses += u8::from(counts);
        counts
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Set {
    /// How many invalidations there have been.
    pub epoch: u64,
    /// The epoch of the latest invalidation that has dropped out of `invalidated`.
    forgotten: u64,
    /// Key hash and epoch, oldest first. With these, a URL that changes all the time does not keep
    /// its neighbours from being stored.
    invalidated: Vec<[u64; 2]>,
    /// Oldest first.
    pub ways: Vec<Way>,
}

impl Set {
    /// Removes a key's entries, and returns them.
    pub fn invalidate(&mut self, key: u64) -> Vec<Way> {
        self.epoch = self.epoch.saturating_add(1);
        self.invalidated.retain(|&[k, _]| k != key);
        self.invalidated.push([key, self.epoch]);
        if self.invalidated.len() > REMEMBERED_INVALIDATIONS {
            [_, self.forgotten] = self.invalidated.remove(0);
        }
        self.ways.extract_if(.., |way| way.key == key).collect()
    }

    pub fn invalidated_since(&self, key: u64, epoch: u64) -> bool {
        self.forgotten > epoch || self.invalidated.iter().any(|&[k, e]| k == key && e > epoch)
    }

    /// Gives `new` a slot. Returns the entries that it replaces, and those that it pushes out.
    pub fn insert(&mut self, new: &mut Way, capacity: usize) -> Option<(Vec<Way>, Vec<Way>)> {
        // All variants of a URL share one `Vary`, so at most one can match a request.
        let replaced: Vec<Way> = (self.ways)
            .extract_if(.., |way| {
                way.key == new.key && (way.vary != new.vary || way.selector == new.selector)
            })
            .collect();
        new.uses = replaced.iter().map(|way| way.uses).max().unwrap_or(0);
        let mut evicted = Vec::new();
        if self.ways.iter().filter(|way| way.key == new.key).count() >= MAX_VARIANTS {
            evicted.push(self.evict_least_used(|way| way.key == new.key)?);
        }
        while self.ways.len() >= capacity {
            evicted.push(self.evict_least_used(|_| true)?);
        }
        // The lowest free slot, since each slot ever used costs Envoy two keys for good.
        new.slot = (0..=u8::MAX).find(|&slot| self.ways.iter().all(|way| way.slot != slot))?;
        self.ways.push(*new);
        Some((replaced, evicted))
    }

    /// Ages the rest by the victim's count, so that past popularity does not last for ever.
    fn evict_least_used(&mut self, among: impl Fn(&Way) -> bool) -> Option<Way> {
        let candidates = self.ways.iter().enumerate().filter(|(_, way)| among(way));
        let (index, _) = candidates.min_by_key(|(_, way)| way.uses)?;
        let victim = self.ways.remove(index);
        for way in self.ways.iter_mut().filter(|way| among(way)) {
            way.uses -= victim.uses;
        }
        Some(victim)
    }

    /// The clock hand passes: unused entries go, and the others lose one use.
    pub fn sweep(&mut self) -> Vec<Way> {
        let unused = self.ways.extract_if(.., |way| way.uses == 0).collect();
        self.ways.iter_mut().for_each(|way| way.uses -= 1);
        unused
    }
}

impl Record for Set {
    fn decode(words: &[Word]) -> Option<Self> {
        let (header, rest) = words.split_first_chunk()?;
        let [epoch, forgotten, count] = header.map(u64::from_le_bytes);
        let (invalidated, ways) = rest.split_at_checked(count.checked_mul(2)?.try_into().ok()?)?;
        let way = |words: &[Word; 5]| {
            let [id, key, vary, selector, rest] = words.map(u64::from_le_bytes);
            Way {
                id,
                key,
                vary,
                selector,
                bytes: rest as u32,
                slot: (rest >> 32) as u8,
                uses: (rest >> 40) as u8,
            }
        };
        let invalidated = invalidated.as_chunks().0.iter();
        Some(Self {
            epoch,
            forgotten,
            invalidated: invalidated.map(|w| w.map(u64::from_le_bytes)).collect(),
            ways: ways.as_chunks().0.iter().map(way).collect(),
        })
    }

    fn encode(&self) -> impl Iterator<Item = u64> {
        let ways = self.ways.iter().flat_map(|way| {
            let rest = u64::from(way.bytes) | u64::from(way.slot) << 32 | u64::from(way.uses) << 40;
            [way.id, way.key, way.vary, way.selector, rest]
        });
        [self.epoch, self.forgotten, self.invalidated.len() as u64]
            .into_iter()
            .chain(self.invalidated.iter().flatten().copied())
            .chain(ways)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_url_does_not_hold_back_its_neighbours() {
        let mut set = Set::default();
        for _ in 0..100 {
            set.invalidate(1);
        }
        assert!(set.invalidated_since(1, 99));
        assert!(!set.invalidated_since(1, 100));
        assert!(!set.invalidated_since(2, 0));
    }

    #[test]
    fn a_forgotten_invalidation_still_refuses_older_fetches() {
        let mut set = Set::default();
        for key in 0..=REMEMBERED_INVALIDATIONS as u64 {
            set.invalidate(key);
        }
        assert!(set.invalidated_since(0, 0));
    }
}
