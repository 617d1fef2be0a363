//! SecLang's transformations: the `t:` actions.
//!
//! Each function in the submodules appends its result to `out` and returns true, or returns false
//! without writing when a quick look shows that nothing would change.

mod binary;
mod escapes;
mod path;
#[cfg(test)]
mod tests;
mod text;

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use sha1::Sha1;

use crate::matching::Classes;

/// Declares the enum and its names from one list, so that no variant lacks a name.
macro_rules! transforms {
    ($($variant:ident = $($name:literal)|+,)*) => {
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub enum Transform {
            $($variant,)*
        }

        /// Every spelling that `t:` accepts, except `none`.
        pub const NAMES: &[(&str, Transform)] = &[$($(($name, Transform::$variant),)+)*];
    };
}

transforms! {
    Base64Decode = "base64Decode",
    Base64DecodeExt = "base64DecodeExt",
    Base64Encode = "base64Encode",
    CmdLine = "cmdLine",
    CompressWhitespace = "compressWhitespace",
    CssDecode = "cssDecode",
    EscapeSeqDecode = "escapeSeqDecode",
    HexDecode = "hexDecode",
    HexEncode = "hexEncode",
    HtmlEntityDecode = "htmlEntityDecode",
    JsDecode = "jsDecode",
    Length = "length",
    Lowercase = "lowercase",
    Md5 = "md5",
    NormalizePath = "normalizePath" | "normalisePath",
    NormalizePathWin = "normalizePathWin" | "normalisePathWin",
    ParityEven7Bit = "parityEven7bit",
    ParityOdd7Bit = "parityOdd7bit",
    ParityZero7Bit = "parityZero7bit",
    RemoveComments = "removeComments",
    RemoveCommentsChar = "removeCommentsChar",
    RemoveNulls = "removeNulls",
    RemoveWhitespace = "removeWhitespace",
    ReplaceComments = "replaceComments",
    ReplaceNulls = "replaceNulls",
    Sha1 = "sha1",
    SqlHexDecode = "sqlHexDecode",
    Trim = "trim",
    TrimLeft = "trimLeft",
    TrimRight = "trimRight",
    Uppercase = "uppercase",
    UrlDecode = "urlDecode",
    UrlDecodeUni = "urlDecodeUni",
    UrlEncode = "urlEncode",
    Utf8ToUnicode = "utf8toUnicode",
}

impl Transform {
    pub const NAMES: &[(&str, Self)] = NAMES;

    /// Letter case does not matter.
    pub fn from_name(name: &str) -> Option<Self> {
        let known = NAMES.iter().find(|(n, _)| n.eq_ignore_ascii_case(name));
        known.map(|&(_, transform)| transform)
    }

