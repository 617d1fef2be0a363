//! A few byte strings of the current request that need no second look.

const SLOTS: usize = 64;

/// A set that forgets: each string has one slot, and pushes out the one before it.
pub(crate) struct Recent<'a>([&'a [u8]; SLOTS]);

impl<'a> Recent<'a> {
    pub fn new() -> Self {
        Self([&[]; SLOTS])
    }

    #[inline]
    pub fn contains(&self, text: &[u8]) -> bool {
        // A loop beats a call to `memcmp` on strings this short.
        let is_same = |known: &&[u8]| known.len() == text.len() && known.iter().eq(text);
        self.0.get(slot(text)).is_some_and(is_same)
    }

    #[inline]
    pub fn insert(&mut self, text: &'a [u8]) {
        if let Some(known) = self.0.get_mut(slot(text)) {
            *known = text;
        }
    }
}

#[inline]
fn slot(text: &[u8]) -> usize {
    let byte = |byte: Option<&u8>| usize::from(byte.copied().unwrap_or(0));
    (text.len() * 7 + byte(text.first()) * 3 + byte(text.last())) % SLOTS
}
