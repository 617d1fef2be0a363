//! The cache module.

mod anonymous;
mod collapsing;
mod configuration;
mod freshness;
mod hits;
mod invalidation;
mod memory;
mod model;
mod privacy;
mod profiles;
mod purging;
mod races;
mod ranges;
mod revalidation;
mod robustness;
mod stale;
mod storing;

use std::time::Duration;

use redan_host::{Builder, Headers, Outcome, Proxy, Request, Response, Stream};
use serde_json::{Value, json};

const CLUSTER: &str = "refresh";
const EVICTIONS: &str = "redan_cache_evictions_total";
const TOKEN: &str = "Bearer abc";
const TOKEN_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

/// How the cache asks the origin about a stale response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Refresh {
    InLine,
    ByCall,
}

const BOTH_WAYS: [Refresh; 2] = [Refresh::InLine, Refresh::ByCall];

/// The route `default` follows the origin, and `static` has a default lifetime of an hour.
fn config(max_memory_mb: u32) -> String {
    let config = json!({
        "max_memory_mb": max_memory_mb,
        "profiles": {"plain": {}, "hour": {"default_ttl_secs": 3600}},
        "routes": [{"name": "default", "profile": "plain"}, {"name": "static", "profile": "hour"}],
    });
    config.to_string()
}

/// Every route has this profile, and `PURGE` is on.
fn settings(refresh: Refresh, profile: Value) -> Value {
    let mut settings =
        json!({"profiles": {"default": profile}, "purge_token_sha256": TOKEN_SHA256});
    if refresh == Refresh::ByCall {
        settings["refresh_cluster"] = json!(CLUSTER);
    }
    settings
}

fn builder() -> Builder {
    let builder = Proxy::builder(redan_modules::CACHE).workers(2);
    builder.main_thread().cluster(CLUSTER)
}

fn start_with(config: &str) -> Proxy {
    builder().start(config).unwrap()
}

fn start_profile(profile: Value) -> Proxy {
    start_with(&settings(Refresh::InLine, profile).to_string())
}

fn start_refreshing(refresh: Refresh) -> Proxy {
    start_with(&settings(refresh, json!({})).to_string())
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

fn controlled(body: impl AsRef<[u8]>, directives: &str) -> Response {
    ok(body).header("cache-control", directives)
}

/// As Envoy's JWT filter leaves a request in Istio and Envoy Gateway.
fn with_accepted_token(request: Request) -> Request {
    request.property(
        "metadata.filter_metadata",
        "envoy.filters.http.jwt_authn\0payload",
    )
}

fn purge_request(path: &str) -> Request {
    Request::new("PURGE", path).header("authorization", TOKEN)
}

/// Runs a request to its end, and gives what the origin was asked, in line or by a call.
fn fetch(proxy: &Proxy, request: &Request, response: &Response) -> (Outcome, Vec<Headers>) {
    let stream = proxy.open(request);
    let mut asked = Vec::new();
    for call in proxy.take_calls() {
        asked.push(call.headers.clone());
        call.respond(response);
    }
    if is_upstream(&stream) {
        asked.push(stream.outcome().upstream.headers);
        stream.respond(response);
    }
    (stream.close(), asked)
}

fn is_upstream(stream: &Stream<'_>) -> bool {
    !stream.outcome().upstream.saw_nothing()
}

fn is_waiting(stream: &Stream<'_>) -> bool {
    !is_upstream(stream) && stream.outcome().client.saw_nothing()
}

/// Sends a request whose response, if it misses, leaves the cache as it was.
fn probe(proxy: &Proxy, request: &Request) -> Outcome {
    let response = ok("from the origin").header("cache-control", "no-store");
    proxy.send(request, &response)
}

fn is_hit(proxy: &Proxy, request: &Request) -> bool {
    let outcome = probe(proxy, request);
    outcome.upstream.saw_nothing() && !outcome.client.saw_nothing()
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
