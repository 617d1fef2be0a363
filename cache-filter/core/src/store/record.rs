//! The shared store's keys, and the framing of their values.
//!
//! Envoy cannot delete a key, so the keys are a fixed set that does not depend on any URL. Every
//! value ends with a format version; a value of another one reads as absent and is written over.

use std::rc::Rc;

use redan_filter_api::{Cas, SharedStore, update};

use super::entries::Slot;

const VERSION: u8 = 3;

#[derive(Clone, Copy)]
pub(super) enum Name {
    Seed,
    Totals,
    Workers,
    PurgeCount,
    PurgeList,
    Set(u16),
    Head(Slot),
    Body(Slot),
}

impl Name {
    pub fn key(self) -> [u8; 4] {
        let (kind, set, way) = match self {
            Self::Seed => (b'k', 0, 0),
            Self::Totals => (b'l', 0, 0),
            Self::Workers => (b'r', 0, 0),
            Self::PurgeCount => (b'c', 0, 0),
            Self::PurgeList => (b'p', 0, 0),
            Self::Set(set) => (b's', set, 0),
            Self::Head(slot) => (b'h', slot.set, slot.way),
            Self::Body(slot) => (b'b', slot.set, slot.way),
        };
        let [high, low] = set.to_be_bytes();
        [kind, high, low, way]
    }
}

pub(super) type Word = [u8; 8];

/// A value that workers change by compare-and-swap, made of 64-bit little-endian words.
pub(super) trait Record: Default {
    fn decode(words: &[Word]) -> Option<Self>;
    fn encode(&self, words: &mut Vec<u64>);
}

/// Takes `count` groups of `N` words off the front.
pub(super) fn take<'a, const N: usize>(
    words: &mut &'a [Word],
    count: usize,
) -> Option<impl Iterator<Item = [u64; N]> + use<'a, N>> {
    let groups = words.split_off(..count.checked_mul(N)?)?.as_chunks().0;
    Some(groups.iter().map(|group| group.map(u64::from_le_bytes)))
}

pub(super) struct Records(pub Rc<dyn SharedStore>);

impl Records {
    /// `None` if the shared store failed.
    pub fn read<R: Record>(&self, name: Name) -> Option<(R, Cas)> {
        let (value, cas) = self.0.get(&name.key()).ok()?;
        Some((decode(&value), cas))
    }

    pub fn write(&self, name: Name, record: &impl Record, cas: Cas) -> bool {
        self.0.set(&name.key(), &encode(record), cas).is_ok()
    }

    /// Applies `change` atomically. If it gives `None`, nothing is written.
    pub fn update<R: Record, T>(
        &self,
        name: Name,
        mut change: impl FnMut(&mut R) -> Option<T>,
    ) -> Option<T> {
        update(&*self.0, &name.key(), |value| {
            let mut record = decode(value);
            let result = change(&mut record)?;
            Some((encode(&record), result))
        })
    }
}

fn decode<R: Record>(value: &[u8]) -> R {
    match value.as_chunks() {
        (words, [VERSION]) => R::decode(words).unwrap_or_default(),
        _ => R::default(),
    }
}

fn encode(record: &impl Record) -> Vec<u8> {
    let mut words = Vec::with_capacity(64);
    record.encode(&mut words);
    let mut value = Vec::with_capacity(words.len() * size_of::<Word>() + 1);
    for word in words {
        value.extend_from_slice(&word.to_le_bytes());
    }
    value.push(VERSION);
    value
}
