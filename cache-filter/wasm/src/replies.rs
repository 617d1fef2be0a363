//! What the filter sends to clients.

use redan_cache_core::{Fields, Hit, PurgeRefusal, requested_purges};
use redan_filter_support::{HeaderMap, Reply, Result};

use crate::asked::Asked;
use crate::{metrics, worker};

pub fn serve(hit: &Hit) -> Result<()> {
    send(hit.status(), "redan_cache_hit", &hit.headers(), hit.body())
}

/// Undoes what Envoy did to a hit's headers.
pub fn repair(hit: &Hit) -> Result<()> {
    let framed = HeaderMap::Response.read()?;
    for repair in hit.repairs(framed.iter()) {
        HeaderMap::Response.remove(repair.name)?;
        for value in repair.values {
            HeaderMap::Response.add(repair.name, value)?;
        }
    }
    Ok(())
}

/// Gives the response on its way a hit's status and headers.
pub fn overwrite_head(hit: &Hit) -> Result<()> {
    let (status, length) = (hit.status().to_string(), hit.body().len().to_string());
    let mut headers = hit.headers();
    if !matches!(hit.status(), 204 | 304) && !Fields(&headers).has("content-length") {
        headers.push((b"content-length", length.as_bytes()));
    }
    headers.insert(0, (b":status", status.as_bytes()));
    HeaderMap::Response.replace(&headers)
}

/// RFC 9111, 5.2.1.7.
pub fn unsatisfiable() -> Result<()> {
    let status = (&b"cache-status"[..], &b"redan; detail=only-if-cached"[..]);
    send(504, "redan_cache_only_if_cached", &[status], b"")
}

/// Answers a `PURGE`, if this is one and a token is configured.
pub fn purge(asked: &Asked) -> Option<Result<()>> {
    let settings = &asked.settings;
    let token = settings.purge_token_sha256.as_deref()?;
    let requested = requested_purges(Fields(&asked.headers.to_vec()), token)?;
    let carry_out = |purges: Vec<_>| {
        worker::with_cache(|cache, _| cache.purge(&purges, settings.routes.key_rules()))??;
        metrics::purges(purges.len());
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
    Some(send(
        status,
        "redan_cache_purge",
        &headers,
        (text + "\n").as_bytes(),
    ))
}

fn send(status: u16, details: &str, headers: &[(&[u8], &[u8])], body: &[u8]) -> Result<()> {
    let reply = Reply {
        status,
        details,
        headers,
        body,
        grpc_status: None,
    };
    reply.send()
}
