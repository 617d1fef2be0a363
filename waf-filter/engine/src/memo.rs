//! Remembers what was found in the names of fields, and in the headers that every client of one make
//! sends alike. They are most of a request's bytes.

use std::sync::{Arc, Weak};

use crate::Plan;
use crate::plan::Chosen;

const SLOTS: usize = 1024;
/// The longest name or value. It bounds a table at about 1 MiB.
const MAX_LEN: usize = 256;

/// Only these headers' values are remembered. They hold no secret, so a quick answer betrays none.
pub(crate) fn is_memoized(name: &[u8]) -> bool {
    matches!(
        name,
        b"host"
            | b"user-agent"
            | b"accept"
            | b"accept-encoding"
            | b"accept-language"
            | b"content-type"
            | b"cache-control"
            | b"pragma"
            | b"priority"
            | b"origin"
            | b"upgrade-insecure-requests"
            | b"x-forwarded-proto"
    ) || name.starts_with(b"sec-fetch-")
        || name.starts_with(b"sec-ch-ua")
}

/// All that a result depends on.
#[derive(Clone, Copy)]
pub(crate) struct MemoKey<'a> {
    pub chosen: &'a Chosen,
    /// Which of the plan's profiles or lenses is asked.
    pub scope: usize,
    pub name: &'a [u8],
    pub value: &'a [u8],
}

#[derive(Debug)]
struct Entry<T> {
    /// It keeps another plan from getting this one's address.
    plan: Weak<Plan>,
    scope: usize,
    name_len: usize,
    text: Box<[u8]>,
    answer: T,
}

/// Each key has a slot for two, and pushes out the older one. A client that sends new values, or
/// colliding ones, only causes the work that there would be without this table.
#[derive(Debug)]
pub(crate) struct Memo<T> {
    entries: Vec<[Option<Entry<T>>; 2]>,
    /// For each slot, some bits of the hash of the last key that was not there.
    missed: Vec<u8>,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            missed: Vec::new(),
        }
    }
}

impl<T> Memo<T> {
    #[inline]
    pub fn get(&self, key: MemoKey<'_>) -> Option<&T> {
        let mut entries = self.entries.get(key.place()?.0)?.iter().flatten();
        let is_same = |entry: &&Entry<T>| {
            let (name, value) = entry
                .text
                .split_at_checked(entry.name_len)
                .unwrap_or_default();
            std::ptr::eq(entry.plan.as_ptr(), key.chosen.plan())
                && entry.scope == key.scope
                && are_equal(name, key.name)
                && are_equal(value, key.value)
        };
        entries.find(is_same).map(|entry| &entry.answer)
    }

    /// Whether a key that is not there has come before. One that comes once pushes out no other.
    pub fn admits(&mut self, key: MemoKey<'_>) -> bool {
        self.missed.resize(SLOTS, 0);
        let replace =
            |(slot, mark)| Some(std::mem::replace(self.missed.get_mut(slot)?, mark) == mark);
        key.place().and_then(replace).unwrap_or(false)
    }

    #[cold]
    pub fn insert(&mut self, key: MemoKey<'_>, answer: T) {
        self.entries.resize_with(SLOTS, Default::default);
        if let Some([newer, older]) = key.place().and_then(|(slot, _)| self.entries.get_mut(slot)) {
            *older = newer.replace(Entry {
                plan: Arc::downgrade(key.chosen.shared_plan()),
                scope: key.scope,
                name_len: key.name.len(),
                text: [key.name, key.value].concat().into(),
                answer,
            });
        }
    }
}

impl MemoKey<'_> {
    pub fn fits(&self) -> bool {
        self.name.len().max(self.value.len()) <= MAX_LEN
    }

    /// Its slot, and more bits of its hash.
    #[inline]
    fn place(&self) -> Option<(usize, u8)> {
        if !self.fits() {
            return None;
        }
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let (words, rest) = self.value.as_chunks();
        let name = self
            .name
            .last_chunk()
            .map_or(0, |end| u32::from_le_bytes(*end));
        let start = self.scope as u64 ^ u64::from(name) << 32;
        let hash = (words.iter()).fold(mix(0, start), |hash, word| {
            mix(hash, u64::from_le_bytes(*word))
        });
        let last = rest
            .iter()
            .fold(1, |word, &byte| word << 8 | u64::from(byte));
        let hash = mix(hash, last);
        Some(((hash >> 40) as usize % SLOTS, (hash >> 56) as u8))
    }
}

/// Wasm's `memcmp` goes a byte at a time.
#[inline]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    let ((a_words, a_rest), (b_words, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    a.len() == b.len()
        && (a_words.iter().zip(b_words))
            .all(|(a, b)| u64::from_ne_bytes(*a) == u64::from_ne_bytes(*b))
        && a_rest.iter().zip(b_rest).all(|(a, b)| a == b)
}
