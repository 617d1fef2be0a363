//! An exact LRU whose every byte holds a response: keys and bookkeeping are free.

use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub struct Lru {
    budget: usize,
    used: usize,
    clock: u64,
    last_use: HashMap<usize, u64>,
    /// The key and the size of each entry, by its last use.
    entries: BTreeMap<u64, (usize, usize)>,
}

impl Lru {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            ..Self::default()
        }
    }

    /// Whether the key was stored. Afterwards it is, if it fits at all.
    pub fn hits(&mut self, key: usize, bytes: usize) -> bool {
        if bytes > self.budget {
            return false;
        }
        self.clock += 1;
        let earlier = self.last_use.insert(key, self.clock);
        let found = earlier.and_then(|time| self.entries.remove(&time));
        self.entries.insert(self.clock, (key, bytes));
        self.used = self.used + bytes - found.map_or(0, |(_, bytes)| bytes);
        while self.used > self.budget
            && let Some((_, (oldest, bytes))) = self.entries.pop_first()
        {
            self.last_use.remove(&oldest);
            self.used -= bytes;
        }
        found.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_leave_until_the_bytes_fit() {
        let mut lru = Lru::new(10);
        for (step, (key, bytes, is_hit)) in [
            (1, 4, false),
            (2, 3, false),
            (3, 3, false),
            (1, 4, true),
            (9, 11, false),
            (4, 6, false),
            (1, 4, true),
            (4, 6, true),
            (3, 3, false),
            (4, 6, true),
            (1, 4, false),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(lru.hits(key, bytes), is_hit, "step {step}");
        }
    }
}
