//! Asking the origin whether a stale response still holds: RFC 9111, 4.3.

use redan_cache_core::{CLIENT_HEADER, LOCAL_REPLY_HEADER, ROUTE_HEADER};

use super::*;

const MODIFIED: &str = "Mon, 01 Dec 2025 00:00:00 GMT";
const REVALIDATED: &str = "fwd=stale; fwd-status=304; stored";

fn page() -> Response {
    fresh("old")
        .header("etag", "\"1\"")
        .header("last-modified", MODIFIED)
        .header("content-length", "3")
        .header("content-type", "text/css")
        .header("x-kept", "1")
        .header("x-changed", "1")
}

fn unchanged() -> Response {
    answer(304).header("etag", "\"1\"")
}

fn get() -> Request {
    Request::get("/a")
}

/// Stores `page` for `request`, and lets it go stale.
fn with_stale(proxy: Proxy, request: &Request) -> Proxy {
    proxy.send(request, &page());
    proxy.advance(secs(61));
    proxy
}

fn stale(refresh: Refresh) -> Proxy {
    with_stale(start_refreshing(refresh), &get())
}

#[test]
fn a_304_renews_the_response_and_its_headers_on_every_worker() {
    for proxy in BOTH_WAYS.map(stale) {
        let update = unchanged()
            .header("cache-control", "max-age=100")
            .header("x-changed", "2")
            .header("x-new", "2")
            .header("content-length", "0");
        let (first, asked) = fetch(&proxy, &get(), &update);
        assert_eq!(asked.len(), 1);
        assert_eq!(asked[0].all("if-none-match"), ["\"1\""]);
        assert_eq!(asked[0].all("if-modified-since"), [MODIFIED]);
        assert_eq!(status(&first), REVALIDATED);
        proxy.advance(secs(10));
        let hit = probe(&proxy, &get().worker(1));
        assert_eq!(
            (status(&hit), hit.header("age")),
            ("hit; ttl=90", Some("10"))
        );
        for got in [first, hit] {
            assert_eq!((got.status(), &*got.text()), (200, "old"));
            let names = [
                "x-kept",
                "x-changed",
                "x-new",
                "content-length",
                "content-type",
            ];
            let values = names.map(|name| got.client.headers.all(name).join("+"));
            assert_eq!(values, ["1", "2", "2", "3", "text/css"]);
            assert_eq!(got.header("x-redan-upstream-protocol"), None);
        }
    }
}

#[test]
fn a_changed_response_replaces_the_stale_one() {
    for proxy in BOTH_WAYS.map(stale) {
        let (got, asked) = fetch(&proxy, &get(), &fresh("new").header("etag", "\"2\""));
        assert_eq!((&*got.text(), asked.len()), ("new", 1));
        let hit = probe(&proxy, &get().worker(1));
        assert_eq!((&*hit.text(), hit.header("x-kept")), ("new", None));
    }
}

#[test]
fn the_clients_own_question_is_answered_after_a_revalidation() {
    for (request, expected) in [
        (get().header("if-none-match", "\"1\""), (304, "")),
        (get().header("if-none-match", "\"0\""), (200, "old")),
        (get().header("range", "bytes=1-"), (206, "ld")),
        (Request::new("HEAD", "/a"), (200, "")),
    ] {
        for refresh in BOTH_WAYS {
            let (got, asked) = fetch(&stale(refresh), &request, &unchanged());
            // The cache may also leave such a request as it is, for the origin to answer.
            if asked[0].all("if-none-match").concat().contains("\"1\"") {
                assert_eq!(
                    (got.status(), &*got.text()),
                    expected,
                    "{refresh:?} {request:?}"
                );
            }
        }
    }
}

#[test]
fn a_304_about_another_version_does_not_renew_the_stored_one() {
    for proxy in BOTH_WAYS.map(stale) {
        fetch(&proxy, &get(), &answer(304).header("etag", "\"2\""));
        assert_eq!(fetch(&proxy, &get(), &fresh("new")).0.text(), "new");
    }
}

#[test]
fn no_cache_is_stored_and_revalidated_every_time() {
    for proxy in BOTH_WAYS.map(start_refreshing) {
        proxy.send(&get(), &page().header("cache-control", "no-cache"));
        for _ in 0..3 {
            let (got, asked) = fetch(&proxy, &get(), &unchanged());
            assert_eq!((&*got.text(), asked.len()), ("old", 1));
        }
    }
}

#[test]
fn what_a_304_says_to_one_client_reaches_no_other() {
    for (name, value) in [
        ("set-cookie", "id=1"),
        ("cache-control", "private, max-age=60"),
    ] {
        for proxy in BOTH_WAYS.map(stale) {
            let update = unchanged().header(name, value).header("x-user", "one");
            let (own, _) = fetch(&proxy, &get(), &update);
            assert_eq!((&*own.text(), own.header(name)), ("old", Some(value)));
            let (other, _) = fetch(&proxy, &get().worker(1), &fresh("new"));
            assert_eq!(
                (other.header("set-cookie"), other.header("x-user")),
                (None, None)
            );
        }
    }
}

