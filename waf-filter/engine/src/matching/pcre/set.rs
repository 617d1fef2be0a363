//! A set of bytes.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    pub const ALL: Self = Self([u64::MAX; 4]);

    pub fn of(byte: u8) -> Self {
        Self::spanning(&[byte, byte])
    }

    /// `bounds` holds the first and the last byte of each range.
    pub fn spanning(bounds: &[u8]) -> Self {
        let mut set = Self::default();
        for byte in bounds.as_chunks().0.iter().flat_map(|&[a, b]| a..=b) {
            if let Some(word) = set.0.get_mut(usize::from(byte >> 6)) {
                *word |= 1 << (byte & 63);
            }
        }
        set
    }

    #[inline]
    pub fn contains(&self, byte: u8) -> bool {
        let word = self.0.get(usize::from(byte >> 6));
        word.is_some_and(|word| word >> (byte & 63) & 1 != 0)
    }

    pub fn union(mut self, other: Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|(a, b)| *a |= b);
        self
    }

    pub fn inverse(self) -> Self {
        Self(self.0.map(|word| !word))
    }

    /// With both cases of each ASCII letter.
    pub fn caseless(self) -> Self {
        const UPPER: u64 = ((1 << 26) - 1) << 1;
        let [a, letters, c, d] = self.0;
        let either = (letters | letters >> 32) & UPPER;
        Self([a, letters | either | either << 32, c, d])
    }

    /// The first and the last byte of each run, in order.
    pub fn ranges(self) -> impl Iterator<Item = (u8, u8)> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let first = self.first_from(from)?;
            from = self.inverse().first_from(first).unwrap_or(256);
            Some((first as u8, (from - 1) as u8))
        })
    }

    fn first_from(self, from: u32) -> Option<u32> {
        (0..).step_by(64).zip(self.0).find_map(|(base, word)| {
            let rest = word & u64::MAX.checked_shl(from.saturating_sub(base))?;
            (rest != 0).then(|| base + rest.trailing_zeros())
        })
    }
}
