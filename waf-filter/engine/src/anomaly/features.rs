//! All that a model sees of a value: the kinds of its characters, and its length in powers of two.
//!
//! Their numbers are part of a model's stored format.

use std::fmt;

const KINDS: [&str; 7] = [
    "lower-case letters",
    "capitals",
    "digits",
    "spaces",
    "line breaks or tabs",
    "control characters",
    "characters beyond ASCII",
];
/// Each is a kind of its own.
const PUNCTUATION: &[u8; 32] = b"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~";
const LENGTHS: usize = 13;

#[expect(clippy::indexing_slicing, reason = "it is evaluated by the compiler")]
static OF_BYTE: [u64; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < 256 {
        table[byte] = 1
            << match byte as u8 {
                b'a'..=b'z' => 0,
                b'A'..=b'Z' => 1,
                b'0'..=b'9' => 2,
                b' ' => Features::SPACE,
                b'\t' | b'\n' | b'\r' => 4,
                ..=127 => 5,
                _ => 6,
            };
        byte += 1;
    }
    let mut index = 0;
    while index < PUNCTUATION.len() {
        table[PUNCTUATION[index] as usize] = 1 << (KINDS.len() + index);
        index += 1;
    }
    table
};

/// A set of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(u64);

impl Features {
    pub const SPACE: usize = 3;
    /// From here on are the lengths: 0, 1, from 2, from 4, and so on up to 2,048 or more.
    pub const FIRST_LENGTH: usize = KINDS.len() + PUNCTUATION.len();
    pub const COUNT: usize = Self::FIRST_LENGTH + LENGTHS;

    #[inline]
    pub fn of(text: &[u8]) -> Self {
        let of_byte = |byte: &u8| OF_BYTE.get(usize::from(*byte)).copied().unwrap_or(0);
        let kinds = text.iter().map(of_byte).fold(0, |all, own| all | own);
        let length = (usize::BITS - text.len().leading_zeros()) as usize;
        Self(kinds).with(Self::FIRST_LENGTH + length.min(LENGTHS - 1))
    }

    pub fn with(self, index: usize) -> Self {
        Self(self.0 | 1 << index)
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// In order.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let index = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
            rest &= rest - 1;
            Some(index)
        })
    }
}

/// Such as `spaces, ' ( ), a length of 64 or more`.
impl fmt::Display for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = self.indices().filter_map(|index| KINDS.get(index));
        let mark = |index: usize| PUNCTUATION.get(index.checked_sub(KINDS.len())?);
        let marks = self.indices().filter_map(mark);
        let marks = Vec::from_iter(marks.map(|&mark| char::from(mark).to_string())).join(" ");
        let longest = self.indices().last();
        let power = longest.and_then(|index| index.checked_sub(Self::FIRST_LENGTH + 1));
        let length = power.map(|power| format!("a length of {} or more", 1 << power));
        let parts = kinds.copied().chain([&*marks]).chain(length.as_deref());
        f.write_str(&Vec::from_iter(parts.filter(|part| !part.is_empty())).join(", "))
    }
}
