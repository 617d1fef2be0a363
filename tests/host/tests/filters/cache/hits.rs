//! What a hit looks like, and when there is one.

use super::*;

#[test]
fn a_response_stored_by_one_worker_is_a_hit_on_both() {
    let proxy = start();
    let body: Vec<u8> = (0..=255).collect();
    let response = fresh(&body)
        .header("content-type", "image/png")
        .header("link", "</a>")
        .header("link", "</b>")
        .header("x-raw", b"\xff\xfe");
    let miss = proxy.send(&Request::get("/a"), &response);
    assert_eq!(status(&miss), "fwd=uri-miss; stored");
    proxy.advance(secs(10));
    for worker in [0, 1, 0, 1] {
        let hit = probe(&proxy, &Request::get("/a").worker(worker));
        assert!(hit.upstream.saw_nothing());
        assert_eq!((hit.status(), &hit.client.body), (200, &body));
        assert_eq!(status(&hit), "hit; ttl=50");
        assert_eq!(hit.header("age"), Some("10"));
        assert_eq!(hit.header("date"), Some("Thu, 01 Jan 2026 00:00:00 GMT"));
        assert_eq!(hit.client.headers.all("link"), ["</a>", "</b>"]);
        assert_eq!(hit.client.headers.bytes("x-raw"), Some(&b"\xff\xfe"[..]));
        assert_eq!(hit.details.as_deref(), Some("redan_cache_hit"));
    }
    assert_eq!(proxy.metric("redan_cache_requests_total.outcome.hit"), 4);
    assert_eq!(proxy.metric("redan_cache_requests_total.outcome.miss"), 1);
    assert_eq!(proxy.metric("redan_cache_stores_total"), 1);
}

#[test]
fn a_hot_hit_reads_shared_data_twice_and_writes_none() {
    let proxy = start();
    let send = || {
        proxy.send(
            &Request::get("/a"),
            &fresh("a").header("content-type", "a/b"),
        )
    };
    for _ in 0..5 {
        send();
    }
    let calls = send().host_calls;
    let expected = [
        "proxy_get_header_map_pairs",
        // The route, and the cluster since the configuration names no upstream.
        "proxy_get_property",
        "proxy_get_property",
        "proxy_get_current_time_nanoseconds",
        "proxy_get_shared_data",
        "proxy_get_shared_data",
        // Whether Envoy authenticated the request, since the response is not `public`.
        "proxy_get_property",
        "proxy_get_property",
        "proxy_increment_metric",
        "proxy_send_local_response",
    ];
    assert_eq!(calls, expected);
}

#[test]
fn age_counts_upstream_caches_and_time_in_transit() {
    let (proxy, request) = (start(), Request::get("/a"));
    let stream = proxy.open(&request);
    proxy.advance(secs(2));
    stream.respond(&fresh("old").header("age", "50"));
    proxy.advance(secs(7));
    assert_eq!(probe(&proxy, &request).client.headers.all("age"), ["59"]);
    proxy.advance(secs(1));
    assert_eq!(
        status(&proxy.send(&request, &fresh("new"))),
        "fwd=stale; stored"
    );
    assert_eq!(probe(&proxy, &request).text(), "new");
}

#[test]
fn the_default_lifetime_applies_only_where_the_origin_gives_none() {
    let proxy = start();
    let get = |path| Request::get(path).route("static");
    proxy.send(&get("/silent"), &ok("a"));
    proxy.send(&get("/short"), &fresh("a"));
    proxy.send(
        &get("/long"),
        &ok("a").header("cache-control", "max-age=7200"),
    );
    let hits = || ["/short", "/silent", "/long"].map(|path| is_hit(&proxy, &get(path)));
    assert_eq!(hits(), [true, true, true]);
    proxy.advance(secs(3599));
    assert_eq!(hits(), [false, true, true]);
    proxy.advance(secs(1));
    assert_eq!(hits(), [false, false, true]);
}

#[test]
fn head_is_answered_from_a_get_but_never_stored() {
    let (proxy, head) = (start(), Request::new("HEAD", "/a"));
    assert_eq!(
        status(&proxy.send(&head, &fresh(""))),
        "fwd=uri-miss; detail=head"
    );
    proxy.send(
        &Request::get("/a"),
        &fresh("hello").header("content-type", "text/css"),
    );
    let hit = probe(&proxy, &head);
    assert!(hit.upstream.saw_nothing() && hit.client.body.is_empty());
    assert_eq!(hit.header("content-length"), Some("5"));
    assert_eq!(hit.header("content-type"), Some("text/css"));
}

