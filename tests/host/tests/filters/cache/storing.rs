//! Which responses are stored, and that storing never delays one.

use super::*;

#[test]
fn each_refusal_is_named_and_stores_nothing() {
    let proxy = start();
    let control = |value| ok("a").header("cache-control", value);
    let with_status = |code| fresh("a").set_header(":status", code);
    let many_headers = (0..300).fold(fresh("a"), |r, n| r.header(&format!("x-{n}"), "1"));
    for (response, reason) in [
        (control("max-age=60, No-Store"), "no-store"),
        (fresh("a").header("cache-control", "Private"), "private"),
        (control("max-age=60, no-cache"), "no-cache"),
        (ok("a").header("pragma", "no-cache"), "no-cache"),
        (fresh("a").header("set-cookie", "id=1"), "set-cookie"),
        (fresh("a").header("vary", "*"), "vary"),
        (with_status("206"), "status"),
        (with_status("304"), "status"),
        (with_status("401"), "status"),
        (with_status("429"), "status"),
        (fresh("a").header("content-range", "bytes 0-0/9"), "status"),
        (
            fresh("a").header("content-type", "text/event-stream"),
            "stream",
        ),
        (
            fresh("a").without_header("x-redan-upstream-protocol"),
            "unframed",
        ),
        (answer(404), "no-lifetime"),
        (answer(302).header("location", "/login"), "no-lifetime"),
        (control("max-age=0"), "expired"),
        (control("max-age=soon"), "expired"),
        (ok("a").header("expires", "0"), "expired"),
        (
            fresh("a").header("content-length", "999999999999"),
            "too-large",
        ),
        (many_headers, "too-large"),
    ] {
        let outcome = proxy.send(&Request::get("/a").route("static"), &response);
        assert_eq!(status(&outcome), format!("fwd=uri-miss; detail={reason}"));
    }
    assert_eq!(proxy.metric("redan_cache_stores_total"), 0);
    assert_eq!(
        proxy.metric("redan_cache_not_stored_total.reason.status"),
        5
    );
}

#[test]
fn an_empty_profile_invents_no_lifetime() {
    let outcome = start().send(&Request::get("/a"), &ok("a"));
    assert_eq!(status(&outcome), "fwd=uri-miss; detail=no-lifetime");
}

#[test]
fn redirects_and_404s_keep_their_status() {
    let proxy = start();
    for code in [204, 301, 302, 404] {
        let request = Request::get(format!("/{code}"));
        proxy.send(&request, &answer(code).header("cache-control", "max-age=5"));
        assert_eq!(probe(&proxy, &request).status(), code);
    }
}

#[test]
fn every_chunk_split_stores_the_same_body() {
    let proxy = start();
    for (index, response) in fresh("0123456789").splits().iter().enumerate() {
        let request = Request::get(format!("/{index}"));
        assert_eq!(proxy.send(&request, response).text(), "0123456789");
        assert_eq!(probe(&proxy, &request).text(), "0123456789");
    }
}

#[test]
fn each_chunk_reaches_the_client_at_once_and_only_the_end_stores() {
    let (proxy, request) = (start(), Request::get("/a"));
    let stream = proxy.open(&request);
    stream.response_headers(&fresh("").unfinished());
    assert_eq!(stream.outcome().status(), 200);
    assert_eq!(stream.response_chunk("one ").outcome().text(), "one ");
    assert!(!is_hit(&proxy, &request));
    stream.end_response("two");
    assert_eq!(probe(&proxy, &request).text(), "one two");
}

#[test]
fn a_cut_off_response_is_not_stored() {
    let (proxy, request) = (start(), Request::get("/a"));
    let short = fresh("half").header("content-length", "8");
    for response in [
        fresh("half").unfinished(),
        short.clone(),
        short.trailer("x", "1"),
    ] {
        proxy.send(&request, &response);
        assert!(!is_hit(&proxy, &request));
    }
    assert_eq!(
        proxy.metric("redan_cache_not_stored_total.reason.cut-off"),
        3
    );
}

#[test]
fn an_event_stream_is_never_copied() {
    let events = fresh("data: 1\n\n").header("content-type", "text/event-stream");
    let outcome = start().send(&Request::get("/events"), &events.unfinished());
    assert_eq!(outcome.text(), "data: 1\n\n");
    assert!(!outcome.host_calls.contains(&"proxy_get_buffer_bytes"));
}

#[test]
fn the_largest_body_is_8_mib() {
    let proxy = start_with(&config(256));
    for (length, stored) in [(8 << 20, true), ((8 << 20) + 1, false)] {
        let (request, body) = (Request::get(format!("/{length}")), vec![7; length]);
        let miss = proxy.send(&request, &fresh(&body).chunked(1 << 20));
        assert!(miss.client.body == body);
        assert_eq!(probe(&proxy, &request).client.body == body, stored);
    }
}
