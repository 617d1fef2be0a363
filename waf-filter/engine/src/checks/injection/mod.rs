//! SQL injection and cross-site scripting, as libinjection detects them.
//!
//! Both detectors read a value once for each context that it could land in. They are slow, so a
//! context is tried only if a quick look cannot rule it out.

mod glance;
mod lexer;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use libinjectionrs::sqli::blacklist::is_blacklisted;
use libinjectionrs::sqli::{SqliFlags, SqliState, TokenType};
use libinjectionrs::xss::{Html5Flags, XssDetector};
use memchr::{memchr, memchr2, memchr2_iter};

use crate::matching::Classes;

/// A value with none of these is never XSS: it holds neither a tag nor an attribute's value.
pub const XSS_NEEDS: Classes = Classes::of(b"<=");

/// The most dots and backticks that the detector sees in one word.
const MAX_MARKS: usize = 32;

pub fn xss(value: &[u8]) -> bool {
    // Each context that starts inside something needs the byte that ends it.
    let contexts = [
        (b'<', Html5Flags::DataState),
        (b'\'', Html5Flags::ValueSingleQuote),
        (b'"', Html5Flags::ValueDoubleQuote),
        (b'`', Html5Flags::ValueBackQuote),
    ];
    let found = |context| XssDetector::is_xss(value, context);
    memchr2(b'<', b'=', value).is_some()
        && (found(Html5Flags::ValueNoQuote)
            || (contexts.iter()).any(|&(end, c)| memchr(end, value).is_some() && found(c)))
}

/// The fingerprint, if `value` is an injection.
pub fn sqli(value: &[u8]) -> Option<Vec<u8>> {
    let suspects = [
        !glance::is_harmless_bare(value),
        !glance::is_harmless_quoted(value, b'\''),
        !glance::is_harmless_quoted(value, b'"'),
    ];
    if suspects == [false; 3] {
        return None;
    }
    detect(&prepared(value), suspects)
}

/// Tries the contexts that are `wanted`, in libinjection's order: bare, single and double quotes.
fn detect(value: &[u8], wanted: [bool; 3]) -> Option<Vec<u8>> {
    let contexts = [
        (SqliFlags::FLAG_QUOTE_NONE, SqliFlags::FLAG_SQL_ANSI),
        (SqliFlags::FLAG_QUOTE_SINGLE, SqliFlags::FLAG_SQL_ANSI),
        (SqliFlags::FLAG_QUOTE_DOUBLE, SqliFlags::FLAG_SQL_MYSQL),
    ];
    let mut contexts = contexts.into_iter().zip(wanted).filter(|(_, on)| *on);
    contexts.find_map(|((quote, dialect), _)| {
        let mut state = SqliState::new(value, quote | dialect);
        fingerprint(&mut state, value).or_else(|| {
            let mysql_differs = state.stats_comment_ddx != 0 || state.stats_comment_hash != 0;
            let mysql = quote | SqliFlags::FLAG_SQL_MYSQL;
            (dialect.is_ansi() && mysql_differs)
                .then(|| fingerprint(&mut SqliState::new(value, mysql), value))?
        })
    })
}

fn fingerprint(state: &mut SqliState, value: &[u8]) -> Option<Vec<u8>> {
    let found = state.is_sqli() || is_wrongly_excused(state, value);
    found.then(|| state.fingerprint_string().into_bytes())
}

/// Where the crate excuses a listed fingerprint that the C library does not: it knows `INTO` in
/// capitals only, and looks for `sp_password` in valid UTF-8 only.
fn is_wrongly_excused(state: &SqliState, value: &[u8]) -> bool {
    let listed = || is_blacklisted(&state.fingerprint_string());
    match &*state.tokens {
        [_, middle, _] if middle.token_type == TokenType::Keyword => {
            let start = middle.val.get(..4).unwrap_or_default();
            middle.len >= 5 && start.eq_ignore_ascii_case(b"into") && listed()
        }
        [_, .., last] if last.token_type == TokenType::Comment => {
            let wanted = |word: &[u8; 11]| word.eq_ignore_ascii_case(b"sp_password");
            listed() && value.array_windows().any(wanted)
        }
        _ => false,
    }
}

/// Works around two faults of the crate, and drops nothing that padding could hide behind.
///
/// - It copies a word up to each of its dots and backticks, which takes quadratic time. A space
///   after every so many keeps that linear.
/// - Unlike the C library, it does not end a variable at a NUL. Elsewhere a NUL is like a space.
fn prepared(value: &[u8]) -> Cow<'_, [u8]> {
    if memchr2_iter(b'.', b'`', value).nth(MAX_MARKS).is_none() && memchr(0, value).is_none() {
        return value.into();
    }
    let mut copy = Vec::with_capacity(value.len() + value.len() / MAX_MARKS);
    let mut marks = 0;
    for &byte in value {
        if lexer::ends_word(byte) {
            marks = 0;
        } else if matches!(byte, b'.' | b'`') {
            if marks == MAX_MARKS {
                copy.push(b' ');
                marks = 0;
            }
            marks += 1;
        }
        copy.push(if byte == 0 { b' ' } else { byte });
    }
    copy.into()
}
