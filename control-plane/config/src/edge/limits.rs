//! `[limits]`: sizes and times.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::schema;

/// Envoy hands a Wasm filter at most 1,024 fields.
pub const MOST_HEADERS: u32 = 500;
pub const MOST_HEADERS_KB: u32 = 256;
/// Each byte is a state of the expression that measures a URI.
const LONGEST_URI: u32 = 64 << 10;
const TIMES: RangeInclusive<f64> = 0.001..=604_800.0;

pub struct Limits {
    pub uri_bytes: u32,
    pub headers: u32,
    pub headers_kb: u32,
    pub handshake: Duration,
    pub head: Duration,
    /// None by default: Envoy has it for a whole listener only, and there it would cut slow uploads
    /// and gRPC client streams.
    pub request: Option<Duration>,
    pub idle: Duration,
    pub keepalive: Duration,
}

pub(super) fn validate(written: &schema::edge::Limits) -> Result<Limits, Fault> {
    let headers_kb = size(
        "max_headers_kb",
        written.max_headers_kb,
        1..=MOST_HEADERS_KB,
    )?;
    let uri_bytes = size("max_uri_bytes", written.max_uri_bytes, 64..=LONGEST_URI)?;
    let headers_kb = headers_kb.unwrap_or(60);
    if uri_bytes.is_some_and(|bytes| bytes >= headers_kb << 10) {
        let message =
            format!("the URI counts as a header, and all of them end at {headers_kb} KiB");
        return Err(
            Fault::new(at!["limits", "max_uri_bytes"], message).help("raise `max_headers_kb` too")
        );
    }
    let time_or = |key, written, default| {
        time(key, written).map(|time| time.unwrap_or(Duration::from_secs(default)))
    };
    Ok(Limits {
        uri_bytes: uri_bytes.unwrap_or(8192),
        headers: size("max_headers", written.max_headers, 10..=MOST_HEADERS)?.unwrap_or(100),
        headers_kb,
        handshake: time_or("handshake_timeout_secs", written.handshake_timeout_secs, 10)?,
        head: time_or("headers_timeout_secs", written.headers_timeout_secs, 10)?,
        request: time("body_timeout_secs", written.body_timeout_secs)?,
        idle: time_or("idle_timeout_secs", written.idle_timeout_secs, 300)?,
        keepalive: time_or(
            "keepalive_timeout_secs",
            written.keepalive_timeout_secs,
            3600,
        )?,
    })
}

fn size(key: &str, written: Option<u32>, range: RangeInclusive<u32>) -> Result<Option<u32>, Fault> {
    KeyPath(at!["limits"]).between(key, written, range)
}

fn time(key: &str, seconds: Option<f64>) -> Result<Option<Duration>, Fault> {
    if seconds.is_some_and(|seconds| !TIMES.contains(&seconds)) {
        let message = format!("`{key}` must be between a millisecond and a week");
        return Err(Fault::new(at!["limits", key], message));
    }
    Ok(seconds.map(Duration::from_secs_f64))
}
