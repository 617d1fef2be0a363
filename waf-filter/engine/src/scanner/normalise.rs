//! The other ways in which an application may read a value. Each function writes one reading to
//! `out` and says whether it differs. None makes a value longer.

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::body::is_binary;
use crate::matching::Classes;
use crate::request::percent::hex;
use crate::turns;

/// A value with none of these bytes has nothing for [`unescape`].
pub const ESCAPES: Classes = Classes::of(b"%\\&\0\xc0\xc2\xca\xe0\xe2\xef");

/// Undoes one layer of percent, backslash and HTML escapes, drops NUL, and turns overlong and
/// look-alike forms of ASCII into ASCII.
pub async fn unescape(text: &[u8], out: &mut Vec<u8>) -> bool {
    out.clear();
    let len = text.len();
    // Where percent escapes are left, the layer came from a form encoder, whose plus is a space.
    let mut escapes = memchr::memchr_iter(b'%', text);
    let is_form = escapes.any(|at| {
        text.get(at + 1..)
            .is_some_and(|rest| hex(rest, 2).is_some())
    });
    walk(text, |byte, _, rest| {
        let escape = match byte {
            0 => return rest,
            b'+' if is_form => Some((b' ', 0)),
            b'%' => percent(rest),
            b'\\' => backslash(rest),
            b'&' => entity(rest),
            0xc0.. => look_alike(byte, rest),
            _ => None,
        };
        let (decoded, used) = escape.unwrap_or((byte, 0));
        out.push(decoded);
        rest.get(used..).unwrap_or_default()
    })
    .await;
    out.len() != len
}

/// Goes through `text` in turns. `step` gets a byte, the text from it and after it, and returns where to go on.
async fn walk<'a>(mut text: &'a [u8], mut step: impl FnMut(u8, &'a [u8], &'a [u8]) -> &'a [u8]) {
    loop {
        // A local that no pause outlives stays in a register.
        let (mut at, left) = (text, text.len().saturating_sub(turns::QUANTUM));
        while at.len() > left
            && let Some((&byte, rest)) = at.split_first()
        {
            at = step(byte, at, rest);
        }
        if at.is_empty() {
            return;
        }
        text = at;
        turns::after(turns::QUANTUM).await;
    }
}

/// A byte, and how many bytes after the first spelt it.
type Escape = Option<(u8, usize)>;

fn percent(rest: &[u8]) -> Escape {
    match rest {
        [b'u' | b'U', digits @ ..] => Some((ascii(hex(digits, 4)?)?, 5)),
        _ => Some((hex(rest, 2)? as u8, 2)),
    }
}

fn backslash(rest: &[u8]) -> Escape {
    match rest {
        [b'u', b'{', digits @ ..] => {
            let (code, len) = number(digits, 16)?;
            (digits.get(len) == Some(&b'}')).then_some((ascii(code)?, len + 3))
        }
        [b'u', digits @ ..] => Some((ascii(hex(digits, 4)?)?, 5)),
        [b'x', digits @ ..] => Some((hex(digits, 2)? as u8, 3)),
        [byte @ (b'/' | b'"'), ..] => Some((*byte, 1)),
        [b'n', ..] => Some((b'\n', 1)),
        [b'r', ..] => Some((b'\r', 1)),
        [b't', ..] => Some((b'\t', 1)),
        // A run is one layer, however long: drawings and deeply nested JSON have many.
        [b'\\', ..] => Some((
            b'\\',
            rest.iter().take_while(|&&byte| byte == b'\\').count(),
        )),
        [b'0' | b'1', ..] => number(rest.get(..3)?, 8)
            .filter(|&(_, len)| len == 3)
            .map(|(code, len)| (code as u8, len)),
        _ => None,
    }
}

fn entity(rest: &[u8]) -> Escape {
    let (code, len) = match rest {
        [b'#', b'x' | b'X', digits @ ..] => {
            number(digits, 16).map(|(code, len)| (code, len + 2))?
        }
        [b'#', digits @ ..] => number(digits, 10).map(|(code, len)| (code, len + 1))?,
        // Each trip through a careless editor adds one `amp;`, so a run is one layer too.
        [b'a', b'm', b'p', b';', ..] => {
            let run = rest
                .as_chunks()
                .0
                .iter()
                .take_while(|&word| word == b"amp;");
            return Some((b'&', run.count() * 4));
        }
        _ => return named_entity(rest),
    };
    Some((
        ascii(code)?,
        len + usize::from(rest.get(len) == Some(&b';')),
    ))
}

