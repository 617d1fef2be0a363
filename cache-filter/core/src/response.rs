//! Whether a response may be stored, and which of its headers (RFC 9111, 3).

use std::time::{Duration, UNIX_EPOCH};

use crate::directives::Directives;
use crate::entry::Head;
use crate::fields::{self, Fields};
use crate::freshness::Freshness;
use crate::key::Key;
use crate::variant::Vary;
use crate::{NotStored, Profile, Request, personal, upstream};

/// Well inside what Envoy takes back from a filter: 1,024 headers and 1 MiB.
const MAX_HEADERS: usize = 200;
const MAX_HEADER_BYTES: usize = 64 << 10;

const STREAMS: [&str; 3] = [
    "text/event-stream",
    "multipart/x-mixed-replace",
    "application/grpc",
];

/// Headers that describe one connection or one request, or that a hit makes anew.
const NOT_REPLAYED: [&str; 23] = [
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
const NOT_REPLAYED_PREFIXES: [&str; 7] = [
    ":",
    "proxy-",
    "ratelimit",
    "x-b3-",
    "x-envoy-",
    "x-ratelimit-",
    upstream::UPSTREAM_HEADER,
];

/// A miss, as far as it bears on its response.
pub(crate) struct Fetch<'a> {
    pub request: &'a Request<'a>,
    pub profile: &'a Profile,
    pub key: Key,
    pub requested: Duration,
}

/// What to store beside the body, or why not to.
pub(crate) fn admit(
    fetch: Fetch<'_>,
    response: Fields<'_>,
    now: Duration,
) -> Result<Head, NotStored> {
    let status = response.status().ok_or(NotStored::Status)?;
    let directives = Directives::parse(response);
    let freshness = Freshness::new(response, &directives, fetch.requested, now);
    if fetch.request.is_head() {
        return Err(NotStored::Head);
    }
    check_shareable(status, response, &directives)?;
    if !upstream::is_from(fetch.request.upstream, response) {
        return Err(NotStored::Upstream);
    }
    if freshness.origin_lifetime.is_none() {
        check_default_lifetime(&fetch, status, response)?;
    }
    freshness
        .remaining(fetch.profile, now)
        .ok_or(NotStored::Expired)?;
    let vary = Vary::of(response)?;
    Ok(Head {
        key: fetch.key,
        selector: vary.selector(fetch.request),
        vary,
        status,
        freshness,
        headers: replayed_headers(response, now)?,
    })
}

fn check_shareable(
    status: u16,
    response: Fields<'_>,
    directives: &Directives,
) -> Result<(), NotStored> {
    // Other errors tend to be about one request or one moment, whatever lifetime they carry.
    let refusal = if !matches!(status, 200 | 203 | 204 | 300..=303 | 307 | 308 | 404 | 410)
        || response.has("content-range")
    {
        NotStored::Status
    } else if directives.no_store {
        NotStored::NoStore
    } else if directives.private {
        NotStored::Private
    } else if response.has("set-cookie") || response.has("set-cookie2") {
        NotStored::SetCookie
    } else if response.has_type(&STREAMS) {
        NotStored::Stream
    } else if directives.no_cache {
        NotStored::NoCache
    } else if status != 204 && !upstream::is_framed(response) {
        NotStored::Unframed
    } else {
        return Ok(());
    };
    Err(refusal)
}

fn check_default_lifetime(
    fetch: &Fetch<'_>,
    status: u16,
    response: Fields<'_>,
) -> Result<(), NotStored> {
    // A 404 during a deployment must not outlast it, and a 302 is temporary by definition.
    if fetch.profile.default_ttl_secs == 0 || !matches!(status, 200 | 203 | 204 | 301 | 308) {
        Err(NotStored::NoLifetime)
    } else if personal::may_be_personal(fetch.request.headers, response) {
        Err(NotStored::Credentials)
    } else {
        Ok(())
    }
}

type Owned = Vec<(Vec<u8>, Vec<u8>)>;

fn replayed_headers(response: Fields<'_>, now: Duration) -> Result<Owned, NotStored> {
    let bytes: usize = response.0.iter().map(|(n, v)| n.len() + v.len()).sum();
    if response.0.len() > MAX_HEADERS || bytes > MAX_HEADER_BYTES {
        return Err(NotStored::TooLarge);
    }
    let hop_by_hop: Vec<_> = response.list("connection").collect();
    let dropped = |name: &[u8]| {
        NOT_REPLAYED.iter().any(|n| n.as_bytes() == name)
            || (NOT_REPLAYED_PREFIXES.iter()).any(|prefix| fields::starts_with(name, prefix))
            || hop_by_hop.iter().any(|n| n.eq_ignore_ascii_case(name))
    };
    let kept = response.0.iter().filter(|(name, _)| !dropped(name));
    let mut headers: Owned = kept.map(|(n, v)| (n.to_vec(), v.to_vec())).collect();
    // Or Envoy would date each hit anew (RFC 9110, 6.6.1).
    if !response.has("date") {
        let date = httpdate::fmt_http_date(UNIX_EPOCH + now);
        headers.push((b"date".to_vec(), date.into()));
    }
    Ok(headers)
}
