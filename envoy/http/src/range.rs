//! Byte ranges (RFC 9110, 14).

use std::ops::Range;

use crate::conditional::{Validators, strongly_equal};
use crate::fields::{members, number, starts_with};
use crate::{Fields, date};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    Whole,
    /// 206. Never empty, and within the body.
    Part(Range<usize>),
    /// 416.
    Unsatisfiable,
}

impl Selection {
    /// The value of `Content-Range`, for a body of this length.
    pub fn content_range(&self, length: usize) -> Option<String> {
        match self {
            Self::Whole => None,
            Self::Part(part) => Some(format!("bytes {}-{}/{length}", part.start, part.end - 1)),
            Self::Unsatisfiable => Some(format!("bytes */{length}")),
        }
    }
}

/// What a request asks for of a 200's body. Several ranges get the whole, as the RFC allows.
pub fn select(request: Fields<'_>, current: &Validators<'_>, length: usize) -> Selection {
    let applies = |_: &&[u8]| {
        request.first(":method") == Some(b"GET")
            && length > 0
            && (request.first("if-range")).is_none_or(|version| is_current(version, current))
    };
    let wanted = request.first("range").filter(applies);
    match wanted.and_then(|wanted| bounds(wanted, length as u64)) {
        None => Selection::Whole,
        Some(part) if part.is_empty() => Selection::Unsatisfiable,
        Some(part) => Selection::Part(part.start as usize..part.end as usize),
    }
}

fn is_current(version: &[u8], current: &Validators<'_>) -> bool {
    match date(version) {
        Some(date) => current.last_modified == Some(date),
        None => current.etag.is_some_and(|own| strongly_equal(own, version)),
    }
}

/// `None` unless the value is one valid range of bytes.
fn bounds(value: &[u8], length: u64) -> Option<Range<u64>> {
    let list = value.get("bytes=".len()..);
    let mut ranges = members(list.filter(|_| starts_with(value, "bytes="))?);
    let (Some(range), None) = (ranges.next(), ranges.next()) else {
        return None;
    };
    let mut ends = range.splitn(2, |&b| b == b'-');
    match (ends.next()?, ends.next()?) {
        ([], count) => Some(length.saturating_sub(number(count)?)..length),
        (first, []) => Some(number(first)?..length),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(length))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Selection::*;
    use super::*;
    use crate::fields::parse;

    #[test]
    fn one_valid_range_of_the_current_version_is_cut() {
        let current = Validators {
            etag: Some(b"\"a\""),
            last_modified: date(b"Thu, 01 Jan 1970 00:00:10 GMT"),
        };
        for (range, expected) in [
            ("bytes=0-0", Part(0..1)),
            ("Bytes=2-", Part(2..10)),
            ("bytes=2-99999999999999999999999", Part(2..10)),
            ("bytes=-3", Part(7..10)),
            ("bytes=-30", Part(0..10)),
            ("bytes=10-", Unsatisfiable),
            ("bytes=4294967296-4294967297", Unsatisfiable),
            ("bytes=-0", Unsatisfiable),
            ("bytes=3-2", Whole),
            ("bytes=0-1,4-5", Whole),
            ("bytes=-", Whole),
            ("items=0-1", Whole),
            ("bytes=0-1\nif-range: \"a\"", Part(0..2)),
            ("bytes=0-1\nif-range: W/\"a\"", Whole),
            (
                "bytes=0-1\nif-range: Thu, 01 Jan 1970 00:00:10 GMT",
                Part(0..2),
            ),
            ("bytes=0-1\nif-range: Thu, 01 Jan 1970 00:00:11 GMT", Whole),
        ] {
            let lines = format!(":method: GET\nrange: {range}");
            assert_eq!(
                select(Fields(&parse(&lines)), &current, 10),
                expected,
                "{range}"
            );
        }
    }
}