    /// As `t:` usually spells it.
    pub fn name(self) -> &'static str {
        let known = NAMES.iter().find(|(_, transform)| *transform == self);
        known.map_or("", |(name, _)| name)
    }

    /// A value that has none of these classes is left as it is.
    pub const fn trigger(self) -> Classes {
        match self {
            Self::CmdLine => const { Classes::of(b"A\\\"'^,; \t\r\n") },
            Self::CompressWhitespace => const { Classes::of(b" \t\n\x0b\x0c\r\xa0") },
            Self::RemoveWhitespace => const { Classes::of(b" \t\n\x0b\x0c\r\xa0\xc2") },
            Self::Trim | Self::TrimLeft | Self::TrimRight => {
                const { Classes::of(b" \t\n\x0b\x0c\r") }
            }
            Self::CssDecode | Self::EscapeSeqDecode | Self::JsDecode => {
                const { Classes::of(b"\\") }
            }
            Self::HtmlEntityDecode => const { Classes::of(b"&") },
            Self::Lowercase => const { Classes::of(b"A") },
            Self::Uppercase => const { Classes::of(b"a") },
            Self::NormalizePath => const { Classes::of(b"/.") },
            Self::NormalizePathWin => const { Classes::of(b"/.\\") },
            Self::ParityZero7Bit => {
                const { Classes::of(b"\x80\x85\xa0\xc0\xc2\xc3\xca\xe0\xe2\xef") }
            }
            Self::Utf8ToUnicode => const { Classes::of(b"\x80\x85\xa0") },
            Self::RemoveComments | Self::RemoveCommentsChar => const { Classes::of(b"*-#") },
            Self::ReplaceComments => const { Classes::of(b"*") },
            Self::RemoveNulls | Self::ReplaceNulls => const { Classes::of(b"\0") },
            Self::SqlHexDecode => const { Classes::of(b"0") },
            Self::UrlDecode | Self::UrlDecodeUni => const { Classes::of(b"%+") },
            Self::Base64Decode
            | Self::Base64DecodeExt
            | Self::Base64Encode
            | Self::HexDecode
            | Self::HexEncode
            | Self::Length
            | Self::Md5
            | Self::ParityEven7Bit
            | Self::ParityOdd7Bit
            | Self::Sha1
            | Self::UrlEncode => Classes::ALL,
        }
    }

    /// Whether the result may be longer than the input.
    pub const fn can_grow(self) -> bool {
        matches!(
            self,
            Self::Base64Encode
                | Self::HexEncode
                | Self::Length
                | Self::Md5
                | Self::Sha1
                | Self::UrlEncode
                | Self::Utf8ToUnicode
        )
    }

    /// If the result differs from `input`, puts it in `out` and returns true. Otherwise `out` keeps
    /// what it held.
    pub fn apply(self, input: &[u8], out: &mut Vec<u8>) -> bool {
        let held = out.len();
        if !self.append(input, out) || out.get(held..) == Some(input) {
            out.truncate(held);
            return false;
        }
        if held > 0 {
            out.drain(..held);
        }
        true
    }

    fn append(self, input: &[u8], out: &mut Vec<u8>) -> bool {
        let parity = |byte: u8| ((byte & 0x7f).count_ones() as u8) << 7 | byte & 0x7f;
        match self {
            Self::Base64Decode => binary::base64_decode(input, out),
            Self::Base64DecodeExt => binary::base64_decode_forgiving(input, out),
            Self::Base64Encode => binary::base64_encode(input, out),
            Self::CmdLine => text::command_line(input, out),
            Self::CompressWhitespace => text::compress_whitespace(input, out),
            Self::CssDecode => escapes::css(input, out),
            Self::EscapeSeqDecode => escapes::ansi_c(input, out),
            Self::HexDecode => binary::hex_decode(input, out),
            Self::HexEncode => binary::hex_encode(input, out),
            Self::HtmlEntityDecode => escapes::html(input, out),
            Self::JsDecode => escapes::javascript(input, out),
            Self::Length => put(input.len().to_string().as_bytes(), out),
            Self::Lowercase => map(input, out, |byte| byte.to_ascii_lowercase()),
            Self::Md5 => put(&Md5::digest(input), out),
            Self::NormalizePath => path::normalize(input, out, |byte| byte == b'/'),
            Self::NormalizePathWin => path::normalize(input, out, |b| b == b'/' || b == b'\\'),
            Self::ParityEven7Bit => map(input, out, parity),
            Self::ParityOdd7Bit => map(input, out, |byte| parity(byte) ^ 0x80),
            Self::ParityZero7Bit => map(input, out, |byte| byte & 0x7f),
            Self::RemoveComments => text::remove_comments(input, out),
            Self::RemoveCommentsChar => text::remove_comment_marks(input, out),
            Self::RemoveNulls => remove(input, out, |byte| byte == 0),
            // ModSecurity drops both bytes of a no-break space in UTF-8, wherever they stand.
            Self::RemoveWhitespace => remove(input, out, |byte| {
                is_space(byte) | (byte == 0xa0) | (byte == 0xc2)
            }),
            Self::ReplaceComments => text::replace_comments(input, out),
            Self::ReplaceNulls => map(input, out, |byte| if byte == 0 { b' ' } else { byte }),
            Self::Sha1 => put(&Sha1::digest(input), out),
            Self::SqlHexDecode => binary::sql_hex_decode(input, out),
            Self::Trim => shorten(input, trim_end(trim_start(input)), out),
            Self::TrimLeft => shorten(input, trim_start(input), out),
            Self::TrimRight => shorten(input, trim_end(input), out),
            Self::Uppercase => map(input, out, |byte| byte.to_ascii_uppercase()),
            Self::UrlDecode => escapes::url(input, out),
            Self::UrlDecodeUni => escapes::url_with_unicode(input, out),
            Self::UrlEncode => binary::url_encode(input, out),
            Self::Utf8ToUnicode => binary::utf8_to_unicode(input, out),
        }
    }
}

