//! Purges, by configuration and by request.

use super::*;

const PAGES: [(&str, &str, &str, &str); 6] = [
    ("https", "example.test", "/a", "red blue"),
    ("http", "example.test", "/a", "red"),
    ("https", "example.test", "/a?x=1", "blue"),
    ("https", "example.test", "/a/b", "reddish"),
    ("https", "example.test", "/b", "green,red"),
    ("https", "other.test", "/a", "green"),
];

fn page(index: usize) -> Request {
    let (scheme, host, path, _) = PAGES[index];
    let request = Request::get(path).set_header(":scheme", scheme);
    request.set_header(":authority", host).worker(index % 2)
}

fn fill(proxy: &Proxy) {
    for (index, (.., tags)) in PAGES.iter().enumerate() {
        let name = if tags.contains(',') {
            "cache-tag"
        } else {
            "surrogate-key"
        };
        proxy.send(&page(index), &fresh("old").header(name, tags));
        // Hits put a copy into the worker, which a purge must reach too.
        assert!((0..3).all(|_| is_hit(proxy, &page(index))));
    }
}

fn warm() -> Proxy {
    let proxy = start_profile(json!({}));
    fill(&proxy);
    proxy
}

fn gone(proxy: &Proxy) -> Vec<usize> {
    (0..PAGES.len())
        .filter(|&n| !is_hit(proxy, &page(n)))
        .collect()
}

fn publish(proxy: &Proxy, id: &str, dropped: u32, entries: Value) {
    let mut config = settings(Refresh::InLine, json!({}));
    config["purges"] = json!({"id": id, "dropped": dropped, "entries": entries});
    proxy.reconfigure(config.to_string()).unwrap();
}

#[test]
fn a_purge_in_the_configuration_removes_what_it_names_and_no_more() {
    for (purge, expected) in [
        (
            json!({"url": "https://Example.test:443/a#top"}),
            &[0, 1][..],
        ),
        (json!({"url": "/a"}), &[0, 1, 5]),
        (json!({"url": "http://example.test/a?x=1"}), &[2]),
        (json!({"url": "/none"}), &[]),
        (json!({"prefix": "https://example.test/a"}), &[0, 1, 2, 3]),
        (json!({"prefix": "/a/"}), &[3]),
        (json!({"prefix": "https://other.test"}), &[5]),
        (json!({"tag": "red"}), &[0, 1, 4]),
        (json!("all"), &[0, 1, 2, 3, 4, 5]),
    ] {
        let proxy = warm();
        publish(&proxy, "log", 0, json!([purge]));
        assert_eq!(gone(&proxy), expected, "{purge}");
        fill(&proxy);
    }
}

#[test]
fn a_purge_request_removes_what_it_names_and_no_more() {
    for (request, expected) in [
        (purge_request("/a"), &[0, 1][..]),
        (
            purge_request("/a").set_header(":authority", "example.test:443"),
            &[0, 1],
        ),
        (
            purge_request("/a").header("redan-purge", "prefix"),
            &[0, 1, 2, 3],
        ),
        (
            purge_request("/b").header("redan-purge", "all"),
            &[0, 1, 2, 3, 4, 5],
        ),
        (
            purge_request("/b").header("surrogate-key", "blue reddish"),
            &[0, 2, 3],
        ),
        (
            purge_request("/a").header("cache-tag", "green, none"),
            &[4, 5],
        ),
    ] {
        let proxy = warm();
        let outcome = proxy.send(&request, &answer(405));
        assert!(outcome.status() == 200 && outcome.upstream.saw_nothing());
        assert_eq!(gone(&proxy), expected, "{request:?}");
    }
}

#[test]
fn a_purge_request_without_the_token_or_with_an_unknown_scope_removes_nothing() {
    let proxy = warm();
    let bearing = |value: &str| purge_request("/a").set_header("authorization", value);
    for (request, code) in [
        (Request::new("PURGE", "/a"), 401),
        (bearing("Bearer abd"), 401),
        (bearing("Bearer "), 401),
        (bearing("Basic abc"), 401),
        (bearing(&format!("Bearer {TOKEN_SHA256}")), 401),
        (purge_request("/a").header("redan-purge", "everything"), 400),
    ] {
        let outcome = proxy.send(&request, &answer(200));
        assert_eq!(outcome.status(), code, "{request:?}");
        assert!(outcome.upstream.saw_nothing() && gone(&proxy).is_empty());
    }
}

