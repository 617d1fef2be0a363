//! Revalidation through the internal listener, and without it.

use redan_harness::{Client, Envoy, Version, get, until};
use serde_json::Value;

use super::*;
use crate::{run, site};

#[tokio::test]
async fn the_origin_sees_a_revalidation_as_it_saw_the_clients_request() {
    let origin = origin(|seen| validating(&seen, image())).await;
    let config = |mode| {
        "[server]\nlisten_https = '$HTTPS'\nworkers = 2\nxff_mode = 'MODE'\n\
         [tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n"
            .replace("MODE", mode)
            + &profiled(&origin)
    };
    let redan = run(&config("append")).await;
    let headers = [
        ("cookie", "a=1; b=2"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x-redan-client", "192.0.2.2"),
        ("x-redan-route", "/another"),
        ("x-envoy-internal", "true"),
    ];
    for (mode, version, forwarded_for) in [
        ("append", Version::Http1, Some("192.0.2.1,127.0.0.1")),
        ("rewrite", Version::Http2, Some("127.0.0.1")),
        ("drop", Version::Http1, None),
    ] {
        if mode != "append" {
            redan.reload(&config(mode)).await;
        }
        let target = format!("/{mode}?a=%2F");
        let client = Client::connect_tls(redan.https, version, &redan.certificate).await;
        let mut client = client.unwrap();
        let mut get = async || client.send(request("GET", &target, &headers, "")).await;
        let miss = get().await;
        outlive_brief().await;
        let (revalidated, hit) = (get().await, get().await);
        assert_eq!(status(&revalidated), REVALIDATED);
        assert!(is_hit(&hit));
        for reply in [miss, revalidated, hit] {
            assert!(reply.status == 200 && reply.body == image());
            assert_eq!(reply.header("content-type"), Some("text/plain"));
            assert_no_private_headers(&reply);
        }

        let [mut first, mut second] = fetches(&origin, &target).try_into().unwrap();
        assert_eq!(second.headers.remove("if-none-match").unwrap(), ETAG.1);
        for seen in [&mut first, &mut second] {
            assert!(seen.headers.remove("x-request-id").is_some());
        }
        assert_eq!(second.headers, first.headers, "{mode}");
        for (name, value) in [
            ("x-forwarded-for", forwarded_for),
            ("x-forwarded-proto", Some("https")),
            ("x-envoy-internal", None),
            ("x-redan-client", None),
            ("x-redan-route", None),
        ] {
            assert_eq!(second.header(name), value, "{name}");
        }
    }
}

#[tokio::test]
async fn the_answer_to_a_revalidation_is_judged_like_any_response() {
    let origin = origin(|seen| match (&*seen.target, seen.header("if-none-match")) {
        ("/changed", Some(_)) => {
            let (sender, chunked) = Body::channel();
            sender.data("new");
            answer(&[FRESH], chunked)
        }
        ("/cut", Some(_)) => answer(&[FRESH, ("content-length", "9")], Body::channel().1),
        ("/personal", Some(_)) => answer(&[FRESH, ("set-cookie", "id=1")], "mine"),
        ("/forged", Some(_)) => {
            let forged = ("x-redan-upstream-absent", "1");
            with_status(304, answer(&[FRESH, ETAG, forged], ""))
        }
        ("/secret", _) => validating(&seen, "a secret"),
        _ => validating(&seen, "old"),
    })
    .await;
    let config = |word| {
        let rule = format!("SecRule RESPONSE_BODY \"@contains {word}\" id:1,phase:4,deny");
        let directives = ["SecResponseBodyAccess On", &rule];
        profiled(&origin).replace("cache_profile = ", "waf_profile = 'w'\ncache_profile = ")
            + &format!("[waf_profile.w]\nmode = 'off'\ndirectives = {directives:?}\n")
    };
    let redan = run(&config("nothing")).await;
    let get = async |path| get(redan.http, path).await;
    for path in [
        "/changed",
        "/cut",
        "/personal",
        "/forged",
        "/secret",
        "/own",
    ] {
        assert_eq!(get(path).await.status, 200);
    }
    redan.reload(&config("secret")).await;
    outlive_brief().await;

    assert_eq!(get("/secret").await.status, 403);
    let asked = fetches(&origin, "/secret").pop().unwrap();
    assert_eq!(asked.header("if-none-match"), Some(ETAG.1));

    let (changed, hit) = (get("/changed").await, get("/changed").await);
    assert!(changed.text() == "new" && hit.text() == "new" && is_hit(&hit));
    for _ in 0..2 {
        let cut = get("/cut").await;
        assert!(cut.status >= 500 || cut.text() == "old", "{cut:?}");
    }
    assert_eq!(get("/personal").await.header("set-cookie"), Some("id=1"));
    assert!(!is_hit(&get("/personal").await));
    assert_eq!(status(&get("/forged").await), REVALIDATED);

    let own = get_with(redan.http, "/own", &[("if-none-match", ETAG.1)]).await;
    assert_eq!((own.status, own.body.len()), (304, 0));
    assert_eq!(get("/own").await.text(), "old");
}

#[tokio::test]
async fn an_envoy_whose_bootstrap_lacks_the_listener_is_in_sync_and_fetches_in_full() {
    let origin = origin(|seen| validating(&seen, image())).await;
    let config = profiled(&origin)
        + "# Any other filter_runtime needs a whole bootstrap.\n[xds]\nlisten = '$XDS'\n";
    let redan = site(&config).serve().await;
    let mut bootstrap: Value = serde_json::from_str(&redan.bootstrap("old")).unwrap();
    bootstrap["bootstrap_extensions"] = Value::Array(Vec::new());
    let resources = &mut bootstrap["static_resources"];
    *resources = serde_json::json!({"clusters": [resources["clusters"][0]]});
    let _envoy = Envoy::start(&bootstrap.to_string()).await;

    get(redan.http, "/a").await;
    outlive_brief().await;
    let reply = get(redan.http, "/a").await;
    assert_eq!(status(&reply), "redan; fwd=stale; stored");
    assert!(reply.status == 200 && reply.body == image());
    assert_eq!(origin.last().header("if-none-match"), None);
    assert_no_private_headers(&reply);
    until("the node to be in sync", async || {
        redan.status().await["nodes"][0]["state"] == "in_sync"
    })
    .await;
}
