//! Preconditions on GET and HEAD (RFC 9110, 13).

use std::time::Duration;

use crate::{Fields, date};

/// What identifies a version of a resource.
#[derive(Clone, Copy, Debug, Default)]
pub struct Validators<'a> {
    /// As in the header, with its quotes.
    pub etag: Option<&'a [u8]>,
    /// Since the Unix epoch.
    pub last_modified: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Proceed,
    /// 304.
    NotModified,
    /// 412.
    Failed,
}

/// In the order of RFC 9110, 13.2.2.
pub fn evaluate(request: Fields<'_>, current: &Validators<'_>) -> Condition {
    let listed = |name, same: fn(&[u8], &[u8]) -> bool| {
        let matches = |tag: &[u8]| tag == b"*" || current.etag.is_some_and(|own| same(own, tag));
        (request.has(name)).then(|| request.all(name).flat_map(tags).any(matches))
    };
    let unchanged_since = |name| Some(date(request.first(name)?)? >= current.last_modified?);
    let expected = listed("if-match", strongly_equal);
    if expected.or_else(|| unchanged_since("if-unmodified-since")) == Some(false) {
        return Condition::Failed;
    }
    match listed("if-none-match", weakly_equal).or_else(|| unchanged_since("if-modified-since")) {
        Some(true) => Condition::NotModified,
        Some(false) | None => Condition::Proceed,
    }
}

pub fn strongly_equal(a: &[u8], b: &[u8]) -> bool {
    a == b && !a.starts_with(b"W/")
}

pub fn weakly_equal(a: &[u8], b: &[u8]) -> bool {
    a.strip_prefix(b"W/").unwrap_or(a) == b.strip_prefix(b"W/").unwrap_or(b)
}

/// An entity tag may hold commas.
fn tags(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut quoted = false;
    let ends_a_tag = move |&byte: &u8| {
        quoted ^= byte == b'"';
        byte == b',' && !quoted
    };
    line.split(ends_a_tag).map(<[u8]>::trim_ascii)
}

#[cfg(test)]
mod tests {
    use super::Condition::*;
    use super::*;
    use crate::fields::parse;

    #[test]
    fn tags_come_before_dates_and_412_before_304() {
        let (then, later) = (
            "Thu, 01 Jan 1970 00:00:10 GMT",
            "Thu, 01 Jan 1970 00:01:00 GMT",
        );
        let current = Validators {
            etag: Some(b"\"a,b\""),
            last_modified: date(later.as_bytes()),
        };
        for (lines, expected) in [
            ("", Proceed),
            ("if-none-match: \"x\", W/\"a,b\"", NotModified),
            ("if-none-match: *", NotModified),
            ("if-none-match: \"x,*,y\"", Proceed),
            (&format!("if-modified-since: {later}"), NotModified),
            (&format!("if-modified-since: {then}"), Proceed),
            ("if-modified-since: yesterday", Proceed),
            (
                &format!("if-none-match: \"x\"\nif-modified-since: {later}"),
                Proceed,
            ),
            ("if-match: \"a,b\"", Proceed),
            ("if-match: W/\"a,b\"\nif-none-match: *", Failed),
            (&format!("if-unmodified-since: {then}"), Failed),
        ] {
            assert_eq!(
                evaluate(Fields(&parse(lines)), &current),
                expected,
                "{lines}"
            );
        }
    }
}
