//! Finds the record in a line of a log, inside what a container's runtime or Envoy put around it.

use memchr::memmem::find;
use serde_json::{Map, Value};

use super::{Record, json, text};

pub(super) fn parse(mut line: &[u8]) -> Result<Record, String> {
    for unwrap in [from_kubernetes, from_envoys_log] {
        if !line.starts_with(b"{") {
            line = unwrap(line).unwrap_or(line);
        }
    }
    if !line.starts_with(b"{") {
        return text::parse(line);
    }
    let object = serde_json::from_slice(line).map_err(|_| "the line is not a whole JSON object")?;
    match from_docker(&object) {
        Some(inner) => parse(inner.trim().as_bytes()),
        None => json::parse(line, object),
    }
}

/// Kubernetes puts the time, the stream and a flag before each line of a container.
fn from_kubernetes(line: &[u8]) -> Option<&[u8]> {
    match Vec::from_iter(line.splitn(4, |byte| *byte == b' '))[..] {
        [_, b"stdout" | b"stderr", b"F", inner] => Some(inner),
        _ => None,
    }
}

/// Any Envoy logs an audit record as the end of a line of its own log.
fn from_envoys_log(line: &[u8]) -> Option<&[u8]> {
    let (prefix, record) = line.split_at(find(line, br#": {"event":"waf","#)?);
    let is_filters = find(prefix, b"wasm log").or_else(|| find(prefix, b"dynamic_modules"));
    (is_filters.is_some() && !prefix.contains(&b'"')).then_some(&record[2..])
}

fn from_docker(object: &Map<String, Value>) -> Option<&str> {
    (object.get("log")?.as_str()).filter(|_| object.contains_key("stream"))
}