fn named_entity(rest: &[u8]) -> Escape {
    #[rustfmt::skip]
    const NAMES: [(&str, u8); 30] = [
        ("lt", b'<'), ("gt", b'>'), ("amp", b'&'), ("quot", b'"'), ("apos", b'\''),
        ("nbsp", b' '), ("tab", b'\t'), ("newline", b'\n'), ("colon", b':'), ("semi", b';'),
        ("lpar", b'('), ("rpar", b')'), ("lsqb", b'['), ("rsqb", b']'), ("lbrace", b'{'),
        ("rbrace", b'}'), ("lcub", b'{'), ("rcub", b'}'), ("sol", b'/'), ("bsol", b'\\'),
        ("period", b'.'), ("comma", b','), ("equals", b'='), ("grave", b'`'), ("dollar", b'$'),
        ("num", b'#'), ("excl", b'!'), ("plus", b'+'), ("percnt", b'%'), ("vert", b'|'),
    ];
    let len = rest.iter().take(8).position(|&byte| byte == b';')?;
    let name = rest.get(..len)?;
    let known = NAMES
        .iter()
        .find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
    known.map(|&(_, byte)| (byte, len + 1))
}

/// Decodes UTF-8 without its check for overlong forms.
fn look_alike(lead: u8, rest: &[u8]) -> Escape {
    let tail = |byte: u8| (byte & 0xc0 == 0x80).then_some(u32::from(byte & 0x3f));
    let lead_bits = u32::from(lead);
    match (lead, rest) {
        (..0xe0, [a, ..]) => Some((ascii((lead_bits & 0x1f) << 6 | tail(*a)?)?, 1)),
        (..0xf0, [a, b, ..]) => Some((
            ascii((lead_bits & 0x0f) << 12 | tail(*a)? << 6 | tail(*b)?)?,
            2,
        )),
        _ => None,
    }
}

/// The ASCII character that a code point is, or that "best fit" conversions make of it.
fn ascii(code: u32) -> Option<u8> {
    match code {
        ..0x80 => Some(code as u8),
        0xff01..=0xff5e => Some((code - 0xfee0) as u8),
        0xa0 => Some(b' '),
        0x02b9 | 0x02bc => Some(b'\''),
        0x02ba => Some(b'"'),
        0x2044 | 0x2215 => Some(b'/'),
        0x2216 => Some(b'\\'),
        0xfe64 => Some(b'<'),
        0xfe65 => Some(b'>'),
        _ => None,
    }
}

/// The number at the start of `text`, and its length.
fn number(text: &[u8], radix: u32) -> Option<(u32, usize)> {
    let digits = text
        .iter()
        .map_while(|&byte| char::from(byte).to_digit(radix));
    let (value, len) = digits.fold((0u32, 0), |(value, len), digit| {
        (value.saturating_mul(radix).saturating_add(digit), len + 1)
    });
    (len > 0).then_some((value, len))
}

pub fn may_hold_comment(classes: Classes) -> bool {
    classes.includes(const { Classes::of(b"/*") })
        || classes.includes(const { Classes::of(b"#\n") })
        || classes.includes(const { Classes::of(b"-\n") })
}

/// Replaces each closed SQL comment with `filler`. MySQL runs what stands in `/*! … */`, so that
/// stays.
pub async fn strip_comments(text: &[u8], filler: &[u8], out: &mut Vec<u8>) -> bool {
    out.clear();
    let mut changed = false;
    // A search that fails once would fail every time, at the cost of the whole rest.
    let (mut has_close, mut has_newline, mut in_versioned) = (true, true, false);
    walk(text, |byte, text, rest| {
        let after = match text {
            [b'/', b'*', b'!', inside @ ..] => {
                in_versioned = true;
                inside.get(
                    inside
                        .iter()
                        .take_while(|byte| byte.is_ascii_digit())
                        .count()..,
                )
            }
            [b'*', b'/', after @ ..] if in_versioned => {
                in_versioned = false;
                Some(after)
            }
            [b'/', b'*', inside @ ..] if has_close => {
                let close = memchr::memmem::find(inside, b"*/");
                has_close = close.is_some();
                close.and_then(|at| inside.get(at + 2..))
            }
            [b'#', inside @ ..] | [b'-', b'-', inside @ ..] if has_newline => {
                let newline = memchr::memchr(b'\n', inside);
                has_newline = newline.is_some();
                newline.and_then(|at| inside.get(at + 1..))
            }
            _ => None,
        };
        match after {
            Some(_) => out.extend_from_slice(filler),
            None => out.push(byte),
        }
        changed |= after.is_some();
        after.unwrap_or(rest)
    })
    .await;
    changed
}

pub fn may_hold_quoted_command(classes: Classes) -> bool {
    classes.meets(const { Classes::of(b"'\"\\^$") })
        && classes.meets(const { Classes::of(b";|&`$\n/") })
}

