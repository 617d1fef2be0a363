//! Reading a header list.

use std::time::{Duration, UNIX_EPOCH};

/// A name in lower case, and a value.
pub type Field<'a> = (&'a [u8], &'a [u8]);

/// A header list, with pseudo-headers and repeated names.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(pub &'a [Field<'a>]);

impl<'a> Fields<'a> {
    /// Each line with this name.
    pub(crate) fn all(self, name: impl AsRef<[u8]>) -> impl Iterator<Item = &'a [u8]> {
        let named = move |&(n, value): &Field<'a>| (n == name.as_ref()).then_some(value);
        self.0.iter().filter_map(named)
    }

    pub(crate) fn first(self, name: &str) -> Option<&'a [u8]> {
        self.all(name).next()
    }

    pub(crate) fn has(self, name: &str) -> bool {
        self.first(name).is_some()
    }

    /// The members of a comma-separated list, over all its lines.
    pub(crate) fn list(self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.all(name).flat_map(members)
    }

    pub(crate) fn lists(self, name: &str, member: &str) -> bool {
        self.list(name)
            .any(|m| m.eq_ignore_ascii_case(member.as_bytes()))
    }

    /// Whether any `content-type` starts with one of `prefixes`.
    pub(crate) fn has_type(self, prefixes: &[&str]) -> bool {
        self.all("content-type")
            .any(|kind| prefixes.iter().any(|prefix| starts_with(kind, prefix)))
    }

    pub(crate) fn status(self) -> Option<u16> {
        number(self.first(":status")?)?.try_into().ok()
    }
}

/// Splits at every comma, even within quotes: an unclosed quote must not hide a `private`.
pub(crate) fn members(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let members = line.split(|&b| b == b',').map(<[u8]>::trim_ascii);
    members.filter(|member| !member.is_empty())
}

/// Ignores case.
pub(crate) fn starts_with(text: &[u8], prefix: &str) -> bool {
    let start = text.get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// Digits only. A number that is too large saturates (RFC 9111, 1.2.2).
pub(crate) fn number(text: &[u8]) -> Option<u64> {
    let digits = !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let append = |n: u64, digit: &u8| n.saturating_mul(10).saturating_add((digit - b'0').into());
    digits.then(|| text.iter().fold(0, append))
}

pub(crate) fn seconds(text: &[u8]) -> Option<Duration> {
    number(text).map(|n| Duration::from_secs(n.min(1 << 31)))
}

/// An HTTP date, as time since the Unix epoch.
pub(crate) fn date(text: &[u8]) -> Option<Duration> {
    let time = httpdate::parse_http_date(str::from_utf8(text).ok()?).ok()?;
    time.duration_since(UNIX_EPOCH).ok()
}

/// Headers from lines of `name: value`.
#[cfg(test)]
pub(crate) fn parse(lines: &str) -> Vec<Field<'_>> {
    let pairs = lines.lines().map(|line| line.split_once(": ").unwrap());
    pairs.map(|(n, v)| (n.as_bytes(), v.as_bytes())).collect()
}
