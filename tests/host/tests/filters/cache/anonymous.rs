//! Assets with no stated lifetime, for visitors who all have cookies.

use super::*;

fn start_guessing(mut profile: Value) -> Proxy {
    profile["default_ttl_secs"] = json!(60);
    start_with(&settings(Refresh::ByCall, profile).to_string())
}

fn visitor(name: &str) -> Request {
    Request::get("/a.png").header("cookie", format!("sid={name}; lang=de"))
}

fn image(body: &str) -> Response {
    (ok(body).header("content-type", "image/png")).header("etag", format!("\"{body}\""))
}

#[track_caller]
fn only_call(proxy: &Proxy) -> redan_host::Call<'_> {
    let mut calls = proxy.take_calls();
    assert_eq!(calls.len(), 1);
    calls.remove(0)
}

#[test]
fn a_public_asset_is_filled_by_one_fetch_without_credentials() {
    let proxy = start_guessing(json!({"key": {"cookies": ["lang"]}}));
    let ann = visitor("ann")
        .header("x-api-key", "1")
        .header("accept", "image/*");
    let first = proxy.send(&ann, &image("logo"));
    assert_eq!(status(&first), "fwd=uri-miss; detail=credentials");
    let bob = proxy.open(&visitor("bob").worker(1));
    assert!(is_waiting(&bob));

    let call = only_call(&proxy);
    let sent = ["cookie", "x-api-key", "accept"].map(|name| call.headers.get(name));
    assert_eq!(sent, [Some("lang=de"), None, Some("image/*")]);
    call.respond(&image("logo"));
    assert_eq!(bob.close().text(), "logo");
    assert_eq!(status(&probe(&proxy, &visitor("cy"))), "hit; ttl=60");
}

#[test]
fn the_fetch_outlasts_the_configuration_of_the_request_that_caused_it() {
    let proxy = start_guessing(json!({}));
    let ann = proxy.open(&visitor("ann"));
    let profile = json!({"default_ttl_secs": 60, "max_variants": 4});
    proxy
        .reconfigure(settings(Refresh::ByCall, profile).to_string())
        .unwrap();
    ann.respond(&image("logo"));
    assert_eq!(ann.close().text(), "logo");

    proxy.advance(Duration::from_millis(250));
    only_call(&proxy).respond(&image("logo"));
    assert!(status(&probe(&proxy, &visitor("cy"))).starts_with("hit"));
}

#[test]
fn a_fetch_that_fails_stores_nothing_and_is_not_repeated_for_each_request() {
    let login_page = ok("log in").header("content-type", "text/html");
    for collapse_timeout_secs in [0, 5] {
        for strangers_get in [
            Some(answer(403)),
            Some(answer(503)),
            Some(Response::unreachable()),
            Some(login_page.clone()),
            Some(image("placeholder")),
            Some(image("scan").header("vary", "Cookie")),
            Some(image("scan").header("set-cookie", "sid=new")),
            None,
        ] {
            let proxy = start_guessing(json!({"collapse_timeout_secs": collapse_timeout_secs}));
            proxy.send(&visitor("ann"), &image("scan"));
            match &strangers_get {
                Some(response) => only_call(&proxy).respond(response),
                None => only_call(&proxy).reset(),
            }
            for worker in [0, 1, 0, 1] {
                proxy.advance(secs(10));
                let again = proxy.send(&visitor("ann").worker(worker), &image("scan"));
                assert_eq!(status(&again), "fwd=uri-miss; detail=credentials");
                assert!(proxy.take_calls().is_empty(), "{strangers_get:?}");
            }
            proxy.advance(secs(120));
            proxy.send(&visitor("ann"), &image("scan"));
            only_call(&proxy);
        }
    }
}

#[test]
fn nothing_is_fetched_that_would_not_serve_the_visitors() {
    let too_long = image("a").header("content-length", "99999999");
    for (request, response) in [
        (visitor("ann"), ok("a").header("content-type", "text/html")),
        (visitor("ann"), image("a").header("vary", "Cookie")),
        (
            visitor("ann"),
            image("a").header("cache-control", "no-cache"),
        ),
        (
            visitor("ann"),
            image("a").header("cache-control", "private"),
        ),
        (visitor("ann"), too_long),
        (visitor("ann"), image("a").body([0; 2000]).chunked(500)),
        (visitor("ann").header("authorization", "a"), image("a")),
        (with_accepted_token(visitor("ann")), image("a")),
    ] {
        let proxy = start_guessing(json!({"max_object_kb": 1}));
        proxy.send(&request, &response);
        assert!(proxy.take_calls().is_empty(), "{request:?} {response:?}");
    }
}

#[test]
fn a_player_that_asks_for_a_range_fills_the_cache_too() {
    let proxy = start_guessing(json!({}));
    let whole = (image("clip").set_header(":status", "206")).header("content-range", "bytes 0-3/4");
    proxy.send(&visitor("ann").header("range", "bytes=0-"), &whole);
    let call = only_call(&proxy);
    assert_eq!(call.headers.get("range"), None);
    call.respond(&image("clip"));
    assert_eq!(probe(&proxy, &visitor("bob")).text(), "clip");
}

#[test]
fn only_a_strangers_304_renews_a_guessed_lifetime() {
    let current = answer(304).header("etag", "\"logo\"");
    for (strangers_get, is_renewed) in [(current.clone(), true), (answer(403), false)] {
        let proxy = start_guessing(json!({}));
        proxy.send(&Request::get("/a.png"), &image("logo"));
        proxy.advance(secs(61));
        let ann = proxy.open(&visitor("ann"));
        only_call(&proxy).respond(&current);
        assert_eq!(ann.close().text(), "logo");

        let call = only_call(&proxy);
        let sent = ["cookie", "if-none-match"].map(|name| call.headers.get(name));
        assert_eq!(sent, [None, Some("\"logo\"")]);
        call.respond(&strangers_get);
        let (stranger, asked) = fetch(&proxy, &Request::get("/a.png"), &answer(403));
        let expected = if is_renewed { (200, 0) } else { (403, 1) };
        assert_eq!((stranger.status(), asked.len()), expected);
    }
}

#[test]
fn a_slow_fetch_holds_visitors_up_once_and_nobody_repeats_it() {
    let proxy = start_guessing(json!({"collapse_timeout_secs": 2}));
    proxy.send(&visitor("ann"), &image("logo"));
    let (slow, bob) = (only_call(&proxy), proxy.open(&visitor("bob")));
    proxy.advance(secs(3));
    assert!(is_upstream(&bob));
    bob.respond(&image("logo"));
    assert_eq!(proxy.send(&visitor("cy"), &image("logo")).text(), "logo");
    assert!(proxy.take_calls().is_empty());
    slow.respond(&image("logo"));
    assert!(is_hit(&proxy, &visitor("cy")));
}

#[test]
fn for_an_asset_any_unfamiliar_header_is_a_credential() {
    let proxy = start_guessing(json!({}));
    proxy.send(
        &Request::get("/a.png").header("caller", "ann"),
        &image("scan"),
    );
    let call = only_call(&proxy);
    assert_eq!(call.headers.get("caller"), None);
    call.respond(&answer(403));
    assert!(!is_hit(&proxy, &Request::get("/a.png")));
}
