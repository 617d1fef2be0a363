//! The strings of a Protocol Buffers message, found without its schema.

use std::ops::Range;

use super::{Fault, is_binary};
use crate::request::{Fields, Place, Span};
use crate::turns;

/// The default of the Protocol Buffers libraries.
const MAX_DEPTH: usize = 100;
/// Messages inside each other that could each be a string too. All of them are scanned.
const MAX_TEXT_DEPTH: usize = 16;

pub(crate) async fn parse(body: &[u8], fields: &mut Fields) -> Result<(), Fault> {
    if is_message(body) {
        let mut reader = Reader {
            body,
            fields,
            text_end: 0,
        };
        return reader.members().await;
    }
    // A prefix, or another codec: what it holds is unknown, so all of it counts as text.
    fields.add(Place::Text, Span::default(), Span::in_body(body, body));
    Ok(())
}

struct Reader<'a> {
    body: &'a [u8],
    fields: &'a mut Fields,
    /// The first control character from the latest payload on. Looking for it anew at each depth
    /// would multiply the work.
    text_end: usize,
}

impl Reader<'_> {
    async fn members(&mut self) -> Result<(), Fault> {
        // What is left of each message around the next member, and how many of them may be text.
        let mut open = vec![(self.body, 0)];
        while let Some((rest, texts)) = open.last_mut() {
            let (before, texts) = (rest.len(), *texts);
            let Some(payload) = next_member(rest) else {
                open.pop();
                continue;
            };
            turns::after(before - rest.len() + turns::PER_FIELD).await;
            if payload.is_empty() {
                continue;
            }
            let span = Span::in_body(self.body, payload);
            // The wire does not say which of these a payload is, so it may count as both.
            let place = if is_message(payload) {
                if open.len() > MAX_DEPTH || texts == MAX_TEXT_DEPTH {
                    return Err(Fault::TooDeep);
                }
                let is_text = self.is_text(span.range());
                open.push((payload, texts + usize::from(is_text)));
                is_text.then_some(Place::Text)
            } else if str::from_utf8(payload).is_ok() {
                Some(Place::Text)
            } else {
                Some(Place::FileContent)
            };
            if let Some(place) = place {
                self.fields.add_flat(place, Span::default(), span)?;
            }
        }
        Ok(())
    }

    fn is_text(&mut self, range: Range<usize>) -> bool {
        if self.text_end < range.start {
            let rest = self.body.iter().skip(range.start);
            self.text_end = range.start + rest.take_while(|&&byte| !is_binary(byte)).count();
        }
        self.text_end >= range.end
    }
}

fn is_message(mut rest: &[u8]) -> bool {
    while !rest.is_empty() {
        if next_member(&mut rest).is_none() {
            return false;
        }
    }
    true
}

/// The next member's length-delimited payload, which is empty for a number.
fn next_member<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let key = varint(rest).filter(|key| key >> 3 != 0)?;
    match key & 7 {
        0 => varint(rest).map(|_| &[][..]),
        1 => rest.split_off(..8).map(|_| &[][..]),
        5 => rest.split_off(..4).map(|_| &[][..]),
        2 => usize::try_from(varint(rest)?)
            .ok()
            .and_then(|len| rest.split_off(..len)),
        _ => None,
    }
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::body::Format;
    use crate::body::tests::fields;

    #[test]
    fn nested_strings_are_found_and_bytes_are_files() {
        let message = b"\x08\x96\x01\x12\x03one\x1a\x05\x0a\x03two\x22\x02\xff\xfe";
        assert_eq!(
            fields(&Format::Protobuf, message),
            ["body=one", "body=two", "file=\u{fffd}\u{fffd}"]
        );
    }
}