#[test]
fn without_a_token_purge_is_the_origins_business() {
    let proxy = start();
    fill(&proxy);
    assert_eq!(proxy.send(&purge_request("/a"), &answer(405)).status(), 405);
    assert!(gone(&proxy).is_empty());
}

#[test]
fn each_listed_purge_is_applied_once() {
    let proxy = warm();
    publish(&proxy, "log", 0, json!(["all"]));
    fill(&proxy);
    publish(&proxy, "log", 0, json!(["all", {"url": "/b"}]));
    proxy.restart_worker(0);
    assert_eq!(gone(&proxy), [4]);
    fill(&proxy);
    publish(&proxy, "log", 1, json!([{"url": "/b"}, {"url": "/a/b"}]));
    assert_eq!(gone(&proxy), [3]);
    fill(&proxy);
    publish(&proxy, "another log", 0, json!([{"url": "/b"}]));
    assert_eq!(gone(&proxy), [4]);
}

#[test]
fn an_envoy_that_missed_a_purge_drops_everything() {
    let proxy = warm();
    publish(&proxy, "log", 0, json!([{"url": "/none"}]));
    publish(&proxy, "log", 2, json!([{"url": "/none"}]));
    assert_eq!(gone(&proxy).len(), PAGES.len());
}

#[test]
fn a_purge_is_not_forgotten_however_many_follow() {
    let proxy = warm();
    proxy.send(&purge_request("/").header("cache-tag", "red"), &answer(405));
    for n in 0..1500 {
        let request = purge_request(&format!("/none/{n}")).header("redan-purge", "prefix");
        proxy.send(&request, &answer(405));
    }
    let gone = gone(&proxy);
    assert!([0, 1, 4].iter().all(|n| gone.contains(n)), "{gone:?}");
    fill(&proxy);
}

#[test]
fn a_purge_reaches_every_variant_and_every_spelling_of_the_key() {
    for purge in [
        purge_request("/a?b=1&utm=2&a=1"),
        Request::post("/a?b=1&utm=2&a=1", "x"),
    ] {
        let key = json!({"ignore_query": ["utm"], "sort_query": true, "cookies": ["lang"]});
        let proxy = start_profile(json!({"key": key}));
        let requests =
            [("1", "lang=de"), ("2", "lang=de"), ("1", "lang=fr")].map(|(kind, cookie)| {
                Request::get("/a?a=1&b=1&utm=1")
                    .header("x-kind", kind)
                    .header("cookie", cookie)
            });
        for request in &requests {
            proxy.send(request, &fresh("a").header("vary", "x-kind"));
            assert!(is_hit(&proxy, request));
        }
        proxy.send(&purge, &answer(204));
        assert!(
            !requests.iter().any(|request| is_hit(&proxy, request)),
            "{purge:?}"
        );
    }
}

#[test]
fn a_fetch_in_flight_brings_nothing_back_and_serves_no_later_request() {
    let purges = [
        json!({"url": "/a"}),
        json!({"prefix": "/"}),
        json!({"tag": "red"}),
        json!("all"),
    ];
    for purge in purges {
        for headers_first in [false, true] {
            let (proxy, request) = (start_profile(json!({})), Request::get("/a"));
            let old = fresh("old").header("surrogate-key", "red");
            let slow = proxy.open(&request);
            if headers_first {
                slow.response_headers(&old);
            }
            publish(&proxy, "log", 0, json!([purge]));
            let late = proxy.open(&request.clone().worker(1));
            if !headers_first {
                slow.response_headers(&old);
            }
            assert_eq!(slow.response_body(&old).outcome().text(), "old");
            assert_eq!(
                late.respond(&fresh("new")).outcome().text(),
                "new",
                "{purge}"
            );
            assert_eq!(probe(&proxy, &request).text(), "new");
        }
    }
}

#[test]
fn a_prefix_that_reaches_into_a_sorted_query_still_purges() {
    let proxy = start_profile(json!({"key": {"sort_query": true}}));
    let request = Request::get("/list?z=1&a=2");
    proxy.send(&request, &fresh("old"));
    let purge = purge_request("/list?z=1").header("redan-purge", "prefix");
    assert_eq!(probe(&proxy, &purge).status(), 200);
    assert!(!is_hit(&proxy, &request));
}
