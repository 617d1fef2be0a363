//! The strings of a Protocol Buffers message, found without its schema.

use super::{Fault, is_binary};
use crate::request::{Fields, Place, Span};

/// Below this depth, a nested message is inspected as one run of text.
const MAX_DEPTH: usize = 16;

pub(crate) fn parse(body: &[u8], fields: &mut Fields) -> Result<(), Fault> {
    if is_message(body) {
        return members(body, body, 0, fields);
    }
    // A prefix, or another codec: what it holds is unknown, so all of it counts as text.
    fields.add(Place::Text, Span::default(), Span::in_body(body, body));
    Ok(())
}

fn members(body: &[u8], mut rest: &[u8], depth: usize, fields: &mut Fields) -> Result<(), Fault> {
    while let Some(payload) = next_member(&mut rest) {
        let nested = !payload.is_empty() && is_message(payload);
        if nested && depth < MAX_DEPTH {
            members(body, payload, depth + 1, fields)?;
        }
        // The wire does not say which of these a payload is, so it may count as both.
        let is_text = match nested {
            true => depth == MAX_DEPTH || !payload.iter().any(|&byte| is_binary(byte)),
            false => str::from_utf8(payload).is_ok(),
        };
        if is_text && !payload.is_empty() {
            fields.add_flat(Place::Text, Span::default(), Span::in_body(body, payload))?;
        }
    }
    Ok(())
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
    fn nested_strings_are_found_and_bytes_are_not_text() {
        let message = b"\x08\x96\x01\x12\x03one\x1a\x05\x0a\x03two\x22\x02\xff\xfe";
        assert_eq!(fields(&Format::Protobuf, message), ["body=one", "body=two"]);
    }
}
