//! Which kinds of bytes a value holds, in one word. It tells which patterns cannot match the value
//! and which decoders cannot change it.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

/// A set out of 64 classes of bytes. Each punctuation mark has a class of its own.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Classes(pub u64);

const fn class_number(byte: u8) -> u8 {
    match byte {
        b' '..=b'/' => byte - b' ',
        b':'..=b'@' => byte - b':' + 16,
        b'['..=b'`' => byte - b'[' + 23,
        b'{'..=b'~' => byte - b'{' + 29,
        b'\t'..=b'\r' => byte - b'\t' + 33,
        0 => 38,
        1..=0x1f | 0x7f => 39,
        b'0'..=b'9' => 40,
        b'A'..=b'Z' => 41,
        b'a'..=b'z' => 42,
        // Bytes that begin overlong or look-alike forms of ASCII, or are white space in Latin-1.
        0x85 => 43,
        0xa0 => 44,
        0xc0 | 0xc1 => 45,
        0xc2 => 46,
        0xca => 47,
        0xe0 => 48,
        0xe2 => 49,
        0xef => 50,
        0x80..=0xbf => 51,
        _ => 52,
    }
}

static TABLE: [u64; 256] = {
    let mut table = [0; 256];
    let mut rest = table.as_mut_slice();
    let mut byte = 0u8;
    while let [slot, tail @ ..] = rest {
        *slot = 1 << class_number(byte);
        byte = byte.wrapping_add(1);
        rest = tail;
    }
    table
};

impl Classes {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);
    /// Every value has this class, so that even an empty one meets [`Self::ALL`].
    pub const ANY_VALUE: Self = Self(1 << 63);

    /// For constants. [`Self::scan`] is faster at run time.
    pub const fn of(mut bytes: &[u8]) -> Self {
        let mut set = 0;
        while let [byte, rest @ ..] = bytes {
            set |= 1 << class_number(*byte);
            bytes = rest;
        }
        Self(set)
    }

    #[inline]
    pub fn of_byte(byte: u8) -> Self {
        Self(TABLE.get(usize::from(byte)).copied().unwrap_or(0))
    }

    #[inline]
    pub fn scan(bytes: &[u8]) -> Self {
        bytes
            .iter()
            .fold(Self::NONE, |set, &byte| set | Self::of_byte(byte))
    }

    #[inline]
    pub const fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline]
    pub const fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Classes {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Classes {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
