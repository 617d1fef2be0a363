//! The shared store's keys, and the framing of their values.
//!
//! Envoy cannot delete a key, so the keys are a fixed set that does not depend on any URL. Every
//! value ends with a format version; a value of another version reads as absent and is written over.

const VERSION: u8 = 1;

/// A conflict means that another worker made progress, so a few attempts nearly always do.
const ATTEMPTS: usize = 1000;

/// A key-value store that all workers share.
pub trait SharedData {
    /// A key's value, empty if it has none, and a number that changes with each write.
    /// `None` if the store failed.
    fn get(&self, key: &[u8]) -> Option<(Vec<u8>, u32)>;

    /// Writes a value, unless `expected` is given and the key was written since it was read.
    fn set(&self, key: &[u8], value: &[u8], expected: Option<u32>) -> bool;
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
            Self::Set(set) => (b's', set, 0),
            Self::Head(slot) => (b'h', slot.set, slot.way),
            Self::Body(slot) => (b'b', slot.set, slot.way),
        };
        let [high, low] = set.to_be_bytes();
        [kind, high, low, way]
    }
}

pub(super) type Word = [u8; 8];

/// A small value that workers change by compare-and-swap, made of 64-bit little-endian words.
pub(super) trait Record: Default {
    fn decode(words: &[Word]) -> Option<Self>;
    fn encode(&self) -> impl Iterator<Item = u64>;
}

pub(super) struct Records<S>(pub S);

impl<S: SharedData> Records<S> {
    pub fn read<R: Record>(&self, name: Name) -> Option<(R, u32)> {
        let (value, cas) = self.0.get(&name.key())?;
        let words = value.strip_suffix(&[VERSION]).map(|v| v.as_chunks().0);
        Some((words.and_then(R::decode).unwrap_or_default(), cas))
    }

    pub fn write(&self, name: Name, record: &impl Record, cas: u32) -> bool {
        let mut value: Vec<u8> = record.encode().flat_map(u64::to_le_bytes).collect();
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
        let part = value.strip_suffix(&[VERSION])?;
        value.truncate(part.strip_suffix(&id.to_le_bytes())?.len());
        Some(value)
    }

    pub fn write_part(&self, name: Name, id: u64, mut part: Vec<u8>) -> bool {
        part.reserve_exact(size_of::<Word>() + 1);
        part.extend(id.to_le_bytes());
        part.push(VERSION);
        self.0.set(&name.key(), &part, None)
    }

    pub fn clear(&self, slot: Slot) {
        for name in [Name::Head(slot), Name::Body(slot)] {
            self.0.set(&name.key(), &[], None);
        }
    }
}
