//! Unsafe methods remove what they may have changed.

use super::*;

#[test]
fn a_successful_unsafe_request_removes_all_variants_on_all_workers() {
    for (method, code, removes) in [
        ("POST", 200, true),
        ("PUT", 204, true),
        ("DELETE", 303, true),
        ("M-SEARCH", 200, true),
        ("POST", 405, false),
        ("OPTIONS", 200, false),
    ] {
        let proxy = start();
        let get = |kind| Request::get("/a").header("x-kind", kind).worker(1);
        for kind in ["1", "2"] {
            proxy.send(&get(kind), &fresh("a").header("vary", "x-kind"));
            assert!(is_hit(&proxy, &get(kind)));
        }
        let change = Request::new(method, "/a").header("authorization", "Bearer a");
        assert_eq!(status(&proxy.send(&change, &answer(code))), "fwd=method");
        let gone = ["1", "2"].map(|kind| !is_hit(&proxy, &get(kind)));
        assert_eq!(gone, [removes; 2], "{method} {code}");
        assert_eq!(proxy.metric("redan_cache_shared_bytes") == 0, removes);
    }
}

#[test]
fn a_location_is_removed_only_on_the_same_origin() {
    let proxy = start();
    let (own, other) = (
        Request::get("/a"),
        Request::get("/a").set_header(":authority", "b.test"),
    );
    proxy.send(&own, &fresh("own"));
    proxy.send(&other, &fresh("other"));
    let created = answer(201)
        .header("location", "https://b.test/a")
        .header("content-location", "/a");
    proxy.send(&Request::post("/new", "x"), &created);
    assert!(!is_hit(&proxy, &own) && is_hit(&proxy, &other));
}

#[test]
fn a_fetch_in_flight_does_not_bring_the_old_copy_back() {
    let (proxy, request) = (start(), Request::get("/a"));
    let slow = proxy.open(&request);
    proxy.send(&Request::post("/a", "x").worker(1), &answer(204));
    assert_eq!(slow.respond(&fresh("old")).outcome().text(), "old");
    assert_eq!(
        proxy.metric("redan_cache_not_stored_total.reason.invalidated"),
        1
    );
    proxy.send(&request, &fresh("new"));
    assert_eq!(probe(&proxy, &request).text(), "new");
}
