//! The words of a plain log line.

use time::OffsetDateTime;
use time::macros::format_description;

use super::Request;

#[derive(Clone, Copy)]
pub(super) enum Word<'a> {
    Bare(&'a [u8]),
    Quoted(&'a [u8]),
    Bracketed(&'a [u8]),
}

/// nginx logs a target with spaces as it came.
pub(super) fn request_line(line: &[u8]) -> Result<Request, String> {
    let spaces = (
        line.iter().position(|b| *b == b' '),
        line.iter().rposition(|b| *b == b' '),
    );
    match spaces {
        (Some(first), Some(last)) if first < last && line[last..].starts_with(b" HTTP/") => {
            Request::new(
                &text(&line[..first]),
                &line[first + 1..last],
                &text(&line[last + 1..]),
            )
        }
        _ => Err("the request line is not HTTP".to_owned()),
    }
}

pub(super) fn words(mut line: &[u8]) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    while let [first, inside @ ..] = line {
        let mut is_escaped = false;
        let closes = |byte: &u8| {
            let closes = !is_escaped && *byte == b'"';
            is_escaped = !is_escaped && *byte == b'\\';
            closes
        };
        let closed = match first {
            b'"' => inside
                .iter()
                .position(closes)
                .map(|end| (Word::Quoted(&inside[..end]), end + 2)),
            b'[' => memchr::memmem::find(inside, b"] ")
                .map(|end| (Word::Bracketed(&inside[..end]), end + 2)),
            _ => None,
        };
        let (word, length) = closed.unwrap_or_else(|| {
            // What is never closed takes the rest, or each opening would search it again.
            let end = line
                .iter()
                .position(|byte| *byte == b' ')
                .filter(|_| !b"\"[".contains(first));
            let end = end.unwrap_or(line.len());
            (Word::Bare(&line[..end]), end)
        });
        words.push(word);
        line = line[length..].trim_ascii_start();
    }
    words
}

impl<'a> Word<'a> {
    pub(super) fn bytes(self) -> &'a [u8] {
        let (Self::Bare(bytes) | Self::Quoted(bytes) | Self::Bracketed(bytes)) = self;
        bytes
    }
}

pub(super) fn quoted<'a>(words: &[Word<'a>]) -> impl Iterator<Item = &'a [u8]> {
    let quoted = words.iter().filter(|word| matches!(word, Word::Quoted(_)));
    quoted.map(|word| word.bytes())
}

/// nginx writes `\x22`, and Apache `\"`.
pub(super) fn unescaped(mut written: &[u8]) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut bytes = Vec::with_capacity(written.len());
    while let [first, rest @ ..] = written {
        let (byte, rest) = match written {
            [b'\\', b'x', high, low, rest @ ..]
                if let Some((high, low)) = digit(high).zip(digit(low)) =>
            {
                ((high * 16 + low) as u8, rest)
            }
            [b'\\', byte @ (b'"' | b'\\'), rest @ ..] => (*byte, rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            _ => (*first, rest),
        };
        bytes.push(byte);
        written = rest;
    }
    bytes
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// `10/Oct/2026:13:55:36 +0200`, where the seconds may have a fraction.
pub(super) fn common_time(written: &str) -> Option<i64> {
    let format = format_description!(
        "[day]/[month repr:short]/[year]:[hour]:[minute]:[second][optional [.[subsecond]]] [offset_hour sign:mandatory][offset_minute]"
    );
    Some(
        OffsetDateTime::parse(written, format)
            .ok()?
            .unix_timestamp(),
    )
}
