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
        // Two overlapping words beat a call to `memcmp` on strings this short.
        let is_same = |known: &&[u8]| match text.len() {
            len if len != known.len() => false,
            8..=16 => ends(known, u64::from_le_bytes) == ends(text, u64::from_le_bytes),
            4..8 => ends(known, u32::from_le_bytes) == ends(text, u32::from_le_bytes),
            _ => known.iter().eq(text),
        };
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

#[inline]
fn ends<const N: usize, T>(text: &[u8], word: fn([u8; N]) -> T) -> Option<(T, T)> {
    Some((word(*text.first_chunk()?), word(*text.last_chunk()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_any_byte_makes_another_string() {
        for len in 1..=20 {
            let (known, mut recent) = (vec![b'a'; len], Recent::new());
            recent.insert(&known);
            assert!(recent.contains(&known));
            for at in 0..len {
                let mut other = known.clone();
                other[at] = b'a' + SLOTS as u8;
                assert!(!recent.contains(&other), "{at} of {len}");
            }
        }
    }
}
