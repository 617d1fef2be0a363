//! Base64, hexadecimal and percent encodings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{any, hex_pair, put};

/// For each byte its value, or more than any. Random text would defeat the branch predictor.
static SEXTETS: [u8; 256] = {
    let (mut table, mut value) = ([u8::MAX; 256], 0);
    let mut alphabet =
        b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/".as_slice();
    while let [byte, rest @ ..] = alphabet {
        if let (_, [slot, ..]) = table.split_at_mut(*byte as usize) {
            *slot = value;
        }
        (alphabet, value) = (rest, value + 1);
    }
    table
};

fn sextet(byte: u8) -> Option<u8> {
    SEXTETS
        .get(usize::from(byte))
        .copied()
        .filter(|&value| value < 64)
}

fn pack(sextets: impl Iterator<Item = u8>, out: &mut Vec<u8>) -> bool {
    let (mut bits, mut count) = (0u32, 0);
    for sextet in sextets {
        bits = bits << 6 | u32::from(sextet);
        count += 6;
        if count >= 8 {
            count -= 8;
            out.push((bits >> count) as u8);
        }
    }
    true
}

/// Decodes up to the first byte outside the alphabet, as ModSecurity 2 does. Version 3 gives
/// nothing for such input, so that one stray byte hides a payload from the rule.
pub fn base64_decode(input: &[u8], out: &mut Vec<u8>) -> bool {
    let mut rest = input;
    while let Some((group, after)) = rest.split_first_chunk::<4>()
        && let [Some(a), Some(b), Some(c), Some(d)] = group.map(sextet)
    {
        out.extend_from_slice(&[a << 2 | b >> 4, b << 4 | c >> 2, c << 6 | d]);
        rest = after;
    }
    pack(rest.iter().map_while(|&byte| sextet(byte)), out)
}

/// Skips bytes outside the alphabet, as PHP does.
pub fn base64_decode_forgiving(input: &[u8], out: &mut Vec<u8>) -> bool {
    pack(input.iter().filter_map(|&byte| sextet(byte)), out)
}

pub fn base64_encode(input: &[u8], out: &mut Vec<u8>) -> bool {
    put(STANDARD.encode(input).as_bytes(), out)
}

fn hex(nibble: u8) -> u8 {
    match nibble & 0xf {
        digit @ 0..=9 => b'0' + digit,
        letter => b'a' + letter - 10,
    }
}

pub fn hex_encode(input: &[u8], out: &mut Vec<u8>) -> bool {
    out.extend(input.iter().flat_map(|&byte| [hex(byte >> 4), hex(byte)]));
    true
}

/// Like ModSecurity, this does not check that its input is hexadecimal.
pub fn hex_decode(input: &[u8], out: &mut Vec<u8>) -> bool {
    let nibble = |byte: u8| match byte {
        b'A'.. => (byte & 0xdf).wrapping_sub(b'A' - 10),
        _ => byte.wrapping_sub(b'0'),
    };
    let pairs = input.as_chunks().0.iter();
    out.extend(pairs.map(|&[high, low]| (nibble(high) << 4).wrapping_add(nibble(low))));
    true
}

/// Decodes literals such as `0x414243`.
pub fn sql_hex_decode(input: &[u8], out: &mut Vec<u8>) -> bool {
    if !super::any_pair(input, |a, b| (a == b'0') & (b | 0x20 == b'x')) {
        return false;
    }
    let mut rest = input;
    while let [first, tail @ ..] = rest {
        let written = out.len();
        if let [b'0', b'x' | b'X', digits @ ..] = rest {
            let pairs = digits.as_chunks().0.iter();
            out.extend(pairs.map_while(|&[high, low]| hex_pair(high, low)));
        }
        rest = match out.len() - written {
            0 => {
                out.push(*first);
                tail
            }
            decoded => rest.get(2 + 2 * decoded..).unwrap_or_default(),
        };
    }
    true
}

pub fn url_encode(input: &[u8], out: &mut Vec<u8>) -> bool {
    for &byte in input {
        match byte {
            b' ' => out.push(b'+'),
            b'*' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => out.push(byte),
            _ => out.extend([b'%', hex(byte >> 4), hex(byte)]),
        }
    }
    true
}

/// Writes each sequence of several bytes as `%uHHHH`. Overlong forms count too, since rules use
/// this to see through them.
pub fn utf8_to_unicode(input: &[u8], out: &mut Vec<u8>) -> bool {
    if !any(input, |byte| byte >= 0xc0) {
        return false;
    }
    out.reserve(input.len());
    let mut rest = input;
    while let [first, tail @ ..] = rest {
        rest = tail;
        let Some((code, after)) = code_point(*first, tail) else {
            out.push(*first);
            continue;
        };
        let digits = (8 - code.leading_zeros() / 4).max(4);
        out.extend(*b"%u");
        out.extend((0..digits).rev().map(|at| hex((code >> (4 * at)) as u8)));
        rest = after;
    }
    true
}

fn code_point(lead: u8, tail: &[u8]) -> Option<(u32, &[u8])> {
    let (more, bits) = match lead {
        0xc0..=0xdf => (1, lead & 0x1f),
        0xe0..=0xef => (2, lead & 0x0f),
        0xf0..=0xf7 => (3, lead & 0x07),
        _ => return None,
    };
    let (continuation, rest) = tail.split_at_checked(more)?;
    let code = continuation
        .iter()
        .try_fold(u32::from(bits), |code, byte| {
            (byte & 0xc0 == 0x80).then_some(code << 6 | u32::from(byte & 0x3f))
        })?;
    Some((code, rest))
}
