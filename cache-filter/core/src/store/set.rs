//! One bucket of the index: the entries whose keys hash to it, and what happened to them lately.

use super::entries::{EntryId, Slot};
use super::lock_state::LockState;
use super::record::{Record, Word, take};

/// It does not follow the budget, so that a new budget finds the entries where they were.
pub(super) const SETS: u16 = 4096;
const MAX_USES: u8 = 3;
const REMEMBERED_INVALIDATIONS: usize = 4;

/// The index's note on one entry. The hashes only narrow a search: a hit compares whole keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Way {
    /// Unique to one version of the head, so that any copy can be checked against the index.
    pub id: u64,
    /// The same for the body, which outlasts revalidations.
    pub body: u64,
    pub key: u64,
    pub vary: u64,
    pub selector: u64,
    /// How many purges it is known to have survived.
    pub purges: u64,
    pub bytes: u32,
    /// Which of the set's slots holds it.
    pub slot: u8,
    /// Raised by hits, lowered by eviction passes.
    pub uses: u8,
    /// Nothing has shown yet that it is wanted more than once.
    pub probation: bool,
    /// The filters before the cache have let it through unchanged.
    pub unaltered: bool,
}

impl Way {
    pub fn entry_id(&self, set: u16) -> EntryId {
        let way = self.slot;
        EntryId {
            slot: Slot { set, way },
            head: self.id,
            body: self.body,
        }
    }

    /// Counts a use. False if the count is at its top, so that a hot entry costs no write.
    pub fn touch(&mut self) -> bool {
        let counts = self.uses < MAX_USES;
        self.uses += u8::from(counts);
        counts
    }

    fn ghost(&self) -> u32 {
        ((self.key >> 32) ^ self.selector) as u32
    }

    fn decode(words: [u64; 7]) -> Self {
        let [id, key, vary, selector, rest, body, purges] = words;
        let [.., slot, uses, probation, unaltered] = rest.to_le_bytes();
        Self {
            id,
            body,
            key,
            vary,
            selector,
            purges,
            bytes: rest as u32,
            slot,
            uses,
            probation: probation != 0,
            unaltered: unaltered != 0,
        }
    }

    fn encode(&self) -> [u64; 7] {
        let small = [
            self.slot,
            self.uses,
            self.probation.into(),
            self.unaltered.into(),
        ];
        let rest = u64::from(self.bytes) | u64::from(u32::from_le_bytes(small)) << 32;
        [
            self.id,
            self.key,
            self.vary,
            self.selector,
            rest,
            self.body,
            self.purges,
        ]
    }
}

/// How much a set may hold, and the store's time, by which ghosts fade.
#[derive(Clone, Copy)]
pub(super) struct SetLimits {
    pub ways: usize,
    pub variants: usize,
    pub time: u32,
    pub ghost_life: u32,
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
    /// Entries that were evicted on probation, oldest first: a hash above the time of eviction.
    ghosts: Vec<u64>,
    pub locks: Vec<LockState>,
    /// Oldest first.
    pub ways: Vec<Way>,
}

impl Set {
    pub fn way(&mut self, id: u64) -> Option<&mut Way> {
        self.ways.iter_mut().find(|way| way.id == id)
    }

