//! RFC 8259 JSON. Unlike a general parser, this one keeps repeated keys and the values before a
//! fault, borrows from the body, and does not recurse.

use redan_http::without_bom;

use super::{Fault, Limits};
use crate::request::percent::hex;
use crate::request::{Fields, Name, Place, Span};
use crate::turns;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Values {
    /// One, or several on lines of their own.
    Lines,
    Many,
}

struct Open {
    field: u32,
    /// The byte that ends this object or array.
    close: u8,
    members: u32,
}

struct Parser<'a> {
    body: &'a [u8],
    rest: &'a [u8],
    limits: Limits,
    fields: &'a mut Fields,
    open: Vec<Open>,
}

pub(crate) async fn parse(
    body: &[u8],
    values: Values,
    limits: Limits,
    fields: &mut Fields,
) -> Result<(), Fault> {
    let mut parser = Parser {
        body,
        rest: without_bom(body),
        limits,
        fields,
        open: Vec::new(),
    };
    loop {
        parser.value(Fields::NO_PARENT, Name::default())?;
        while !parser.members()? {
            turns::after(turns::QUANTUM).await;
        }
        turns::after(turns::PER_FIELD).await;
        let mut gap = parser
            .rest
            .iter()
            .take_while(|byte| byte.is_ascii_whitespace());
        match parser.peek() {
            Err(_) => return Ok(()),
            Ok(_) if values == Values::Lines && !gap.any(|&byte| byte == b'\n') => {
                return Err(Fault::Malformed("text after the JSON value"));
            }
            Ok(_) => {}
        }
    }
}

impl<'a> Parser<'a> {
    /// Reads some of what is open, and says whether that was all.
    fn members(&mut self) -> Result<bool, Fault> {
        for _ in 0..turns::QUANTUM / turns::PER_FIELD {
            let Some(open) = self.open.last_mut() else {
                return Ok(true);
            };
            let (parent, close, position) = (open.field, open.close, open.members);
            open.members += 1;
            if self.peek()? == close {
                self.advance(1);
                self.open.pop();
                continue;
            }
            if position > 0 {
                self.expect(b',')?;
            }
            let name = match close {
                b'}' => self.key(parent)?,
                _ => Name::Index(position),
            };
            self.value(parent, name)?;
        }
        Ok(false)
    }

    fn key(&mut self, parent: u32) -> Result<Name, Fault> {
        self.expect(b'"')?;
        let (key, ended) = self.string();
        let name = Name::Text(key);
        if let Err(fault) = ended.and_then(|()| self.expect(b':')) {
            self.fields
                .add_child(parent, Place::Json, name, Span::default())?;
            return Err(fault);
        }
        Ok(name)
    }

    #[inline(always)]
    fn value(&mut self, parent: u32, name: Name) -> Result<(), Fault> {
        let mut place = Place::Json;
        let (value, ended) = match self.peek() {
            Ok(bracket @ (b'{' | b'[')) => return self.branch(parent, name, bracket + 2),
            Ok(b'"') => {
                self.advance(1);
                self.string()
            }
            Ok(_) => {
                place = Place::JsonLiteral;
                self.scalar()
            }
            Err(cut) => (Span::default(), Err(cut)),
        };
        self.fields.add_child(parent, place, name, value)?;
        ended
    }

    fn branch(&mut self, parent: u32, name: Name, close: u8) -> Result<(), Fault> {
        if self.open.len() >= self.limits.json_depth {
            return Err(Fault::TooDeep);
        }
        self.advance(1);
        let field = self
            .fields
            .add_child(parent, Place::JsonBranch, name, Span::default())?;
        self.open.push(Open {
            field,
            close,
            members: 0,
        });
        Ok(())
    }

    fn scalar(&mut self) -> (Span, Result<(), Fault>) {
        let is_part =
            |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        let word = self.advance(self.rest.iter().take_while(is_part).count());
        let ended = match word {
            b"true" | b"false" | b"null" => Ok(()),
            _ if is_number(word) => Ok(()),
            _ if self.rest.is_empty() => Err(Fault::Cut),
            _ => Err(Fault::Malformed("not a JSON value")),
        };
        (Span::in_body(self.body, word), ended)
    }

