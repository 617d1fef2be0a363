//! When a stale response is served: RFC 5861, and RFC 9111, 4.2.4.

use super::*;

const WHILE_REVALIDATING: &str = "hit; ttl=-5; detail=stale-while-revalidate";

fn get() -> Request {
    Request::get("/a")
}

/// Holds a response that went stale `overdue` seconds ago.
fn stale(refresh: Refresh, profile: Value, directives: &str, overdue: u64) -> Proxy {
    let proxy = start_with(&settings(refresh, profile).to_string());
    let page = controlled("old", &format!("max-age=10, {directives}"));
    let page = page.header("content-type", "text/css");
    proxy.send(&get(), &page.header("etag", "\"1\"").header("x-page", "1"));
    proxy.advance(secs(10 + overdue));
    proxy
}

fn down() -> Response {
    let response = answer(503).header("content-length", "11");
    response
        .header("x-error", "1")
        .chunks(["try ", "", "later.."])
}

#[test]
fn in_line_one_request_refreshes_while_the_others_get_the_stale_response() {
    let proxy = stale(Refresh::InLine, json!({}), "stale-while-revalidate=30", 5);
    let leader = proxy.open(&get());
    for worker in [0, 1] {
        let hit = probe(&proxy, &get().worker(worker));
        assert_eq!((status(&hit), &*hit.text()), (WHILE_REVALIDATING, "old"));
        assert_eq!(hit.header("age"), Some("15"));
    }
    assert_eq!(leader.respond(&fresh("new")).outcome().text(), "new");
    assert_eq!(probe(&proxy, &get().worker(1)).text(), "new");
}

#[test]
fn by_call_nobody_waits_and_one_refresh_outlives_its_request() {
    let unchanged = answer(304).header("cache-control", "max-age=60");
    for (response, body) in [(fresh("new"), "new"), (unchanged, "old")] {
        let proxy = stale(Refresh::ByCall, json!({}), "stale-while-revalidate=30", 5);
        for worker in [0, 1, 0] {
            assert_eq!(
                status(&probe(&proxy, &get().worker(worker))),
                WHILE_REVALIDATING
            );
        }
        let mut calls = proxy.take_calls();
        assert_eq!(calls.len(), 1);
        calls.remove(0).respond(&response);
        let hit = probe(&proxy, &get().worker(1));
        assert_eq!((status(&hit), &*hit.text()), ("hit; ttl=60", body));
    }
}

#[test]
fn a_refresh_that_is_lost_with_its_configuration_is_made_again() {
    let proxy = stale(Refresh::ByCall, json!({}), "stale-while-revalidate=300", 5);
    probe(&proxy, &get());
    let lost = proxy.take_calls().remove(0);
    let config = settings(Refresh::ByCall, json!({"max_variants": 9}));
    proxy.reconfigure(config.to_string()).unwrap();
    assert!(!lost.is_pending());
    proxy.advance(secs(6));
    assert_eq!(fetch(&proxy, &get(), &fresh("new")).0.text(), "old");
    assert_eq!(probe(&proxy, &get()).text(), "new");
}

#[test]
fn the_revalidation_window_is_the_origins_or_else_the_profiles() {
    for (directives, overdue, open) in [
        ("stale-while-revalidate=5", 4, true),
        ("stale-while-revalidate=5", 6, false),
        ("public", 19, true),
        ("public", 21, false),
        ("must-revalidate", 1, false),
        ("proxy-revalidate", 1, false),
        ("stale-while-revalidate=5, no-cache", 1, false),
    ] {
        for refresh in BOTH_WAYS {
            let profile = json!({"stale_while_revalidate_secs": 20});
            let proxy = stale(refresh, profile, directives, overdue);
            let (_leader, next) = (proxy.open(&get()), proxy.open(&get().worker(1)));
            assert_eq!(
                next.outcome().text() == "old",
                open,
                "{refresh:?} {directives} {overdue}"
            );
        }
    }
}

#[test]
fn an_error_becomes_the_whole_stale_response_and_nothing_of_its_own() {
    let mut errors = down().splits();
    errors.extend([answer(503), Response::unreachable()]);
    for error in errors {
        for refresh in BOTH_WAYS {
            let proxy = stale(refresh, json!({}), "stale-if-error=30", 20);
            let (got, _) = fetch(&proxy, &get(), &error);
            assert_eq!(
                (got.status(), &*got.text()),
                (200, "old"),
                "{refresh:?} {error:?}"
            );
            assert!(got.client.is_complete() && status(&got).ends_with("detail=stale-if-error"));
            assert_eq!(
                (got.header("x-page"), got.header("x-error")),
                (Some("1"), None)
            );
            assert_eq!(
                (got.header("age"), got.header("content-length")),
                (Some("30"), Some("3"))
            );
        }
    }
}