    /// A response has been stored, so whatever went wrong before is over.
    pub fn forget_outcome(&mut self, lock_id: u64) {
        self.locks
            .retain(|lock| lock.id != lock_id || lock.owner != 0);
    }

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
    pub fn insert(&mut self, new: &mut Way, limits: SetLimits) -> Option<(Vec<Way>, Vec<Way>)> {
        // All variants of a URL share one `Vary`, so at most one can match a request.
        let replaced: Vec<Way> = (self.ways)
            .extract_if(.., |way| {
                way.key == new.key && (way.vary != new.vary || way.selector == new.selector)
            })
            .collect();
        let recent = |ghost: &u64| limits.time.wrapping_sub(*ghost as u32) < limits.ghost_life;
        self.ghosts.retain(recent);
        let returns = (self.ghosts.iter()).any(|ghost| (ghost >> 32) as u32 == new.ghost());
        new.probation = !returns && replaced.is_empty();
        new.uses = replaced.iter().map(|way| way.uses).max().unwrap_or(0);
        let mut evicted = Vec::new();
        while self.ways.iter().filter(|way| way.key == new.key).count() >= limits.variants {
            evicted.push(self.evict_least_used(|way| way.key == new.key)?);
        }
        while self.ways.len() >= limits.ways {
            evicted.push(self.evict_least_used(|_| true)?);
        }
        self.remember(&evicted, limits.time);
        // The lowest free slot, since each slot ever used costs Envoy two keys for good.
        new.slot = (0..=u8::MAX).find(|&slot| self.ways.iter().all(|way| way.slot != slot))?;
        self.ways.push(*new);
        Some((replaced, evicted))
    }

    /// Ages the rest by the victim's count, so that past popularity does not last for ever.
    fn evict_least_used(&mut self, among: impl Fn(&Way) -> bool) -> Option<Way> {
        let candidates = self.ways.iter().enumerate().filter(|(_, way)| among(way));
        let (index, _) = candidates.min_by_key(|(_, way)| (way.uses, !way.probation))?;
        let victim = self.ways.remove(index);
        for way in self.ways.iter_mut().filter(|way| among(way)) {
            way.uses -= victim.uses;
        }
        Some(victim)
    }

    /// A clock hand passes over the entries on probation, or over the others. Unused ones go and
    /// are returned; the rest lose one use and their probation, whose bytes are returned too.
    pub fn sweep(&mut self, probation: bool, time: u32) -> Option<(Vec<Way>, u64)> {
        self.ways.iter().find(|way| way.probation == probation)?;
        let unused = |way: &mut Way| way.probation == probation && way.uses == 0;
        let unused: Vec<_> = self.ways.extract_if(.., unused).collect();
        let mut promoted = 0;
        for way in (self.ways.iter_mut()).filter(|way| way.probation == probation) {
            promoted += u64::from(way.bytes) * u64::from(probation);
            (way.uses, way.probation) = (way.uses - 1, false);
        }
        self.remember(&unused, time);
        Some((unused, promoted))
    }

    fn remember(&mut self, evicted: &[Way], time: u32) {
        let ghost = |way: &Way| u64::from(way.ghost()) << 32 | u64::from(time);
        (self.ghosts).extend(evicted.iter().filter(|way| way.probation).map(ghost));
        let most = 2 * self.ways.len() + 4;
        self.ghosts.drain(..self.ghosts.len().saturating_sub(most));
    }
}

impl Record for Set {
    fn decode(mut words: &[Word]) -> Option<Self> {
        let words = &mut words;
        let [epoch, forgotten, counts] = take(words, 1)?.next()?;
        let count = |index: u32| usize::from((counts >> (16 * index)) as u16);
        Some(Self {
            epoch,
            forgotten,
            invalidated: take(words, count(0))?.collect(),
            ghosts: take(words, count(1))?.map(|[ghost]| ghost).collect(),
            locks: take(words, count(2))?.map(LockState::decode).collect(),
            ways: take(words, words.len() / 7)?.map(Way::decode).collect(),
        })
    }

    fn encode(&self, words: &mut Vec<u64>) {
        let counts = [self.locks.len(), self.ghosts.len(), self.invalidated.len()];
        let counts = counts.iter().fold(0, |all, &n| all << 16 | n as u64);
        words.extend([self.epoch, self.forgotten, counts]);
        words.extend(self.invalidated.as_flattened());
        words.extend(&self.ghosts);
        words.extend(self.locks.iter().flat_map(LockState::encode));
        words.extend(self.ways.iter().flat_map(Way::encode));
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
