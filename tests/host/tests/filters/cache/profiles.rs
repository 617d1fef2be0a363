//! A profile's rules for keys, bypasses and sizes.

use super::*;

/// Whether the response to `first` is served to `second`.
fn share(key: &Value, first: &Request, second: &Request) -> bool {
    let proxy = start_profile(json!({"key": key}));
    proxy.send(first, &fresh("a"));
    assert!(is_hit(&proxy, first));
    is_hit(&proxy, second)
}

#[test]
fn query_rules_decide_which_urls_are_one() {
    let ignore = json!({"ignore_query": ["utm_*", "ref"]});
    let (keep, sort) = (json!({"keep_query": ["id"]}), json!({"sort_query": true}));
    for (key, first, second, same) in [
        (&json!({}), "/?a=1&b=2", "/?b=2&a=1", false),
        (&ignore, "/?id=1&UTM_source=x", "/?ref&id=1", true),
        (&ignore, "/?utm_source=x", "/", true),
        (&ignore, "/?id=1&ref=x", "/?id=2&ref=x", false),
        (&ignore, "/?refs=1", "/?refs=2", false),
        // Some origins split at `;`, and would read `id` here.
        (&ignore, "/?ref=x;id=2", "/", false),
        (&keep, "/?id=1&x=1", "/?y=2&id=1", true),
        (&keep, "/?id=1", "/?id=1&id=2", false),
        (&keep, "/?%69d=2", "/", false),
        (&json!({"keep_query": []}), "/?x=1", "/", true),
        (&sort, "/?a=1&b=2", "/?b=2&a=1", true),
        (&sort, "/?a=1&a=2", "/?a=2&a=1", false),
    ] {
        let shared = share(key, &Request::get(first), &Request::get(second));
        assert_eq!(shared, same, "{key} {first} {second}");
    }
}

#[test]
fn the_origin_gets_the_url_as_the_client_sent_it() {
    let proxy = start_profile(json!({"key": {"ignore_query": ["x"], "sort_query": true}}));
    let miss = proxy.send(&Request::get("/?x=1&b&a"), &fresh("a"));
    assert_eq!(miss.upstream.headers.get(":path"), Some("/?x=1&b&a"));
}

#[test]
fn named_headers_and_cookies_keep_responses_apart() {
    let key = json!({"headers": ["X-Tenant", "x-ab-*"], "cookies": ["lang"]});
    let get = |headers: &[(&str, &str)]| {
        (headers.iter()).fold(Request::get("/"), |r, (name, value)| r.header(name, value))
    };
    for (first, second, same) in [
        (
            &[("x-tenant", "1")][..],
            &[("x-tenant", "1"), ("x-other", "1")][..],
            true,
        ),
        (&[("x-tenant", "1")], &[("x-tenant", "2")], false),
        (
            &[("x-tenant", "1")],
            &[("x-tenant", "1"), ("x-tenant", "2")],
            false,
        ),
        (&[("x-tenant", "")], &[], false),
        (&[("x-ab-1", "on")], &[("x-ab-2", "on")], false),
        (
            &[("cookie", "a=1; lang=de")],
            &[("cookie", "b=2"), ("cookie", "lang=de")],
            true,
        ),
        (&[("cookie", "lang=de")], &[("cookie", "lang=fr")], false),
        (
            &[("cookie", "lang=de")],
            &[("cookie", "lang=de; lang=fr")],
            false,
        ),
        (&[("cookie", "lang=de")], &[], false),
    ] {
        assert_eq!(
            share(&key, &get(first), &get(second)),
            same,
            "{first:?} {second:?}"
        );
    }
}

#[test]
fn a_new_key_rule_does_not_find_responses_stored_under_the_old_one() {
    for (old, new, first) in [
        (
            json!({}),
            json!({"headers": ["x-tenant"]}),
            Request::get("/").header("x-tenant", "1"),
        ),
        (
            json!({"ignore_query": ["id"]}),
            json!({}),
            Request::get("/?id=1"),
        ),
    ] {
        let proxy = start_profile(json!({"key": old}));
        proxy.send(&first, &fresh("for one"));
        let config = settings(Refresh::InLine, json!({"key": new}));
        proxy.reconfigure(config.to_string()).unwrap();
        assert!(!is_hit(&proxy, &Request::get("/")), "{old} {new}");
    }
}

#[test]
fn a_bypass_rule_neither_reads_nor_fills() {
    let proxy = start_profile(json!({"bypass": {
        "headers": ["X-Preview"],
        "cookies": ["wp_logged_in_*"],
        "query": ["nocache"],
        "paths": ["/admin/*", "*.php"],
    }}));
    let get = Request::get;
    proxy.send(&get("/"), &fresh("stored"));
    for (request, bypassed) in [
        (get("/").header("x-preview", ""), true),
        (get("/").header("cookie", "a=1; WP_logged_in_9=x"), true),
        (get("/").header("cookie", "a=wp_logged_in_9"), false),
        (get("/?a=1&nocache"), true),
        (get("/?%6eocache=1"), true),
        (get("/?a=nocache"), false),
        (get("/Admin/users"), true),
        (get("/%61dmin/users"), true),
        (get("/index.php?a=1"), true),
        (get("/administer"), false),
    ] {
        let outcome = proxy.send(&request, &fresh("new"));
        assert_eq!(
            status(&outcome).starts_with("fwd=bypass"),
            bypassed,
            "{request:?}"
        );
        assert_eq!(is_hit(&proxy, &request), !bypassed);
    }
    assert_eq!(probe(&proxy, &get("/")).text(), "stored");
}

#[test]
fn max_variants_caps_one_url() {
    for cap in [1, 3, 40] {
        let proxy = start_profile(json!({"max_variants": cap}));
        let get = |n: usize| Request::get("/a").header("x-kind", n.to_string());
        for n in 0..60 {
            proxy.send(&get(n), &fresh("a").header("vary", "x-kind"));
        }
        assert_eq!((0..60).filter(|&n| is_hit(&proxy, &get(n))).count(), cap);
    }
}

#[test]
fn max_object_kb_is_exact() {
    let proxy = start_profile(json!({"max_object_kb": 2}));
    for (length, stored) in [(2048, true), (2049, false)] {
        let request = Request::get(format!("/{length}"));
        proxy.send(&request, &fresh(vec![7; length]).chunked(1000));
        assert_eq!(is_hit(&proxy, &request), stored);
    }
}

#[test]
fn spellings_of_accept_encoding_share_a_variant() {
    let proxy = start();
    let get = |codings| Request::get("/a").header("accept-encoding", codings);
    let packed = fresh("packed").header("content-encoding", "gzip");
    proxy.send(&get("gzip, br"), &packed.header("vary", "Accept-Encoding"));
    for (codings, hit) in [
        ("br,GZIP", true),
        ("gzip;q=1.0, br", true),
        ("br", false),
        ("gzip;q=0, br", false),
        ("", false),
    ] {
        assert_eq!(is_hit(&proxy, &get(codings)), hit, "{codings}");
    }
}