#[test]
fn an_error_without_a_body_stays_if_replacing_it_would_skip_a_filter_that_matters() {
    let proxy = stale(Refresh::InLine, json!({}), "stale-if-error=30", 20);
    let inspected = get().property("redan.inspects_response", "1");
    assert_eq!(proxy.send(&inspected, &answer(503)).status(), 503);
    proxy.advance(secs(2));
    let got = proxy.send(&inspected.earlier_filter_sets("x-seen", "1"), &down());
    assert_eq!((&*got.text(), got.header("x-seen")), ("old", Some("1")));
}

#[test]
fn only_an_open_window_hides_only_a_failure() {
    let window = || json!({"stale_if_error_secs": 30});
    let closed = json!({"stale_if_unreachable_secs": 0});
    for (profile, directives, overdue, response, expected) in [
        (json!({}), "stale-if-error=30", 29, down(), 200),
        (json!({}), "stale-if-error=30", 31, down(), 503),
        (
            json!({}),
            "stale-if-error=30",
            1,
            answer(404).body("gone"),
            404,
        ),
        (json!({}), "public", 1, down(), 503),
        (json!({}), "public", 9, Response::unreachable(), 200),
        (json!({}), "public", 9, Response::timeout(), 200),
        (json!({}), "public", 11, Response::unreachable(), 503),
        (json!({}), "must-revalidate", 1, Response::timeout(), 504),
        (closed, "public", 1, Response::unreachable(), 503),
        (window(), "public", 29, down(), 200),
        (window(), "stale-if-error=5", 6, down(), 503),
        (window(), "must-revalidate", 1, down(), 503),
        (window(), "s-maxage=10", 1, down(), 503),
    ] {
        for refresh in BOTH_WAYS {
            let proxy = stale(refresh, profile.clone(), directives, overdue);
            let (got, _) = fetch(&proxy, &get(), &response);
            assert_eq!(
                got.status(),
                expected,
                "{refresh:?} {profile} {directives} {overdue}"
            );
        }
    }
}

#[test]
fn a_window_that_closes_during_the_fetch_hides_nothing() {
    let proxy = stale(Refresh::InLine, json!({}), "stale-if-error=30", 28);
    let stream = proxy.open(&get());
    proxy.advance(secs(4));
    assert_eq!(stream.respond(&down()).outcome().status(), 503);
}

#[test]
fn a_failing_origin_is_asked_rarely_until_the_window_ends() {
    for refresh in BOTH_WAYS {
        let proxy = stale(refresh, json!({}), "stale-if-error=30", 0);
        let mut fetches = 0;
        for n in 0..200 {
            let (got, asked) = fetch(&proxy, &get().worker(n % 2), &down());
            assert_eq!(got.text(), "old");
            fetches += asked.len();
            proxy.advance(Duration::from_millis(50));
        }
        assert!(
            (2..=11).contains(&fetches),
            "{refresh:?}: {fetches} in 10 s"
        );
        proxy.advance(secs(21));
        assert_eq!(fetch(&proxy, &get(), &down()).0.status(), 503);
    }
}

#[test]
fn a_response_that_is_purged_during_the_fetch_is_no_fallback() {
    for refresh in BOTH_WAYS {
        let proxy = stale(refresh, json!({}), "stale-if-error=30", 1);
        let leader = proxy.open(&get());
        proxy.send(&purge_request("/a"), &answer(405));
        let late = proxy.open(&get().worker(1));
        for call in proxy.take_calls() {
            call.respond(&down());
        }
        if is_upstream(&leader) {
            leader.respond(&down());
        }
        assert_eq!(late.respond(&down()).outcome().status(), 503);
    }
}

#[test]
fn a_failure_is_forgotten_once_the_origin_has_answered() {
    let proxy = start_profile(json!({}));
    let page = controlled("a", "max-age=10, stale-if-error=30").header("vary", "x-kind");
    proxy.send(&get(), &page);
    proxy.advance(secs(11));
    proxy.send(&get(), &down());
    proxy.send(&purge_request("/a"), &answer(405));
    proxy.send(&get(), &page);
    proxy.advance(secs(11));
    let (_leader, next) = (proxy.open(&get()), proxy.open(&get()));
    assert!(is_waiting(&next));
}