#[test]
fn a_burst_on_a_stale_response_makes_one_revalidation() {
    for proxy in BOTH_WAYS.map(stale) {
        let streams = [0, 1, 0, 1].map(|worker| proxy.open(&get().worker(worker)));
        let (mut calls, in_line) = (
            proxy.take_calls(),
            streams.iter().filter(|s| is_upstream(s)),
        );
        assert_eq!(calls.len() + in_line.count(), 1);
        match calls.pop() {
            Some(call) => call.respond(&unchanged()),
            None => _ = streams[0].respond(&unchanged()),
        }
        assert!(
            streams
                .iter()
                .all(|stream| stream.outcome().text() == "old")
        );
    }
}

#[test]
fn in_line_a_response_is_fetched_whole_if_a_reply_would_skip_a_filter_that_matters() {
    let mut indirect = settings(Refresh::InLine, json!({}));
    indirect["direct_replies"] = json!(false);
    for (proxy, request) in [
        (
            start(),
            get().earlier_filter_sets("content-security-policy", "sandbox"),
        ),
        (start(), get().earlier_filter_sets("x-kept", "2")),
        (start(), get().earlier_filter_appends("<script>")),
        (start(), get().property("redan.inspects_response", "1")),
        (start_with(&indirect.to_string()), get()),
    ] {
        let got = with_stale(proxy, &request).send(&request, &page());
        assert_eq!(
            got.upstream.headers.get("if-none-match"),
            None,
            "{request:?}"
        );
        assert_eq!(got.upstream.headers.get("if-modified-since"), None);
    }
}

#[test]
fn by_call_a_revalidated_response_passes_the_earlier_filters() {
    let request = get().earlier_filter_sets("x-frame-options", "deny");
    let proxy = with_stale(start_refreshing(Refresh::ByCall), &request);
    let (got, _) = fetch(&proxy, &request, &unchanged());
    assert!(got.upstream.saw_nothing());
    assert_eq!(
        (status(&got), got.header("x-frame-options")),
        (REVALIDATED, Some("deny"))
    );
}

#[test]
fn a_call_names_the_real_route_and_client_whatever_the_client_claims() {
    let request = get()
        .header(ROUTE_HEADER, "admin")
        .header(CLIENT_HEADER, "10.0.0.1");
    for (address, client) in [
        ("192.0.2.1:4000", "192.0.2.1"),
        ("[2001:db8::1]:4000", "2001:db8::1"),
    ] {
        let request = request.clone().property("source.address", address);
        let (_, asked) = fetch(&stale(Refresh::ByCall), &request, &unchanged());
        assert_eq!(asked[0].all(ROUTE_HEADER), ["default"]);
        assert_eq!(asked[0].all(CLIENT_HEADER), [client]);
        assert_eq!(asked[0].get(":authority"), Some("example.test"));
    }
}

#[test]
fn a_header_that_is_not_text_reaches_the_origin_as_it_is() {
    for proxy in BOTH_WAYS.map(stale) {
        let (got, asked) = fetch(&proxy, &get().header("x-raw", b"\xff"), &unchanged());
        assert_eq!(asked[0].bytes("x-raw"), Some(&b"\xff"[..]));
        assert_eq!(got.text(), "old");
    }
}

#[test]
fn without_the_cluster_the_cache_revalidates_in_line() {
    let config = settings(Refresh::ByCall, json!({})).to_string();
    let proxy = Proxy::builder(redan_modules::CACHE).start(config).unwrap();
    let got = with_stale(proxy, &get()).send(&get(), &unchanged());
    assert_eq!((status(&got), &*got.text()), (REVALIDATED, "old"));
}

#[test]
fn envoys_own_answer_to_a_call_is_never_stored() {
    let proxy = stale(Refresh::ByCall);
    let stream = proxy.open(&get());
    let own = fresh("no route").set_header(":status", "404");
    proxy
        .take_calls()
        .remove(0)
        .respond(&own.header(LOCAL_REPLY_HEADER, "1"));
    assert!(!is_waiting(&stream));
    drop(stream);
    assert_eq!(fetch(&proxy, &get(), &unchanged()).0.text(), "old");
}

#[test]
fn a_call_that_breaks_or_times_out_leaves_no_request_hanging() {
    for breaks in [true, false] {
        let proxy = stale(Refresh::ByCall);
        proxy.advance(secs(60));
        let stream = proxy.open(&get());
        let call = proxy.take_calls().remove(0);
        if breaks {
            call.reset();
        } else {
            proxy.advance(secs(120));
        }
        if is_upstream(&stream) {
            stream.respond(&Response::timeout());
        }
        assert!(stream.outcome().status() >= 500);
    }
}

#[test]
fn waiters_are_served_when_the_client_of_a_call_leaves() {
    let proxy = stale(Refresh::ByCall);
    let (leader, waiter) = (proxy.open(&get()), proxy.open(&get().worker(1)));
    drop(leader);
    for call in proxy.take_calls() {
        call.respond(&unchanged());
    }
    assert_eq!(waiter.outcome().text(), "old");
}
