//! The paths that servers may make of one raw path.
//!
//! They differ in whether, and in what order, they decode escapes, take `%2f` and `\` for slashes,
//! drop `;parameters`, resolve dots and merge slashes. A policy that holds for one reading alone
//! could be walked around.

/// Far more than a path has that is not made to confuse.
const MAX_READINGS: usize = 48;
const MAX_BYTES: usize = 256 << 10;

type Rewrite = fn(&[u8]) -> Vec<u8>;

const REWRITES: [Rewrite; 6] = [decode, split, drop_parameters, resolve, merge, drop_host];

/// Every reading of a target's path, in lower case. `None` if there are too many.
pub fn path_readings(target: &[u8]) -> Option<Vec<Vec<u8>>> {
    let path = spelled(target);
    match has_one(&path) {
        true => Some(vec![path]),
        false => all(path),
    }
}

/// As patterns spell it: in lower case, with spaces and non-ASCII bytes escaped.
pub(crate) fn spelled(target: &[u8]) -> Vec<u8> {
    let path = target.split(|&b| b == b'?').next().unwrap_or_default();
    let mut spelled = Vec::with_capacity(path.len());
    for &byte in path.iter().take_while(|_| path.starts_with(b"/")) {
        match byte {
            b' ' | 0x80.. => spelled.extend(format!("%{byte:02x}").bytes()),
            _ => spelled.push(byte.to_ascii_lowercase()),
        }
    }
    spelled
}

pub(crate) fn has_one(path: &[u8]) -> bool {
    !path.iter().any(|byte| b"%\\;#".contains(byte))
        && !path.windows(2).any(|pair| matches!(pair, b"//" | b"/."))
}

/// `None` if there are too many.
pub(crate) fn all(path: Vec<u8>) -> Option<Vec<Vec<u8>>> {
    let limit = MAX_READINGS.min(MAX_BYTES / path.len().max(1));
    let mut found = vec![path];
    let mut next = 0;
    while let Some(path) = found.get(next) {
        for reading in REWRITES.map(|step| step(path)) {
            if !found.contains(&reading) {
                found.push(reading);
            }
        }
        next += 1;
        if found.len() > limit {
            return None;
        }
    }
    Some(found)
}

fn unescape(path: &[u8], wanted: fn(u8) -> bool) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let (mut plain, mut rest) = (Vec::with_capacity(path.len()), path);
    while let Some((&first, after)) = rest.split_first() {
        let escaped = match rest {
            [b'%', high, low, after @ ..] => (digit(high).zip(digit(low)))
                .map(|(high, low)| ((high * 16 + low) as u8, after))
                .filter(|&(byte, _)| wanted(byte)),
            _ => None,
        };
        let (byte, after) = escaped.unwrap_or((first, after));
        plain.push(byte.to_ascii_lowercase());
        rest = after;
    }
    plain
}

fn decode(path: &[u8]) -> Vec<u8> {
    unescape(path, |byte| {
        byte.is_ascii_graphic() && !b"/\\?#".contains(&byte)
    })
}

fn split(path: &[u8]) -> Vec<u8> {
    let path = unescape(path, |byte| b"/\\".contains(&byte)).into_iter();
    path.map(|b| if b == b'\\' { b'/' } else { b }).collect()
}

fn drop_parameters(path: &[u8]) -> Vec<u8> {
    let before = |text: &'_ [u8], end: u8| text.iter().position(|&b| b == end);
    let path = path.split_at(before(path, b'#').unwrap_or(path.len())).0;
    joined(segments(path).map(|s| s.split_at(before(s, b';').unwrap_or(s.len())).0))
}

fn resolve(path: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for segment in segments(path) {
        match segment {
            b"." => {}
            b".." => _ = kept.pop(),
            _ => kept.push(segment),
        }
    }
    joined(kept.into_iter())
}

/// A final slash stays, as it makes no difference to a pattern and would only double the readings.
fn merge(path: &[u8]) -> Vec<u8> {
    let mut merged = path.to_vec();
    merged.dedup_by(|a, b| *a == b'/' && *b == b'/');
    merged
}

/// To a parser of URLs, `//a/b` is `/b` on the host `a`.
fn drop_host(path: &[u8]) -> Vec<u8> {
    if !path.starts_with(b"//") {
        return path.to_vec();
    }
    let mut named = segments(path)
        .skip_while(|segment| segment.is_empty())
        .skip(1);
    let first = named.next().unwrap_or_default();
    joined([first].into_iter().chain(named))
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&b| b == b'/').skip(1)
}

fn joined<'a>(segments: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    segments
        .flat_map(|segment| b"/".iter().chain(segment))
        .copied()
        .collect()
}