#[test]
fn a_hit_has_the_origins_content_type_or_none() {
    let proxy = start();
    for (path, body, kind) in [("/untyped", "a", None), ("/empty", "", Some("text/css"))] {
        let response = kind
            .iter()
            .fold(fresh(body), |r, kind| r.header("content-type", kind));
        proxy.send(&Request::get(path), &response);
        let hit = probe(&proxy, &Request::get(path));
        assert_eq!((&*hit.text(), hit.header("content-type")), (body, kind));
    }
}

#[test]
fn a_client_that_has_the_response_gets_304() {
    let proxy = start();
    let (before, modified) = (
        "Sun, 30 Nov 2025 00:00:00 GMT",
        "Mon, 01 Dec 2025 00:00:00 GMT",
    );
    let response = fresh("a")
        .header("etag", "\"1\"")
        .header("last-modified", modified);
    proxy.send(&Request::get("/a"), &response);
    let get = |name, value| Request::get("/a").header(name, value);
    for (request, expected) in [
        (get("if-none-match", "\"0\", W/\"1\""), (304, "")),
        (
            get("if-none-match", "\"2\"").header("if-modified-since", modified),
            (200, "a"),
        ),
        (get("if-modified-since", modified), (304, "")),
        (get("if-modified-since", before), (200, "a")),
    ] {
        let hit = probe(&proxy, &request);
        assert_eq!((hit.status(), &*hit.text()), expected, "{request:?}");
        assert_eq!(hit.header("etag"), Some("\"1\""));
    }
}

#[test]
fn request_directives_can_make_the_cache_stricter() {
    let proxy = start();
    proxy.send(&Request::get("/a"), &fresh("a"));
    proxy.advance(secs(20));
    let get = |directive| Request::get("/a").header("cache-control", directive);
    for directive in ["no-cache", "max-age=0", "max-age=19", "min-fresh=41"] {
        assert!(status(&probe(&proxy, &get(directive))).starts_with("fwd=request"));
    }
    assert!(!is_hit(
        &proxy,
        &Request::get("/a").header("pragma", "no-cache")
    ));
    for directive in ["max-age=21", "min-fresh=40", "only-if-cached"] {
        assert_eq!(probe(&proxy, &get(directive)).text(), "a", "{directive}");
    }
    proxy.advance(secs(40));
    let refused = probe(&proxy, &get("only-if-cached"));
    assert!(refused.status() == 504 && refused.upstream.saw_nothing());
}

#[test]
fn a_reload_replaces_the_copy_on_every_worker() {
    let (proxy, request) = (start(), Request::get("/a").worker(1));
    proxy.send(&request, &fresh("old"));
    assert_eq!(probe(&proxy, &request).text(), "old");
    proxy.send(
        &Request::get("/a").header("cache-control", "no-cache"),
        &fresh("new"),
    );
    assert_eq!(probe(&proxy, &request).text(), "new");
}

#[test]
fn each_bypass_is_named_and_neither_reads_nor_fills() {
    let get = |name, value| Request::get("/a").header(name, value);
    for (request, reason) in [
        (Request::get("/a").route("unlisted"), "route"),
        (get("content-type", "application/grpc+proto"), "grpc"),
        (get("upgrade", "websocket").unfinished(), "upgrade"),
        (get("proxy-authorization", "Bearer a"), "authorization"),
        (Request::get("/a").body("q=1"), "request-body"),
        (get("if-match", "\"1\""), "precondition"),
        (get("cache-control", "no-store"), "request-no-store"),
        (Request::get("/a".repeat(5000)), "url"),
        (Request::get("/a").without_header(":path"), "url"),
    ] {
        let proxy = start();
        proxy.send(&Request::get("/a"), &fresh("stored"));
        let outcome = proxy.send(&request, &fresh("bypassed"));
        assert_eq!(status(&outcome), format!("fwd=bypass; detail={reason}"));
        assert_eq!(outcome.text(), "bypassed");
        assert_eq!(probe(&proxy, &Request::get("/a")).text(), "stored");
        assert_eq!(
            proxy.metric(&format!("redan_cache_forwards_total.reason.{reason}")),
            1
        );
    }
}
