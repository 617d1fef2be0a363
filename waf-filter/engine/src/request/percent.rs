//! Percent-decoding. A broken escape stays as it is, as it does in most applications.

pub fn decode_path(text: &[u8], out: &mut Vec<u8>) {
    decode(text, b'+', out);
}

pub fn decode_form(text: &[u8], out: &mut Vec<u8>) {
    decode(text, b' ', out);
}

fn decode(mut text: &[u8], plus: u8, out: &mut Vec<u8>) {
    let is_plain = |byte: &&u8| !matches!(byte, b'%' | b'+');
    let plain = text.split_off(..text.iter().take_while(is_plain).count());
    out.extend_from_slice(plain.unwrap_or_default());
    out.reserve(text.len());
    while let Some((&byte, rest)) = text.split_first() {
        text = rest;
        match byte {
            b'+' => out.push(plus),
            b'%' if let Some(value) = hex(rest, 2) => {
                out.push(value as u8);
                text = rest.get(2..).unwrap_or_default();
            }
            _ => out.push(byte),
        }
    }
}

/// The number that the first `digits` bytes of `text` spell in hexadecimal.
#[inline]
pub(crate) fn hex(text: &[u8], digits: usize) -> Option<u32> {
    text.get(..digits)?.iter().try_fold(0, |value, &digit| {
        Some(value << 4 | char::from(digit).to_digit(16)?)
    })
}