/// C's `isspace`, which unlike Rust's counts the vertical tab.
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn hex_digit(byte: u8) -> Option<u8> {
    char::from(byte).to_digit(16).map(|digit| digit as u8)
}

fn hex_pair(high: u8, low: u8) -> Option<u8> {
    Some(hex_digit(high)? << 4 | hex_digit(low)?)
}

/// The longest start of `input` whose bytes pass, and the rest.
fn span(input: &[u8], passes: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    let end = input.iter().position(|&byte| !passes(byte));
    end.and_then(|end| input.split_at_checked(end))
        .unwrap_or((input, &[]))
}

/// Has no early exit, so that it compiles to vector instructions.
fn any(input: &[u8], test: impl Fn(u8) -> bool) -> bool {
    input.iter().fold(false, |seen, &byte| seen | test(byte))
}

/// Like [`any`], over each byte and the one after it.
fn any_pair(input: &[u8], test: impl Fn(u8, u8) -> bool) -> bool {
    let pairs = input.iter().zip(input.get(1..).unwrap_or_default());
    pairs.fold(false, |seen, (&a, &b)| seen | test(a, b))
}

fn put(result: &[u8], out: &mut Vec<u8>) -> bool {
    out.extend_from_slice(result);
    true
}

fn map(input: &[u8], out: &mut Vec<u8>, change: impl Fn(u8) -> u8) -> bool {
    let changes = any(input, |byte| change(byte) != byte);
    if changes {
        out.extend(input.iter().map(|&byte| change(byte)));
    }
    changes
}

fn remove(input: &[u8], out: &mut Vec<u8>, unwanted: impl Fn(u8) -> bool) -> bool {
    if !any(input, &unwanted) {
        return false;
    }
    // Each byte is written, and the next one overwrites it if it is to go. That needs no branch.
    let mut end = out.len();
    out.extend_from_slice(input);
    for &byte in input {
        if let Some(place) = out.get_mut(end) {
            *place = byte;
        }
        end += usize::from(!unwanted(byte));
    }
    out.truncate(end);
    true
}

fn shorten(input: &[u8], part: &[u8], out: &mut Vec<u8>) -> bool {
    part.len() < input.len() && put(part, out)
}

fn trim_start(input: &[u8]) -> &[u8] {
    span(input, is_space).1
}

fn trim_end(mut input: &[u8]) -> &[u8] {
    while let [rest @ .., last] = input
        && is_space(*last)
    {
        input = rest;
    }
    input
}

/// Copies `input`, replacing the sequences that `decode` knows. `find` gives the next place where
/// one may start. `decode` gets the input from there on, and returns the byte to write, if any, and
/// what follows the sequence.
fn substitute(
    input: &[u8],
    out: &mut Vec<u8>,
    find: impl Fn(&[u8]) -> Option<usize>,
    decode: impl Fn(&[u8]) -> Option<(Option<u8>, &[u8])>,
) -> bool {
    let (mut unwritten, mut rest) = (input, input);
    while let Some(here) = find(rest).and_then(|at| rest.get(at..)) {
        let Some((byte, after)) = decode(here) else {
            rest = here.get(1..).unwrap_or_default();
            continue;
        };
        out.reserve(unwritten.len());
        let plain = unwritten.get(..unwritten.len() - here.len());
        out.extend_from_slice(plain.unwrap_or_default());
        out.extend(byte);
        (unwritten, rest) = (after, after);
    }
    unwritten.len() < input.len() && put(unwritten, out)
}
