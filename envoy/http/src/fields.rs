//! Reading a header list.

use std::time::Duration;

/// A name in lower case, and a value.
pub type Field<'a> = (&'a [u8], &'a [u8]);

/// A header list, with pseudo-headers and repeated names.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(pub &'a [Field<'a>]);

impl<'a> Fields<'a> {
    /// Each line with this name.
    pub fn all(self, name: impl AsRef<[u8]>) -> impl Iterator<Item = &'a [u8]> {
        let named = move |&(n, value): &Field<'a>| (n == name.as_ref()).then_some(value);
        self.0.iter().filter_map(named)
    }

    pub fn first(self, name: &str) -> Option<&'a [u8]> {
        self.all(name).next()
    }

    pub fn has(self, name: &str) -> bool {
        self.first(name).is_some()
    }

    /// The members of a comma-separated list, over all its lines.
    pub fn list(self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.all(name).flat_map(members)
    }

    pub fn lists(self, name: &str, member: &str) -> bool {
        self.list(name)
            .any(|m| m.eq_ignore_ascii_case(member.as_bytes()))
    }

    /// Whether any `content-type` starts with one of `prefixes`.
    pub fn has_type(self, prefixes: &[&str]) -> bool {
        self.all("content-type")
            .any(|kind| prefixes.iter().any(|prefix| starts_with(kind, prefix)))
    }

    pub fn status(self) -> Option<u16> {
        number(self.first(":status")?)?.try_into().ok()
    }
}

/// Splits at every comma, even within quotes: an unclosed quote must not hide a `private`.
pub fn members(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let members = line.split(|&b| b == b',').map(<[u8]>::trim_ascii);
    members.filter(|member| !member.is_empty())
}

/// Ignores case.
pub fn starts_with(text: &[u8], prefix: &str) -> bool {
    let start = text.get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// Digits only. A number that is too large saturates (RFC 9111, 1.2.2).
pub fn number(text: &[u8]) -> Option<u64> {
    let digits = !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let append = |n: u64, digit: &u8| n.saturating_mul(10).saturating_add((digit - b'0').into());
    digits.then(|| text.iter().fold(0, append))
}

/// Delta-seconds (RFC 9111, 1.2.2).
pub fn seconds(text: &[u8]) -> Option<Duration> {
    number(text).map(|n| Duration::from_secs(n.min(1 << 31)))
}

/// Headers from lines of `name: value`, as tests write them.
pub fn parse(lines: &str) -> Vec<Field<'_>> {
    let pairs = lines.lines().filter_map(|line| line.split_once(": "));
    pairs.map(|(n, v)| (n.as_bytes(), v.as_bytes())).collect()
}
