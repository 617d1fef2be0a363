//! Which of a response's headers are stored, and how a 304 changes them (RFC 9111, 3.1 and 3.2).

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use redan_http::fields::{self, Field, Fields};

use crate::entry::{self, Head, Headers};
use crate::upstream;

/// Headers that describe one connection or one request, or that a hit makes anew.
const NOT_STORED: [&str; 23] = [
    "age",
    "authentication-info",
    "b3",
    "connection",
    "content-length",
    "keep-alive",
    "request-id",
    "server-timing",
    "te",
    "traceparent",
    "traceresponse",
    "tracestate",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-amz-id-2",
    "x-amz-request-id",
    "x-amzn-requestid",
    "x-amzn-trace-id",
    "x-correlation-id",
    "x-request-id",
    "x-runtime",
    "x-trace-id",
];
const NOT_STORED_PREFIXES: [&str; 7] = [
    ":",
    "proxy-",
    "ratelimit",
    "x-b3-",
    "x-envoy-",
    "x-ratelimit-",
    upstream::UPSTREAM_HEADER,
];

/// What describes the stored bytes, so that a 304 cannot change it.
const OF_THE_BODY: [&[u8]; 8] = [
    b"content-digest",
    b"content-encoding",
    b"content-length",
    b"content-md5",
    b"content-range",
    b"digest",
    b"etag",
    b"repr-digest",
];

/// Envoy sets these on every response, after the last filter.
const ENVOYS: [&[u8]; 4] = [b"cache-status", b"date", b"server", b"via"];

fn storable(response: Fields<'_>) -> impl Iterator<Item = Field<'_>> {
    let hop_by_hop: BTreeSet<_> = (response.list("connection"))
        .map(<[u8]>::to_ascii_lowercase)
        .collect();
    let dropped = move |name: &[u8]| {
        NOT_STORED.iter().any(|n| n.as_bytes() == name)
            || (NOT_STORED_PREFIXES.iter()).any(|prefix| name.starts_with(prefix.as_bytes()))
            || hop_by_hop.contains(name)
    };
    (response.0.iter().copied()).filter(move |(name, _)| !dropped(name))
}

pub(crate) fn stored(response: Fields<'_>, now: Duration) -> Headers {
    let mut headers = entry::owned(storable(response));
    // Or Envoy would date each hit anew (RFC 9110, 6.6.1).
    if !response.has("date") {
        let date = httpdate::fmt_http_date(UNIX_EPOCH + now);
        headers.push((b"date".to_vec(), date.into()));
    }
    headers
}

/// For the one client whose request the response answers.
pub(crate) fn relayed(response: Fields<'_>) -> Headers {
    let internal = [":", "x-envoy-", upstream::UPSTREAM_HEADER];
    let framing: [&[u8]; 4] = [
        b"connection",
        b"content-length",
        b"keep-alive",
        b"transfer-encoding",
    ];
    let is_own = |(name, _): &Field<'_>| {
        !framing.contains(name) && !internal.iter().any(|p| fields::starts_with(name, p))
    };
    entry::owned(response.0.iter().copied().filter(is_own))
}

/// The stored headers, with those of a 304 in the place of their namesakes.
pub(crate) fn updated<'a>(stored: &'a Head, confirmation: Fields<'a>) -> Vec<Field<'a>> {
    let fixed = |name: &[u8]| OF_THE_BODY.contains(&name);
    let news = (confirmation.0.iter().copied()).filter(|(name, _)| !fixed(name));
    // The old date would make the response as old as before, and the old status is that of
    // another fetch.
    let mut replaced: BTreeSet<&[u8]> = [&b"date"[..], b"cache-status"].into();
    replaced.extend(news.clone().map(|(name, _)| name));
    let kept = entry::borrowed(&stored.headers).filter(|(name, _)| !replaced.contains(name));
    kept.chain(news).collect()
}

/// Whether a response left Envoy as the cache passed it on.
pub fn is_unaltered<'a>(passed: Fields<'a>, sent: Fields<'a>) -> bool {
    let sorted = |response| {
        let mut headers: Vec<_> = storable(response).collect();
        headers.retain(|(name, _)| !ENVOYS.contains(name));
        headers.sort_unstable();
        headers
    };
    passed.status() == sent.status() && sorted(passed) == sorted(sent)
}
