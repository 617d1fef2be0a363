//! A request as Envoy shows it to the filters.

use regex_automata::meta::Regex;

use crate::http1::admission::joined;
use crate::http1::{Headers, first};
use crate::recording::Request;

/// Envoy removes these, or frames the request anew.
const OF_ONE_HOP: [&str; 6] = [
    "host",
    "connection",
    "keep-alive",
    "proxy-connection",
    "transfer-encoding",
    "expect",
];
const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000000";

pub struct NormalizedRequest {
    /// Pseudo-headers first.
    headers: Headers,
    /// Whether Envoy would parse it at all.
    pub is_valid: bool,
}

/// What our own listeners do beyond any Envoy.
pub(super) struct Listener {
    pub scheme: &'static str,
    pub merges_slashes: bool,
    pub untrusted_headers: Regex,
}

impl NormalizedRequest {
    pub(super) fn new(request: &Request, host: &str, listener: Option<&Listener>) -> Self {
        let mut host = request.host.as_deref().unwrap_or(host).to_owned();
        let mut target = Some(request.target.clone()).filter(|target| {
            target.starts_with(b"/") && target.iter().all(|b| *b > b' ' && !b"#\x7f".contains(b))
        });
        let mut own = joined(&request.headers);
        let is_upgrade = first(&own, "upgrade").is_some();
        own.retain(|(name, _)| {
            !OF_ONE_HOP.contains(&name.as_str()) || (is_upgrade && name == "connection")
        });
        if let Some(listener) = listener {
            target = target.and_then(|target| normalised(&target, listener.merges_slashes));
            host = host.trim_end_matches('.').replacen(".:", ":", 1);
            own.retain(|(name, _)| {
                !listener.untrusted_headers.is_match(name) && name != "x-request-id"
            });
        }
        let scheme = listener.map_or(request.scheme, |listener| listener.scheme);
        let is_valid = target.is_some();
        let mut headers = vec![
            (":authority".to_owned(), host.into_bytes()),
            (
                ":path".to_owned(),
                target.unwrap_or_else(|| request.target.clone()),
            ),
            (":method".to_owned(), request.method.clone().into_bytes()),
            (":scheme".to_owned(), scheme.into()),
        ];
        headers.extend(own);
        for (name, value) in [("x-forwarded-proto", scheme), ("x-request-id", REQUEST_ID)] {
            if first(&headers, name).is_none() {
                headers.push((name.to_owned(), value.into()));
            }
        }
        Self { headers, is_valid }
    }

    pub fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (self.headers.iter()).map(|(name, value)| (name.as_bytes(), value.as_slice()))
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let found = self.headers.iter().find(|(own, _)| own == name);
        found.map(|(_, value)| value.as_slice())
    }

    pub fn host(&self) -> &[u8] {
        &self.headers[0].1
    }

    /// The path and the query.
    pub fn target(&self) -> &[u8] {
        &self.headers[1].1
    }

    pub fn path(&self) -> &[u8] {
        self.target()
            .split(|byte| *byte == b'?')
            .next()
            .unwrap_or_default()
    }
}

/// What `normalize_path` and `merge_slashes` make of a target. Nothing if Envoy refuses it.
fn normalised(target: &[u8], merges_slashes: bool) -> Option<Vec<u8>> {
    let end = target.iter().position(|byte| *byte == b'?');
    let (path, query) = target.split_at(end.unwrap_or(target.len()));
    let mut kept: Vec<Vec<u8>> = Vec::new();
    let mut ends_with_dots = false;
    for segment in path.split(|byte| b"/\\".contains(byte)).skip(1) {
        let segment = canonical(segment)?;
        let name = segment
            .split(|byte| *byte == b';')
            .next()
            .unwrap_or_default();
        ends_with_dots = matches!(name, b"." | b"..");
        match name {
            b"." => {}
            b".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    let mut result = Vec::with_capacity(target.len());
    for segment in &kept {
        result.push(b'/');
        result.extend(segment);
    }
    if ends_with_dots || result.is_empty() {
        result.push(b'/');
    }
    result.dedup_by(|a, b| merges_slashes && (*a, *b) == (b'/', b'/'));
    result.extend(query);
    Some(result)
}

/// Decodes what needs no escape, and escapes what does.
fn canonical(mut segment: &[u8]) -> Option<Vec<u8>> {
    let mut result = Vec::with_capacity(segment.len());
    let mut strays = Vec::new();
    while let Some((&byte, rest)) = segment.split_first() {
        segment = rest;
        match (byte, escaped(rest)) {
            (b'%', Some(0)) => return None,
            (b'%', Some(plain)) if plain.is_ascii_alphanumeric() || b"-._~".contains(&plain) => {
                result.push(plain);
                segment = &rest[2..];
            }
            (b'%', None) => {
                strays.push(result.len());
                result.push(byte);
            }
            (b'"' | b'<' | b'>' | b'^' | b'`' | b'{' | b'|' | b'}' | 0x80.., _) => {
                result.extend(format!("%{byte:02X}").bytes());
            }
            _ => result.push(byte),
        }
    }
    // A lone percent sign must not form an escape with what was decoded after it.
    let mut safe = Vec::with_capacity(result.len());
    for (position, &byte) in result.iter().enumerate() {
        safe.push(byte);
        if byte == b'%'
            && strays.binary_search(&position).is_ok()
            && escaped(&result[position + 1..]).is_some()
        {
            safe.extend(b"25");
        }
    }
    Some(safe)
}

fn escaped(after_percent: &[u8]) -> Option<u8> {
    let digit = |position: usize| char::from(*after_percent.get(position)?).to_digit(16);
    Some((digit(0)? * 16 + digit(1)?) as u8)
}
