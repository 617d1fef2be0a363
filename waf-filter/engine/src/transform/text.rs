//! White space, comments and shell quoting.

use memchr::{memchr, memchr3};

use super::{any, any_pair, is_space, put, substitute};

pub fn compress_whitespace(input: &[u8], out: &mut Vec<u8>) -> bool {
    let blank = |byte| is_space(byte) | (byte == 0xa0);
    if !any(input, |byte| blank(byte) & (byte != b' '))
        && !any_pair(input, |a, b| (a == b' ') & (b == b' '))
    {
        return false;
    }
    out.reserve(input.len());
    let mut after_blank = false;
    for &byte in input {
        if !blank(byte) {
            out.push(byte);
        } else if !after_blank {
            out.push(b' ');
        }
        after_blank = blank(byte);
    }
    true
}

pub fn command_line(input: &[u8], out: &mut Vec<u8>) -> bool {
    let quoting = |byte| matches!(byte, b'\\' | b'"' | b'\'' | b'^');
    let separator = |byte| matches!(byte, b',' | b';' | b'\t' | b'\r' | b'\n');
    if !any(input, |b| {
        quoting(b) | separator(b) | b.is_ascii_uppercase()
    }) && !any_pair(input, |a, b| (a == b' ') & matches!(b, b' ' | b'/' | b'('))
    {
        return false;
    }
    out.reserve(input.len());
    let mut space_due = false;
    for &byte in input.iter().filter(|&&byte| !quoting(byte)) {
        if byte == b' ' || separator(byte) {
            space_due = true;
            continue;
        }
        if std::mem::take(&mut space_due) && !matches!(byte, b'/' | b'(') {
            out.push(b' ');
        }
        out.push(byte.to_ascii_lowercase());
    }
    out.extend(space_due.then_some(b' '));
    true
}

fn after<'a>(text: &'a [u8], end: &[u8]) -> Option<&'a [u8]> {
    let at = text.windows(end.len()).position(|window| window == end)?;
    text.get(at + end.len()..)
}

/// Each C comment becomes a space, even if it never ends.
pub fn replace_comments(input: &[u8], out: &mut Vec<u8>) -> bool {
    let find = |rest: &[u8]| memchr(b'/', rest);
    substitute(input, out, find, |here| {
        let comment = here.strip_prefix(b"/*")?;
        Some((Some(b' '), after(comment, b"*/").unwrap_or_default()))
    })
}

/// Drops C and HTML comments, and everything from `--` or `#` on.
pub fn remove_comments(input: &[u8], out: &mut Vec<u8>) -> bool {
    if memchr3(b'*', b'-', b'#', input).is_none() {
        return false;
    }
    let mut rest = input;
    loop {
        let (comment, end): (_, &[u8]) = match rest {
            [] | [b'#', ..] | [b'-', b'-', ..] => return true,
            [b'/', b'*', comment @ ..] => (comment, b"*/"),
            [b'<', b'!', b'-', b'-', comment @ ..] => (comment, b"-->"),
            [byte, tail @ ..] => {
                out.push(*byte);
                rest = tail;
                continue;
            }
        };
        match after(comment, end) {
            Some(tail) => rest = tail,
            None => return put(b" ", out),
        }
    }
}

pub fn remove_comment_marks(input: &[u8], out: &mut Vec<u8>) -> bool {
    const MARKS: [&[u8]; 6] = [b"/*", b"*/", b"<!--", b"-->", b"--", b"#"];
    let find = |rest: &[u8]| {
        rest.iter()
            .position(|byte| matches!(byte, b'/' | b'*' | b'<' | b'-' | b'#'))
    };
    substitute(input, out, find, |here| {
        let rest = MARKS.iter().find_map(|mark| here.strip_prefix(*mark))?;
        Some((None, rest))
    })
}
