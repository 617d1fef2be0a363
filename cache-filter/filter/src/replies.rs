//! What the filter sends to clients.

use redan_cache_core::{Hit, PurgeRefusal, requested_purges};
use redan_filter_api::{HeaderMap, Reply, Result, Runtime, Stream};
use redan_http::Fields;

use crate::head::RequestHead;
use crate::worker::Worker;

pub fn hit(hit: &Hit) -> Box<Reply> {
    let (headers, body) = (hit.headers(), hit.owned_body());
    let mut reply = Reply::new(hit.status(), "redan_cache_hit", &headers, body);
    // A 416 has hardly any of the stored headers.
    reply.is_verbatim = hit.status() != 416;
    reply
}

/// Undoes what Envoy did to a hit's headers.
pub fn repair(stream: &impl Stream, hit: &Hit) -> Result<()> {
    let framed = stream.headers(HeaderMap::Response)?;
    for repair in hit.repairs(framed.iter()) {
        stream.remove_header(HeaderMap::Response, repair.name)?;
        for value in repair.values {
            stream.add_header(HeaderMap::Response, repair.name, value)?;
        }
    }
    Ok(())
}

/// Gives the response on its way a hit's status and headers.
pub fn overwrite_head(stream: &impl Stream, hit: &Hit) -> Result<()> {
    let (status, length) = (hit.status().to_string(), hit.body().len().to_string());
    let mut headers = hit.headers();
    if !matches!(hit.status(), 204 | 304) && !Fields(&headers).has("content-length") {
        headers.push((b"content-length", length.as_bytes()));
    }
    headers.insert(0, (b":status", status.as_bytes()));
    stream.replace_headers(HeaderMap::Response, &headers)
}

/// RFC 9111, 5.2.1.7.
pub fn unsatisfiable() -> Box<Reply> {
    let status = (&b"cache-status"[..], &b"redan; detail=only-if-cached"[..]);
    Reply::new(504, "redan_cache_only_if_cached", &[status], b"")
}

/// Carries out a `PURGE`, if this is one and a token is configured.
pub fn purge(host: &impl Runtime, worker: &mut Worker, head: &RequestHead) -> Option<Box<Reply>> {
    let settings = &head.settings;
    let token = settings.config.purge_token_sha256.as_deref()?;
    let requested = requested_purges(Fields(&head.headers.to_vec()), token)?;
    let carry_out = |purges: Vec<_>| {
        worker.with_cache(host, |cache| {
            cache.purge(&purges, settings.routes.key_rules())
        })?;
        worker.metrics.purges.add(host, purges.len() as i64);
        Some(())
    };
    let (status, text) = match requested.map(carry_out) {
        Ok(Some(())) => (200, "purged".to_owned()),
        Ok(None) => (503, "Envoy's shared data failed; try again".to_owned()),
        Err(refusal @ PurgeRefusal::Unauthorized) => (401, refusal.to_string()),
        Err(refusal) => (400, refusal.to_string()),
    };
    let challenge = (&b"www-authenticate"[..], &b"Bearer"[..]);
    let headers = Vec::from_iter((status == 401).then_some(challenge));
    Some(Reply::new(
        status,
        "redan_cache_purge",
        &headers,
        text + "\n",
    ))
}