    /// Reads on from an opening quote. The text comes back even when the string does not end well.
    #[inline(always)]
    fn string(&mut self) -> (Span, Result<(), Fault>) {
        let plain = self.advance(plain_len(self.rest));
        let (span, len, ended) = if let [b'"', rest @ ..] = self.rest {
            self.rest = rest;
            (Span::in_body(self.body, plain), plain.len(), Ok(()))
        } else {
            let (mut len, mut ended) = (0, Ok(()));
            let span = self.fields.keep_with(|out| {
                let start = out.len();
                out.extend_from_slice(plain);
                ended = unescape(&mut self.rest, out);
                len = out.len() - start;
            });
            (span, len, ended)
        };
        match len > self.limits.json_string {
            true => (span, Err(Fault::StringTooLong)),
            false => (span, ended),
        }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<(), Fault> {
        if self.peek()? != byte {
            return Err(Fault::Malformed("misplaced character in JSON"));
        }
        self.advance(1);
        Ok(())
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Result<u8, Fault> {
        while let [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied().ok_or(Fault::Cut)
    }

    #[inline]
    fn advance(&mut self, count: usize) -> &'a [u8] {
        self.rest.split_off(..count).unwrap_or_default()
    }
}

/// The length of the run before the first quote, backslash or control character.
#[inline]
fn plain_len(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Eight bytes at a time. A borrow can only flag a byte after one that is truly flagged.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES * 0x80);
    let (words, tail) = text.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let flags =
            below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
        if flags != 0 {
            return index * 8 + flags.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(byte, b'"' | b'\\' | ..b' ');
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}

/// Decodes up to and including the closing quote.
fn unescape(rest: &mut &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    loop {
        out.extend_from_slice(rest.split_off(..plain_len(rest)).unwrap_or_default());
        match rest.split_off_first().ok_or(Fault::Cut)? {
            b'"' => return Ok(()),
            b'\\' => {}
            _ => return Err(Fault::Malformed("control character in a JSON string")),
        }
        match *rest.split_off_first().ok_or(Fault::Cut)? {
            byte @ (b'"' | b'\\' | b'/') => out.push(byte),
            b'b' => out.push(0x08),
            b'f' => out.push(0x0c),
            b'n' => out.push(b'\n'),
            b'r' => out.push(b'\r'),
            b't' => out.push(b'\t'),
            b'u' => out.extend_from_slice(unicode(rest)?.encode_utf8(&mut [0; 4]).as_bytes()),
            _ => return Err(Fault::Malformed("unknown escape in a JSON string")),
        }
    }
}

/// Reads on from `\u`. JavaScript sends lone surrogates, so they are no fault.
fn unicode(rest: &mut &[u8]) -> Result<char, Fault> {
    let digits = rest.split_off(..4).ok_or(Fault::Cut)?;
    let mut code = hex(digits, 4).ok_or(Fault::Malformed("unknown escape in a JSON string"))?;
    if let 0xd800..0xdc00 = code
        && let Some(low @ 0xdc00..0xe000) = rest.strip_prefix(b"\\u").and_then(|r| hex(r, 4))
    {
        code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        *rest = rest.get(6..).unwrap_or_default();
    }
    Ok(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

fn is_number(word: &[u8]) -> bool {
    fn digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        text.get(count..).filter(|_| count > 0)
    }
    let check = || {
        let mut rest = word.strip_prefix(b"-").unwrap_or(word);
        rest = rest.strip_prefix(b"0").or_else(|| digits(rest))?;
        if let [b'.', fraction @ ..] = rest {
            rest = digits(fraction)?;
        }
        if let [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] = rest {
            rest = digits(exponent)?;
        }
        Some(rest.is_empty())
    };
    check() == Some(true)
}

#[cfg(test)]
mod tests {
    use crate::body::tests::{fault, fields, read};
    use crate::body::{Extent, Fault, Format};

    const SAMPLE: &str = r#"{"a":[1,-2.5e+3,{"b":null}],"a":"x\n\u00e9\ud83d\ude00\/","c":{}}"#;

    #[test]
    fn values_get_their_paths_and_repeated_keys_stay() {
        assert_eq!(
            fields(&Format::Json, SAMPLE),
            [
                "json:a.0=1",
                "json:a.1=-2.5e+3",
                "json:a.2.b=null",
                "json:a=x\né😀/"
            ]
        );
    }

    #[test]
    fn a_cut_is_a_fault_only_in_a_whole_body() {
        for end in 1..SAMPLE.len() {
            let start = &SAMPLE.as_bytes()[..end];
            assert_eq!(read(&Format::Json, Extent::Prefix, start).1, Ok(()));
            assert_eq!(fault(&Format::Json, start), Fault::Cut);
        }
        let (seen, _) = read(&Format::Json, Extent::Prefix, br#"{"a":"half a val"#);
        assert_eq!(seen, ["json:a=half a val"]);
    }

    #[test]
    fn each_one_byte_edit_is_judged_as_serde_json_judges_it() {
        let sample = r#"{"a":[0,-2.5e+3,{"b":null}],"longer key":"x\n\u00e9/","c":true}"#;
        for at in 0..sample.len() {
            for byte in b" \t\n\x01\"\\,:{}[]01.eE+-ux" {
                let mut edited = sample.as_bytes().to_vec();
                edited[at] = *byte;
                let theirs = serde_json::from_slice::<serde::de::IgnoredAny>(&edited).is_ok();
                let ours = read(&Format::Json, Extent::Whole, &edited).1.is_ok();
                assert_eq!(ours, theirs, "{}", edited.escape_ascii());
            }
        }
    }

    #[test]
    fn limits_hold_exactly() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(fields(&Format::Json, nested(8)).is_empty());
        assert_eq!(fault(&Format::Json, nested(9)), Fault::TooDeep);
        let string = |len| format!("\"{}\"", "x".repeat(len));
        assert_eq!(fields(&Format::Json, string(64)).len(), 1);
        assert_eq!(fault(&Format::Json, string(65)), Fault::StringTooLong);
    }

    #[test]
    fn lines_and_a_byte_order_mark_are_read() {
        assert_eq!(
            fields(&Format::JsonLines, "\u{feff}{\"a\":1}\r\n{\"a\":2}\n"),
            ["json:a=1", "json:a=2"]
        );
    }
}
