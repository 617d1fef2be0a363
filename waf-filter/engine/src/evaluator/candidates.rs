//! For each probe, the names and values of a request that it may match.

use crate::matching::Bits;
use crate::seclang::Side;

/// So many items need no allocation. A request with 1 KB of JSON has fewer.
const INLINE_WORDS: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Candidates {
    /// One more than the probe's index in `items`, or 0.
    positions: Vec<u32>,
    items: Vec<Items>,
}

/// Numbered by [`item`].
#[derive(Debug, Default)]
pub(super) struct Items {
    first: [u64; INLINE_WORDS],
    rest: Bits,
}

static NONE: Items = Items {
    first: [0; INLINE_WORDS],
    rest: Bits::EMPTY,
};

pub(super) fn item(entry: usize, side: Side) -> usize {
    entry * 2 + side as usize
}

impl Candidates {
    pub fn new(probes: usize) -> Self {
        Self {
            positions: vec![0; probes],
            items: Vec::with_capacity(16),
        }
    }

    #[inline]
    pub fn has(&self, probe: u32) -> bool {
        self.positions
            .get(probe as usize)
            .is_some_and(|&position| position != 0)
    }

    #[inline]
    pub fn of(&self, probe: u32) -> &Items {
        let position = self.positions.get(probe as usize).copied().unwrap_or(0);
        self.items
            .get((position as usize).wrapping_sub(1))
            .unwrap_or(&NONE)
    }

    #[inline]
    pub fn add(&mut self, probes: &[u32], item: usize) {
        for &probe in probes {
            let Some(position) = self.positions.get_mut(probe as usize) else {
                continue;
            };
            if *position == 0 {
                self.items.push(Items::default());
                *position = self.items.len() as u32;
            }
            if let Some(items) = self.items.get_mut(*position as usize - 1) {
                items.insert(item);
            }
        }
    }
}

impl Items {
    #[inline]
    pub fn contains(&self, item: usize) -> bool {
        match self.first.get(item / 64) {
            Some(word) => word >> (item % 64) & 1 != 0,
            None => self.rest.contains(item),
        }
    }

    #[inline]
    fn insert(&mut self, item: usize) {
        match self.first.get_mut(item / 64) {
            Some(word) => *word |= 1 << (item % 64),
            None => _ = self.rest.insert(item),
        }
    }
}
