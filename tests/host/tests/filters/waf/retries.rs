//! Once its headers have gone ahead, a request can be retried from Envoy's buffer. So no body
//! waits there for its verdict, unless the route has no retries or the request gave them up.

use redan_host::{Proxy, Request};
use serde_json::json;

use super::{ATTACK, JSON, post};

const SENT_ONCE: &str = "xds.route_metadata.filter_metadata.redan.waf.sent_once";

fn waf_that_cannot_hold_headers() -> Proxy {
    Proxy::builder(redan_modules::WAF).start("").unwrap()
}

/// All of a small body has come, and its trailers have not.
fn before_trailers(value: &str) -> Request {
    let body = json!([value]).to_string();
    post(JSON, &body)
        .property("request.protocol", "HTTP/2")
        .header("content-length", body.len().to_string())
        .unfinished()
}

#[test]
fn a_complete_body_gets_its_verdict_without_waiting_for_trailers() {
    let proxy = waf_that_cannot_hold_headers();
    let hostile = before_trailers(ATTACK);
    let outcome = proxy.open(&hostile).request_body(&hostile).outcome();
    assert!(outcome.status() == 400 && outcome.upstream.body.is_empty());

    let harmless = before_trailers("tea");
    let outcome = proxy.open(&harmless).request_body(&harmless).outcome();
    assert_eq!(outcome.upstream.body, br#"["tea"]"#);
    assert_eq!(outcome.upstream.headers.get("x-envoy-max-retries"), None);
}

#[test]
fn the_trailers_of_such_a_body_are_still_judged() {
    let proxy = waf_that_cannot_hold_headers();
    for (note, is_complete) in [("fine", true), (ATTACK, false)] {
        let request = post(JSON, "[1]")
            .property("request.protocol", "HTTP/2")
            .header("content-length", "3")
            .trailer("x-note", note);
        let outcome = proxy.open(&request).request_body(&request).outcome();
        assert_eq!(outcome.upstream.is_complete(), is_complete);
        assert_eq!(outcome.upstream.trailers.is_some(), is_complete);
    }
}

#[test]
fn a_body_that_declares_trailers_gives_up_its_retries_and_waits_for_them() {
    let proxy = waf_that_cannot_hold_headers();
    let request = before_trailers("tea").header("trailer", "x-note");
    let upstream = proxy
        .open(&request)
        .request_body(&request)
        .outcome()
        .upstream;
    assert_eq!(upstream.headers.get("x-envoy-max-retries"), Some("0"));
    assert!(upstream.body.is_empty());
}

#[test]
fn on_a_route_without_retries_a_body_waits_for_its_trailers() {
    let proxy = waf_that_cannot_hold_headers();
    let request = before_trailers("tea").property(SENT_ONCE, "1");
    let outcome = proxy.open(&request).request_body(&request).outcome();
    assert!(outcome.upstream.body.is_empty() && outcome.client.saw_nothing());
}

#[test]
fn a_body_of_unknown_length_gives_up_its_retries_to_wait() {
    let proxy = waf_that_cannot_hold_headers();
    let request = post(JSON, "[1]").property("request.protocol", "HTTP/2");
    let request = request.unfinished();
    let upstream = proxy
        .open(&request)
        .request_body(&request)
        .outcome()
        .upstream;
    assert_eq!(upstream.headers.get("x-envoy-max-retries"), Some("0"));
    assert!(upstream.body.is_empty());
}
