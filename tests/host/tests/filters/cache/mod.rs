//! The cache module.

mod configuration;
mod hits;
mod invalidation;
mod memory;
mod privacy;
mod storing;

use std::time::Duration;

use redan_host::{Outcome, Proxy, Request, Response};
use serde_json::json;

/// The route `default` follows the origin, and `static` has a default lifetime of an hour.
fn config(max_memory_mb: u32) -> String {
    let config = json!({
        "max_memory_mb": max_memory_mb,
        "profiles": {"plain": {}, "hour": {"default_ttl_secs": 3600}},
        "routes": [{"name": "default", "profile": "plain"}, {"name": "static", "profile": "hour"}],
    });
    config.to_string()
}

fn start_with(config: &str) -> Proxy {
    let builder = Proxy::builder(redan_modules::CACHE).workers(2);
    builder.start(config).unwrap()
}

fn start() -> Proxy {
    start_with(&config(64))
}

/// A response from an HTTP/2 upstream, which needs no length to be stored.
fn answer(status: u16) -> Response {
    Response::new(status).header("x-redan-upstream-protocol", "HTTP/2")
}

fn ok(body: impl AsRef<[u8]>) -> Response {
    answer(200).body(body)
}

/// A response that is fresh for a minute.
fn fresh(body: impl AsRef<[u8]>) -> Response {
    ok(body).header("cache-control", "max-age=60")
}

/// Sends a request whose response, if it misses, leaves the cache as it was.
fn probe(proxy: &Proxy, request: &Request) -> Outcome {
    let response = ok("from the origin").header("cache-control", "no-store");
    proxy.send(request, &response)
}

fn is_hit(proxy: &Proxy, request: &Request) -> bool {
    probe(proxy, request).upstream.saw_nothing()
}

/// Our member of `Cache-Status`, without the cache's name.
#[track_caller]
fn status(outcome: &Outcome) -> &str {
    let members = outcome.client.headers.all("cache-status");
    members.last().unwrap().strip_prefix("redan; ").unwrap()
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