/// Drops what a shell would: quotes, escapes and expansions that are empty or a space.
pub async fn unquote(text: &[u8], out: &mut Vec<u8>) -> bool {
    out.clear();
    let len = text.len();
    walk(text, |byte, text, rest| match text {
        [b'\'' | b'"' | b'\\' | b'^', ..] => rest,
        [b'$', b'@' | b'*' | b'1'..=b'9', after @ ..] | [b'$', b'(', b')', after @ ..] => after,
        [b'$', b'{', b'I', b'F', b'S', b'}', after @ ..] | [b'$', b'I', b'F', b'S', after @ ..] => {
            out.push(b' ');
            after
        }
        [b'$', b'{', name, b'}', after @ ..] if name.is_ascii_lowercase() => after,
        _ => {
            out.push(byte);
            rest
        }
    })
    .await;
    out.len() != len
}

const PROBE_LEN: usize = 12;

#[inline]
pub fn may_be_base64(text: &[u8], classes: Classes) -> bool {
    text.len() >= PROBE_LEN
        && classes.includes(const { Classes::of(b"aA") })
        && const { Classes::of(b"aA0+/-_=") }.includes(classes)
}

/// Decodes a value that is wholly Base64 of text.
pub fn base64_text(text: &[u8], classes: Classes, out: &mut Vec<u8>) -> bool {
    const CONFIG: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    static PLAIN: GeneralPurpose = GeneralPurpose::new(&STANDARD, CONFIG);
    static URL: GeneralPurpose = GeneralPurpose::new(&URL_SAFE, CONFIG);

    if !may_be_base64(text, classes) {
        return false;
    }
    let engine = if classes.meets(const { Classes::of(b"-_") }) {
        &URL
    } else {
        &PLAIN
    };
    // Tokens and images fail on their first bytes, before the whole is decoded.
    [text.get(..PROBE_LEN), Some(text)].into_iter().all(|part| {
        out.clear();
        part.is_some_and(|part| engine.decode_vec(part, out).is_ok())
            && !out.iter().any(|&byte| is_binary(byte))
            && str::from_utf8(out)
                .err()
                .is_none_or(|error| error.error_len().is_none())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(text: &[u8], read: impl Fn(&[u8], &mut Vec<u8>) -> bool) -> Option<String> {
        let mut out = Vec::new();
        read(text, &mut out).then(|| String::from_utf8(out).unwrap())
    }

    fn unescape(text: &[u8], out: &mut Vec<u8>) -> bool {
        turns::finish(super::unescape(text, out))
    }

    #[test]
    fn no_escape_is_split_between_turns() {
        for shift in 0..12 {
            let (start, count) = ("a".repeat(shift), turns::QUANTUM / 4);
            let text = start.clone() + &"%3c&#60;\\x3c".repeat(count);
            let expected = start + &"<<<".repeat(count);
            assert!(
                reading(text.as_bytes(), unescape) == Some(expected),
                "{shift}"
            );
        }
    }

    #[test]
    fn each_spelling_of_a_character_is_undone() {
        let spellings: [&[u8]; 12] = [
            b"%3c",
            b"%u003C",
            b"\\u003c",
            b"\\u{3c}",
            b"\\x3c",
            b"\\074",
            b"&LT;",
            b"&#060",
            b"&#x3c;",
            b"\xc0\xbc",
            "＜".as_bytes(),
            b"<\0",
        ];
        for text in spellings {
            assert!(Classes::scan(text).meets(ESCAPES));
            assert_eq!(reading(text, unescape).as_deref(), Some("<"), "{text:?}");
        }
    }

    #[test]
    fn ordinary_text_has_no_other_reading() {
        for text in ["100% + R&D; a&b", "C:\\users\\x", "naïve – 日本"] {
            assert_eq!(reading(text.as_bytes(), unescape), None, "{text}");
        }
    }

    #[test]
    fn comments_go_and_versioned_code_stays() {
        let strip = |text: &[u8], out: &mut Vec<u8>| turns::finish(strip_comments(text, b" ", out));
        let text = b"a/*x*/b/*!50000c*/d#x\ne--x\nf/* open";
        assert_eq!(reading(text, strip).unwrap(), "a b c d e f/* open");
        assert_eq!(reading(b"*/*;q=0.8", strip), None);
    }

    #[test]
    fn shell_quoting_goes() {
        let unquote = |text: &[u8], out: &mut Vec<u8>| turns::finish(unquote(text, out));
        assert_eq!(reading(b"e'c'h\\o$@${IFS}$9x", unquote).unwrap(), "echo x");
    }

    #[test]
    fn only_base64_of_text_is_decoded() {
        let decode = |text: &[u8], out: &mut Vec<u8>| base64_text(text, Classes::scan(text), out);
        assert_eq!(reading(b"aGVsbG8gd29ybGQ=", decode).unwrap(), "hello world");
        assert_eq!(reading(b"iVBORw0KGgoAAAANSUhEUg", decode), None);
    }
}
