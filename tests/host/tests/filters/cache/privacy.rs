//! No client gets what was meant for another.

use super::*;

#[test]
fn scheme_host_path_query_and_route_each_keep_responses_apart() {
    let proxy = start();
    let get = || Request::get("/a?x=1");
    let requests = [
        get(),
        get().set_header(":scheme", "http"),
        get().set_header(":authority", "other.test"),
        get().set_header(":authority", "example.test:8443"),
        get().set_header(":path", "/A?x=1"),
        get().set_header(":path", "/a?x=2"),
        get().route("static"),
        get().header("x-forwarded-host", "other.test"),
    ];
    for round in ["miss", "hit"] {
        for (index, request) in requests.iter().enumerate() {
            let outcome = proxy.send(request, &fresh(format!("{index} {round}")));
            assert_eq!(outcome.text(), format!("{index} miss"));
        }
    }
}

#[test]
fn vary_gives_miss_miss_hit_with_the_first_body() {
    let proxy = start();
    let send = |language, worker| {
        let request = Request::get("/a").header("accept-language", language);
        proxy.send(
            &request.worker(worker),
            &fresh(language).header("vary", "Accept-Language"),
        )
    };
    assert_eq!(status(&send("de", 0)), "fwd=uri-miss; stored");
    assert_eq!(status(&send("fr", 0)), "fwd=vary-miss; stored");
    for (language, worker) in [("de", 0), ("de", 1), ("fr", 1), ("fr", 0)] {
        let hit = send(language, worker);
        assert_eq!((status(&hit), &*hit.text()), ("hit; ttl=60", language));
    }
}

#[test]
fn variants_are_capped_and_the_popular_one_stays() {
    let proxy = start();
    let get = |n: u32| Request::get("/a").header("x-kind", n.to_string());
    for n in 1..50 {
        for kind in [0, n] {
            proxy.send(&get(kind), &fresh("a").header("vary", "x-kind"));
        }
    }
    assert_eq!(proxy.metric("redan_cache_requests_total.outcome.hit"), 48);
    assert_eq!((0..50).filter(|&n| is_hit(&proxy, &get(n))).count(), 8);
}

#[test]
fn a_new_vary_retires_responses_stored_under_the_old_one() {
    let proxy = start();
    proxy.send(&Request::get("/a"), &fresh("for all"));
    let reload = Request::get("/a")
        .header("cookie", "a=1")
        .header("cache-control", "no-cache");
    proxy.send(&reload, &fresh("for one").header("vary", "cookie"));
    assert!(!is_hit(&proxy, &Request::get("/a")));
}

#[test]
fn a_compressed_body_goes_only_to_clients_like_the_first() {
    let proxy = start();
    let gzip = Request::get("/a").header("accept-encoding", "gzip");
    proxy.send(&gzip, &fresh("packed").header("content-encoding", "gzip"));
    assert!(!is_hit(&proxy, &Request::get("/a")));
    assert_eq!(
        probe(&proxy, &gzip).header("content-encoding"),
        Some("gzip")
    );
}

#[test]
fn authorized_requests_share_a_response_only_where_the_origin_allows_it() {
    let stranger = Request::get("/a");
    let user = stranger.clone().header("authorization", "Basic YTpi");
    for (directives, shared) in [
        ("max-age=60", false),
        ("max-age=60, proxy-revalidate", false),
        ("max-age=60, x=\"a, public, b\"", false),
        ("max-age=60, public, private", false),
        ("max-age=60, public", true),
        ("max-age=60, must-revalidate", true),
        ("s-maxage=60", true),
    ] {
        for (first, second) in [(&user, &stranger), (&stranger, &user), (&user, &user)] {
            let proxy = start();
            proxy.send(first, &controlled("a", directives));
            assert_eq!(is_hit(&proxy, second), shared, "{directives}");
        }
    }
}

#[test]
fn an_authorized_response_leaves_the_strangers_copy_in_place() {
    let (proxy, stranger) = (start(), Request::get("/a"));
    proxy.send(&stranger, &fresh("for all"));
    let user = stranger.clone().header("authorization", "Bearer a");
    let own = proxy.send(&user, &fresh("mine"));
    assert_eq!(status(&own), "fwd=bypass; detail=authorization");
    assert_eq!(own.text(), "mine");
    assert_eq!(probe(&proxy, &stranger).text(), "for all");
}

#[test]
fn a_lifetime_is_guessed_for_no_response_to_a_request_that_may_identify_a_user() {
    let proxy = start();
    for kind in ["text/html", "application/json", "text/css", "image/png"] {
        for (header, stored) in [
            ("cookie", false),
            ("x-api-key", false),
            ("x-org", false),
            ("x-request-id", true),
        ] {
            let request = Request::get(format!("/{kind}/{header}")).route("static");
            let response = ok("a").header("content-type", kind);
            proxy.send(&request.clone().header(header, "a=1"), &response);
            assert_eq!(is_hit(&proxy, &request), stored, "{kind} {header}");
        }
    }
}

