//! The cache in a real Envoy.

mod collapsing;
mod keys;
mod memory;
mod personal;
mod purge;
mod purge_fleet;
mod refresh;
mod stale;
mod standalone;
mod storing;

use std::net::SocketAddr;
use std::time::Duration;

use redan_harness::http::{Response, StatusCode};
use redan_harness::{Body, Origin, Reply, Seen, request, send};
use sha2::{Digest, Sha256};

use crate::single_route;

type Headers<'a> = &'a [(&'a str, &'a str)];

const FRESH: (&str, &str) = ("cache-control", "max-age=600");
/// Stale after [`outlive_brief`].
const BRIEF: (&str, &str) = ("cache-control", "max-age=2");
const ETAG: (&str, &str) = ("etag", "\"v1\"");
const TOKEN: (&str, &str) = ("authorization", "Bearer sesame");
/// So many new connections leave out one of two workers once in 30,000 times.
const BOTH_WORKERS: usize = 16;

/// One route with an empty profile. Keys that are appended belong to the profile.
fn profiled(origin: &Origin) -> String {
    single_route(origin) + "cache_profile = 'p'\n[cache_profile.p]\n"
}

fn token_hash() -> String {
    let hash = Sha256::digest(TOKEN.1.trim_start_matches("Bearer "));
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

async fn origin(script: impl Fn(Seen) -> Response<Body> + Send + Sync + 'static) -> Origin {
    Origin::scripted(move |seen| std::future::ready(script(seen))).await
}

fn answer(headers: Headers<'_>, body: impl Into<Body>) -> Response<Body> {
    let with_headers = (headers.iter()).fold(Response::builder(), |r, &(n, v)| r.header(n, v));
    with_headers.body(body.into()).unwrap()
}

fn with_status(status: u16, mut response: Response<Body>) -> Response<Body> {
    *response.status_mut() = StatusCode::from_u16(status).unwrap();
    response
}

/// Briefly fresh, and a 304 that lasts for a request that has its validator.
fn validating(seen: &Seen, body: impl Into<Body>) -> Response<Body> {
    if seen.header("if-none-match") == Some(ETAG.1) {
        with_status(304, answer(&[FRESH, ETAG], ""))
    } else {
        answer(&[BRIEF, ETAG, ("content-type", "text/plain")], body)
    }
}

/// Envoy's clock cannot be set. A `Date` has whole seconds, so a shorter life could end at once.
async fn outlive_brief() {
    tokio::time::sleep(Duration::from_millis(2100)).await;
}

async fn get_with(address: SocketAddr, target: &str, headers: Headers<'_>) -> Reply {
    send(address, request("GET", target, headers, "")).await
}

/// The requests for this target that reached the origin.
fn fetches(origin: &Origin, target: &str) -> Vec<Seen> {
    let mut seen = origin.seen();
    seen.retain(|seen| seen.target == target);
    seen
}

fn status(reply: &Reply) -> &str {
    reply.header("cache-status").unwrap()
}

fn is_hit(reply: &Reply) -> bool {
    status(reply).starts_with("redan; hit; ttl=")
}

const REVALIDATED: &str = "redan; fwd=stale; fwd-status=304; stored";

fn assert_no_private_headers(reply: &Reply) {
    for name in reply.headers.keys().map(|name| name.as_str()) {
        let private = name.starts_with("x-redan") || name.starts_with("x-envoy");
        assert!(!private, "the client got {name}");
    }
}

fn image() -> Vec<u8> {
    (0..=250).cycle().take(300_000).collect()
}
