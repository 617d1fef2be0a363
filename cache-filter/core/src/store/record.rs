//! The shared store's keys, and the framing of their values.
//!
//! Envoy cannot delete a key, so the keys are a fixed set that does not depend on any URL. Every
//! value ends with a format version; a value of an unknown one reads as absent and is written over.

/// Records of version 1 are read too.
const VERSION: u8 = 2;
/// Of heads and bodies.
const PART_VERSION: u8 = 2;

/// A conflict means that another worker made progress, so a few attempts nearly always do.
const ATTEMPTS: usize = 1000;

/// A key-value store that all workers share.
pub trait SharedData {
    /// A key's value, empty if it has none, and a number that changes with each write.
    /// `None` if the store failed.
    fn get(&self, key: &[u8]) -> Option<(Vec<u8>, u32)>;

    /// Writes a value, unless `expected` is given and the key was written since it was read.
    fn set(&self, key: &[u8], value: &[u8], expected: Option<u32>) -> bool;

    /// Sends a message to a worker. One that is lost delays the requests that wait for it.
    fn enqueue(&self, _queue: u32, _message: &[u8]) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    pub set: u16,
    pub way: u8,
}

#[derive(Clone, Copy)]
pub(super) enum Name {
    Seed,
    Ledger,
    Roster,
    BanCount,
    Bans,
    Set(u16),
    Head(Slot),
    Body(Slot),
}

impl Name {
    fn key(self) -> [u8; 4] {
        let (kind, set, way) = match self {
            Self::Seed => (b'k', 0, 0),
            Self::Ledger => (b'l', 0, 0),
            Self::Roster => (b'r', 0, 0),
            Self::BanCount => (b'c', 0, 0),
            Self::Bans => (b'p', 0, 0),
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
    fn decode(version: u8, words: &[Word]) -> Option<Self>;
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

pub(super) struct Records<S>(pub S);

impl<S: SharedData> Records<S> {
    pub fn read<R: Record>(&self, name: Name) -> Option<(R, u32)> {
        let (value, cas) = self.0.get(&name.key())?;
        let record = match value.as_chunks() {
            (words, &[version @ 1..=VERSION]) => R::decode(version, words),
            _ => None,
        };
        Some((record.unwrap_or_default(), cas))
    }

    pub fn write(&self, name: Name, record: &impl Record, cas: u32) -> bool {
        let mut words = Vec::with_capacity(64);
        record.encode(&mut words);
        let mut value = Vec::with_capacity(words.len() * size_of::<Word>() + 1);
        for word in words {
            value.extend_from_slice(&word.to_le_bytes());
        }
        value.push(VERSION);
        self.0.set(&name.key(), &value, Some(cas))
    }

    /// Applies `change` atomically. If it gives `None`, nothing is written.
    pub fn update<R: Record, T>(
        &self,
        name: Name,
        mut change: impl FnMut(&mut R) -> Option<T>,
    ) -> Option<T> {
        for _ in 0..ATTEMPTS {
            let (mut record, cas) = self.read(name)?;
            let result = change(&mut record)?;
            if self.write(name, &record, cas) {
                return Some(result);
            }
        }
        None
    }

    /// A head or a body, if its slot still holds the entry `id`.
    pub fn read_part(&self, name: Name, id: u64) -> Option<Vec<u8>> {
        let (mut value, _) = self.0.get(&name.key())?;
        let part = value.strip_suffix(&[PART_VERSION])?;
        value.truncate(part.strip_suffix(&id.to_le_bytes())?.len());
        Some(value)
    }

    pub fn write_part(&self, name: Name, id: u64, mut part: Vec<u8>) -> bool {
        part.reserve_exact(size_of::<Word>() + 1);
        part.extend(id.to_le_bytes());
        part.push(PART_VERSION);
        self.0.set(&name.key(), &part, None)
    }

    pub fn clear(&self, slot: Slot) {
        for name in [Name::Head(slot), Name::Body(slot)] {
            self.0.set(&name.key(), &[], None);
        }
    }
}