#[test]
fn what_envoy_authenticated_counts_as_authorization() {
    let stranger = Request::get("/a");
    let noted = |metadata| {
        stranger
            .clone()
            .property("metadata.filter_metadata", metadata)
    };
    let certified = stranger.clone().property("connection.mtls", [1]);
    for (user, is_user) in [
        (with_accepted_token(stranger.clone()), true),
        (noted("envoy.filters.http.ext_authz"), true),
        (certified, true),
        (noted("envoy.filters.http.rbac"), false),
        (stranger.clone().property("connection.mtls", [0]), false),
    ] {
        for (directives, for_users) in [("max-age=60", false), ("s-maxage=60", true)] {
            for (first, second) in [(&user, &stranger), (&stranger, &user), (&user, &user)] {
                let proxy = start();
                proxy.send(first, &controlled("a", directives));
                assert_eq!(is_hit(&proxy, second), for_users || !is_user, "{user:?}");
            }
        }
    }
}

#[test]
fn a_routes_edit_does_not_speak_for_the_origin() {
    let route = json!({"name": "default", "profile": "plain", "edits_caching": true});
    let proxy = start_with(&json!({"profiles": {"plain": {}}, "routes": [route]}).to_string());
    let (stranger, edited) = (Request::get("/a"), controlled("a", "public, max-age=60"));
    for header in ["cookie", "authorization"] {
        proxy.send(&stranger.clone().header(header, "a=1"), &edited);
        assert!(!is_hit(&proxy, &stranger), "{header}");
    }
    proxy.send(&stranger, &edited);
    assert!(is_hit(&proxy, &stranger));
}

#[test]
fn headers_about_one_request_or_connection_are_not_replayed() {
    let proxy = start();
    let names = [
        "x-request-id",
        "traceparent",
        "x-envoy-upstream-service-time",
        "x-hop",
    ];
    let response = names.iter().fold(fresh("a"), |r, name| r.header(name, "1"));
    let miss = proxy.send(&Request::get("/a"), &response.header("connection", "X-Hop"));
    let hit = probe(&proxy, &Request::get("/a"));
    assert_eq!(hit.text(), "a");
    for name in names {
        assert_eq!(
            (miss.header(name), hit.header(name)),
            (Some("1"), None),
            "{name}"
        );
    }
}

#[test]
fn while_a_route_moves_the_old_upstreams_responses_are_not_stored() {
    let route = json!({"name": "default", "profile": "plain", "upstream": "new:80"});
    let proxy = start_with(&json!({"profiles": {"plain": {}}, "routes": [route]}).to_string());
    for (upstream, outcome) in [("old:80", "detail=upstream"), ("new:80", "stored")] {
        let response = fresh("a").header("x-redan-upstream", upstream);
        let miss = proxy.send(&Request::get("/a"), &response);
        assert_eq!(status(&miss), format!("fwd=uri-miss; {outcome}"));
        assert_eq!(miss.header("x-redan-upstream"), None);
    }
}

#[test]
fn a_provoked_error_does_not_displace_other_variants() {
    let proxy = start();
    proxy.send(&Request::get("/a"), &fresh("good").header("vary", "x-kind"));
    let error = fresh("bad").set_header(":status", "400");
    let provoked = proxy.send(&Request::get("/a").header("x-kind", "odd"), &error);
    assert_eq!(status(&provoked), "fwd=vary-miss; detail=status");
    assert_eq!(probe(&proxy, &Request::get("/a")).text(), "good");
}

#[test]
fn another_spelling_of_a_keyed_name_shapes_only_its_own_variant() {
    let proxy = start_profile(json!({"key": {"headers": ["x-tenant"], "cookies": ["site_lang"]}}));
    for (name, value) in [("x_tenant", "other"), ("cookie", "site.lang=fr")] {
        proxy.send(&Request::get("/a").header(name, value), &fresh("theirs"));
        assert!(!is_hit(&proxy, &Request::get("/a")), "{name}");
    }
}

#[test]
fn the_bare_answer_to_if_range_is_not_stored_as_the_whole() {
    let proxy = start();
    let request = Request::get("/a").header("range", "bytes=0-");
    let whole = (fresh("abc").set_header(":status", "206")).header("content-range", "bytes 0-2/3");
    proxy.send(&request.clone().header("if-range", "\"1\""), &whole);
    assert!(!is_hit(&proxy, &Request::get("/a")));
    proxy.send(&request, &whole);
    assert!(is_hit(&proxy, &Request::get("/a")));
}
