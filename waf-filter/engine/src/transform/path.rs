//! Removing repeated slashes and dot segments.

use memchr::memrchr;

use super::{any, any_pair};

/// A relative path keeps the `..` segments that lead out of it, and an absolute one loses them.
pub fn normalize(input: &[u8], out: &mut Vec<u8>, is_slash: impl Fn(u8) -> bool) -> bool {
    if input.first() != Some(&b'.')
        && !any_pair(input, |a, b| is_slash(a) & ((b == b'/') | (b == b'.')))
        && !any(input, |byte| is_slash(byte) & (byte != b'/'))
    {
        return false;
    }
    out.reserve(input.len() + 1);
    let start = out.len();
    let absolute = input.first().is_some_and(|&byte| is_slash(byte));
    out.extend(absolute.then_some(b'/'));
    // What lies before this cannot be backed out of. Each segment is written with its slash.
    let mut floor = out.len();
    for segment in input.split(|&byte| is_slash(byte)) {
        match segment {
            b"" | b"." => {}
            b".." if out.len() > floor => {
                let kept = out.get(floor..out.len() - 1).unwrap_or_default();
                out.truncate(floor + memrchr(b'/', kept).map_or(0, |slash| slash + 1));
            }
            b".." if absolute => {}
            b".." => {
                out.extend(*b"../");
                floor = out.len();
            }
            name => {
                out.extend_from_slice(name);
                out.push(b'/');
            }
        }
    }
    if out.len() > start && !input.last().is_some_and(|&byte| is_slash(byte)) {
        out.pop();
    }
    true
}
