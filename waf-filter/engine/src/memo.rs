//! Remembers what was found in the headers that every client of one make sends alike. They are most
//! of a GET's bytes.

use std::sync::{Arc, Weak};

use crate::Plan;
use crate::plan::Chosen;

const SLOTS: usize = 2048;
/// The longest name or value. It bounds a table at about 1 MiB.
const MAX_LEN: usize = 256;

/// Only these are remembered. They hold no secret, so a quick answer betrays none.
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

/// Each key has one slot, and pushes out the one before it. A client that sends new values, or
/// colliding ones, only causes the work that there would be without this table.
#[derive(Debug)]
pub(crate) struct HeaderMemo<T>(Vec<Option<Entry<T>>>);

impl<T> Default for HeaderMemo<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> HeaderMemo<T> {
    #[inline]
    pub fn get(&self, key: MemoKey<'_>) -> Option<&T> {
        let entry = self.0.get(key.slot()?)?.as_ref()?;
        let (name, value) = entry.text.split_at_checked(entry.name_len)?;
        let is_same = std::ptr::eq(entry.plan.as_ptr(), key.chosen.plan())
            && entry.scope == key.scope
            && are_equal(name, key.name)
            && are_equal(value, key.value);
        is_same.then_some(&entry.answer)
    }

    #[cold]
    pub fn insert(&mut self, key: MemoKey<'_>, answer: T) {
        self.0.resize_with(SLOTS, || None);
        if let Some(slot) = key.slot().and_then(|slot| self.0.get_mut(slot)) {
            *slot = Some(Entry {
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
    #[inline]
    fn slot(&self) -> Option<usize> {
        if self.name.len().max(self.value.len()) > MAX_LEN {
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
        Some((mix(hash, last) >> 40) as usize % SLOTS)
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
