//! Decoders for the escapes of URLs, HTML, JavaScript, CSS and C. Each escape gives one byte.

use memchr::{memchr, memchr2};

use super::{hex_pair, is_space, span, substitute};

type Decoded<'a> = Option<(Option<u8>, &'a [u8])>;

/// The low byte of a code point, except that full-width ASCII (U+FF01 to U+FF5E) becomes ASCII.
fn narrow(code: u64) -> u8 {
    match code {
        0xff01..=0xff5e => code as u8 + 0x20,
        _ => code as u8,
    }
}

/// Saturates, as `strtol` does.
fn number(digits: &[u8], radix: u32) -> u64 {
    let digits = digits.iter().filter_map(|&d| char::from(d).to_digit(radix));
    digits.fold(0, |sum: u64, digit| {
        sum.saturating_mul(radix.into())
            .saturating_add(digit.into())
    })
}

/// Between one and `most` digits: their value and what follows.
fn digits(input: &[u8], radix: u32, most: usize) -> Option<(u64, &[u8])> {
    let head = input.get(..most).unwrap_or(input);
    let (digits, _) = span(head, |byte| char::from(byte).is_digit(radix));
    let rest = input.get(digits.len()..)?;
    (!digits.is_empty()).then(|| (number(digits, radix), rest))
}

fn two_hex(input: &[u8]) -> Decoded<'_> {
    let ([high, low], rest) = input.split_first_chunk()?;
    Some((Some(hex_pair(*high, *low)?), rest))
}

fn four_hex(input: &[u8]) -> Decoded<'_> {
    let ([a, b, c, d], rest) = input.split_first_chunk()?;
    let code = u16::from_be_bytes([hex_pair(*a, *b)?, hex_pair(*c, *d)?]);
    Some((Some(narrow(code.into())), rest))
}

fn url_mark(input: &[u8]) -> Option<usize> {
    memchr2(b'%', b'+', input)
}

fn url_escape(input: &[u8]) -> Decoded<'_> {
    match input.split_first()? {
        (b'+', rest) => Some((Some(b' '), rest)),
        (_, rest) => two_hex(rest),
    }
}

pub fn url(input: &[u8], out: &mut Vec<u8>) -> bool {
    substitute(input, out, url_mark, url_escape)
}

pub fn url_with_unicode(input: &[u8], out: &mut Vec<u8>) -> bool {
    substitute(input, out, url_mark, |here| match here {
        [b'%', b'u' | b'U', rest @ ..] => four_hex(rest),
        _ => url_escape(here),
    })
}

pub fn html(input: &[u8], out: &mut Vec<u8>) -> bool {
    substitute(input, out, |rest| memchr(b'&', rest), entity)
}

fn entity(input: &[u8]) -> Decoded<'_> {
    const NAMED: [(&[u8], u8); 5] = [
        (b"quot", b'"'),
        (b"amp", b'&'),
        (b"lt", b'<'),
        (b"gt", b'>'),
        (b"nbsp", 0xa0),
    ];
    let (code, rest) = match input.get(1..)? {
        [b'#', b'x' | b'X', rest @ ..] => digits(rest, 16, usize::MAX)?,
        [b'#', rest @ ..] => digits(rest, 10, usize::MAX)?,
        rest => {
            let (name, rest) = span(rest, |byte| byte.is_ascii_alphanumeric());
            let (_, byte) = NAMED.iter().find(|(n, _)| n.eq_ignore_ascii_case(name))?;
            (u64::from(*byte), rest)
        }
    };
    Some((Some(code as u8), rest.strip_prefix(b";").unwrap_or(rest)))
}

fn backslash(input: &[u8]) -> Option<usize> {
    memchr(b'\\', input)
}

/// An escape of one character. An unknown one loses its backslash.
fn single(input: &[u8]) -> Decoded<'_> {
    let (&letter, rest) = input.split_first()?;
    let byte = match letter {
        b'a' => 0x07,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        other => other,
    };
    Some((Some(byte), rest))
}

fn octal(input: &[u8], most: usize) -> Decoded<'_> {
    digits(input, 8, most).map(|(code, rest)| (Some(code as u8), rest))
}

pub fn javascript(input: &[u8], out: &mut Vec<u8>) -> bool {
    substitute(input, out, backslash, |here| {
        let escape = here.get(1..)?;
        let numeric = match escape.split_first()? {
            (b'u', rest) => four_hex(rest),
            (b'x', rest) => two_hex(rest),
            (b'0'..=b'3', _) => octal(escape, 3),
            // A third digit would not fit in a byte.
            _ => octal(escape, 2),
        };
        numeric.or_else(|| single(escape))
    })
}

pub fn ansi_c(input: &[u8], out: &mut Vec<u8>) -> bool {
    substitute(input, out, backslash, |here| {
        let escape = here.get(1..)?;
        let numeric = match escape.split_first()? {
            (b'x' | b'X', rest) => two_hex(rest),
            _ => octal(escape, 3),
        };
        numeric.or_else(|| single(escape))
    })
}

pub fn css(input: &[u8], out: &mut Vec<u8>) -> bool {
    substitute(input, out, backslash, |here| {
        let escape = here.get(1..)?;
        Some(match (digits(escape, 16, 6), escape) {
            (Some((code, [end, rest @ ..])), _) if is_space(*end) => (Some(narrow(code)), rest),
            (Some((code, rest)), _) => (Some(narrow(code)), rest),
            (None, [b'\n', rest @ ..] | rest @ []) => (None, rest),
            (None, [byte, rest @ ..]) => (Some(*byte), rest),
        })
    })
}
