//! Finds again the reading in which a signature matched. The scanner keeps no record of its way.

use std::collections::VecDeque;
use std::ops::Range;

use super::normalise;
use crate::body::{self, Limits, json};
use crate::matching::Classes;
use crate::request::Fields;
use crate::turns;

type Steps = Vec<(&'static str, Vec<u8>)>;

/// The readings that are tried hold at most this much in all.
const MAX_BYTES: usize = 64 << 20;
const MAX_STEPS: usize = 16;
const MAX_NESTED_FIELDS: usize = 10_000;

/// The fewest decodings after which `find` succeeds, and what it found.
pub(crate) fn retrace(
    value: &[u8],
    find: impl Fn(&[u8]) -> Option<Range<usize>>,
) -> Option<(Steps, Range<usize>)> {
    let mut queue = VecDeque::from([Steps::new()]);
    let mut room = MAX_BYTES;
    while let Some(steps) = queue.pop_front() {
        let text = steps.last().map_or(value, |(_, text)| text);
        if let Some(range) = find(text) {
            return Some((steps, range));
        }
        let so_far: usize = steps.iter().map(|(_, text)| text.len() + 64).sum();
        for step in readings(text) {
            if steps.len() < MAX_STEPS
                && let Some(left) = room.checked_sub(so_far + step.1.len() + 64)
            {
                room = left;
                queue.push_back(steps.iter().cloned().chain([step]).collect());
            }
        }
    }
    None
}

/// Without one layer of escapes.
pub(crate) fn unescaped(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    turns::finish(normalise::unescape(text, &mut out));
    out
}

fn readings(text: &[u8]) -> Steps {
    type Reader = fn(&[u8], &mut Vec<u8>) -> bool;
    let readers: [(&'static str, Reader); 5] = [
        ("escapes undone", |text, out| {
            turns::finish(normalise::unescape(text, out))
        }),
        ("Base64 decoded", |text, out| {
            normalise::base64_text(text, Classes::scan(text), out)
        }),
        ("SQL comments as spaces", |text, out| {
            turns::finish(normalise::strip_comments(text, b" ", out))
        }),
        ("SQL comments removed", |text, out| {
            turns::finish(normalise::strip_comments(text, b"", out))
        }),
        ("shell quoting removed", |text, out| {
            turns::finish(normalise::unquote(text, out))
        }),
    ];
    let mut found = nested_json(text);
    for (name, read) in readers {
        let mut out = Vec::new();
        if read(text, &mut out) {
            found.push((name, out));
        }
    }
    found
}

fn nested_json(text: &[u8]) -> Steps {
    let mut fields = Fields::default();
    fields.limit = MAX_NESTED_FIELDS;
    if body::looks_like_json(text) {
        let limits = Limits {
            json_depth: MAX_NESTED_FIELDS,
            json_string: usize::MAX,
        };
        let _ = turns::finish(json::parse(text, json::Values::Many, limits, &mut fields));
    }
    let spans = fields
        .list()
        .iter()
        .flat_map(|field| [field.name.span(), field.value]);
    let parts = spans
        .map(|span| fields.resolve(span, text))
        .filter(|part| !part.is_empty());
    parts
        .map(|part| ("a string of the JSON in it", part.to_vec()))
        .collect()
}
