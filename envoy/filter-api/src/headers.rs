//! A header list in proxy-wasm's wire format: a count, a pair of lengths per header, then each name
//! and value followed by a zero byte. Numbers are 32 bits, little-endian.

/// A whole header list, kept as the one buffer in which the host delivered it.
#[derive(Clone, Debug, Default)]
pub struct Headers(Vec<u8>);

impl Headers {
    pub fn from_pairs(pairs: &[(&[u8], &[u8])]) -> Self {
        Self::collect(pairs.iter().copied())
    }

    pub fn collect<'a>(pairs: impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone) -> Self {
        let fields = || pairs.clone().flat_map(|(name, value)| [name, value]);
        let mut wire = Vec::with_capacity(4 + fields().map(|field| field.len() + 5).sum::<usize>());
        wire.extend((pairs.len() as u32).to_le_bytes());
        for field in fields() {
            wire.extend((field.len() as u32).to_le_bytes());
        }
        for field in fields() {
            wire.extend_from_slice(field);
            wire.push(0);
        }
        Self(wire)
    }

    /// Any bytes are safe: the list ends where they stop making sense.
    pub fn from_wire(wire: Vec<u8>) -> Self {
        Self(wire)
    }

    pub fn as_wire(&self) -> &[u8] {
        &self.0
    }

    /// Names and values in order, repeated and pseudo-headers included. Names are in lower case.
    pub fn iter(&self) -> Pairs<'_> {
        Pairs::new(&self.0).unwrap_or_default()
    }

    /// The pairs as a list, in one allocation.
    pub fn to_vec(&self) -> Vec<(&[u8], &[u8])> {
        let pairs = self.iter();
        let mut list = Vec::with_capacity(pairs.lengths.len() / 2);
        list.extend(pairs);
        list
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The first value of `name`, which must be in lower case.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.iter()
            .find_map(|(n, value)| (n == name.as_bytes()).then_some(value))
    }
}

impl<'a> IntoIterator for &'a Headers {
    type Item = (&'a [u8], &'a [u8]);
    type IntoIter = Pairs<'a>;

    fn into_iter(self) -> Pairs<'a> {
        self.iter()
    }
}

/// Borrows each name and value of a [`Headers`].
#[derive(Clone, Debug, Default)]
pub struct Pairs<'a> {
    lengths: &'a [[u8; 4]],
    text: &'a [u8],
}

impl<'a> Pairs<'a> {
    fn new(wire: &'a [u8]) -> Option<Self> {
        let (count, rest) = wire.split_first_chunk()?;
        let (lengths, text) = rest.split_at_checked(number(*count).checked_mul(8)?)?;
        Some(Self {
            lengths: lengths.as_chunks().0,
            text,
        })
    }

    fn field(&mut self) -> Option<&'a [u8]> {
        let length = number(*self.lengths.split_off_first()?);
        let (field, rest) = self.text.split_at_checked(length)?;
        self.text = rest.get(1..)?;
        Some(field)
    }
}

impl<'a> Iterator for Pairs<'a> {
    type Item = (&'a [u8], &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        Some((self.field()?, self.field()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some(self.lengths.len() / 2))
    }
}

fn number(bytes: [u8; 4]) -> usize {
    u32::from_le_bytes(bytes) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAIRS: [(&[u8], &[u8]); 3] = [(b"a", b"\xff\0"), (b"empty", b""), (b"a", b"2")];

    #[test]
    fn the_wire_format_is_the_hosts() {
        let wire = b"\x01\0\0\0\x01\0\0\0\x02\0\0\0a\0bc\0";
        assert_eq!(Headers::from_pairs(&[(b"a", b"bc")]).as_wire(), wire);
    }

    #[test]
    fn raw_empty_and_repeated_values_survive() {
        let headers = Headers::from_pairs(&PAIRS);
        assert_eq!(headers.iter().collect::<Vec<_>>(), PAIRS);
        assert_eq!(headers.get("a"), Some(&b"\xff\0"[..]));
        assert_eq!(headers.get("b"), None);
    }

    #[test]
    fn a_cut_buffer_yields_only_whole_pairs() {
        let wire = Headers::from_pairs(&PAIRS).0;
        for end in 0..wire.len() {
            let headers = Headers(wire[..end].to_vec());
            let pairs: Vec<_> = headers.iter().collect();
            assert!(pairs.len() < PAIRS.len() && PAIRS.starts_with(&pairs));
        }
    }
}
