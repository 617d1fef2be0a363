//! Rewrites, redirects, header edits and splits.

use redan_harness::http::Response;
use redan_harness::{Client, Origin, Version, get, raw, request, send, until};

use super::{route, values};
use crate::{run, site};

#[tokio::test]
async fn parameters_go_into_rewrites_and_redirects_and_stay_below_the_prefix() {
    let origin = Origin::saying("ok").await;
    let app = format!("[upstreams]\napp = '{}'\n", origin.url());
    let redirect = |path, keys| format!("[[route]]\npath = '{path}'\nredirect = {keys}\n");
    let config = [
        app.clone(),
        route("/users/{id}/{*rest}", "rewrite = '/v2/u/{id}/{*rest}'"),
        route("/swap/{a}/x/{b}", "rewrite = '/Caf é/{b}-{a}.json'"),
        route("/fixed/{*rest}", "rewrite = '/index.php'"),
        route("/api/{*all}", "prefix_rewrite = '/'\nwaf_profile = 'w'"),
        route(
            "/t/{tenant}/{*rest}",
            "prefix_rewrite = '/tenants/{tenant}/'",
        ),
        redirect("/old/{*rest}", "'/{*rest}'\nredirect_status = 308"),
        redirect(
            "/blog/{slug}",
            "'https://blog.test:8443/p/{slug}/'\nredirect_status = 301",
        ),
        redirect("/help", "'https://docs.test?from=a%20b#top'"),
        "[waf_profile.w]\n".to_owned(),
    ];
    let redan = run(&config.concat()).await;
    let ask = async |target: &str| {
        raw(
            redan.http,
            format!("GET {target} HTTP/1.1\r\nhost: a.test:81\r\n\r\n"),
        )
        .await
    };
    for (target, expected) in [
        (
            "/users/7/Posts/1?q=/users/8&b=%2F",
            "/v2/u/7/Posts/1?q=/users/8&b=%2F",
        ),
        ("/USERS/Ann", "/v2/u/Ann"),
        ("/users/7/", "/v2/u/7/"),
        ("/users/a%20b/c%2Fd", "/v2/u/a%20b/c%2Fd"),
        ("/users/7/a/../../8//b", "/v2/u/8//b"),
        ("/swap/1/X/2/", "/Caf%20%C3%A9/2-1.json"),
        ("/fixed/a/b?c", "/index.php?c"),
        ("/api", "/"),
        ("/api?a", "/?a"),
        ("/Api//items/", "/items/"),
        ("/t/x/y", "/tenants/x/y"),
    ] {
        assert_eq!(ask(target).await.status, 200, "{target}");
        assert_eq!(origin.last().target, expected);
    }
    assert_eq!(
        origin.last().header("x-envoy-original-path"),
        Some("/t/x/y")
    );
    for (target, status, location) in [
        ("/old/a/B?c=d", 308, "http://a.test:81/a/B?c=d"),
        ("/old", 308, "http://a.test:81/"),
        ("/old//evil.test", 308, "http://a.test:81/evil.test"),
        ("/old/\\evil.test", 308, "http://a.test:81/evil.test"),
        ("/Blog/Hello?x", 301, "https://blog.test:8443/p/Hello/?x"),
        ("/help?y", 302, "https://docs.test/?from=a%20b#top"),
    ] {
        let reply = ask(target).await;
        assert_eq!(
            (reply.status, reply.header("location")),
            (status, Some(location))
        );
    }
    assert_eq!(
        ask("/api/find?q=%3Cscript%3Ealert(1)%3C/script%3E")
            .await
            .status,
        400
    );
    redan.audit_with("/api/find").await;

    let served = origin.count();
    let climbs = [
        "..%2F..%2Fx",
        "7/..%2f..%2fx",
        "..%3B/x",
        "7/%2e%2e%5Cx",
        "7/.%2E%3ba/x",
    ];
    for climb in climbs {
        assert_eq!(ask(&format!("/users/{climb}")).await.status, 400, "{climb}");
    }
    redan
        .reload(&(app + &route("/{*rest}", "prefix_rewrite = '/app'")))
        .await;
    for climb in climbs {
        assert_eq!(ask(&format!("/{climb}")).await.status, 400, "{climb}");
    }
    assert_eq!(origin.count(), served);
    // Some versions of Envoy resolve this, and others leave it to the guard.
    let status = ask("/..;/x").await.status;
    assert!(status == 400 || origin.last().target == "/app/x");
    for (target, expected) in [("/", "/app/"), ("/%2e%2e/x", "/app/x")] {
        ask(target).await;
        assert_eq!(origin.last().target, expected);
    }
}

#[tokio::test]
async fn headers_are_edited_as_text_and_a_split_follows_its_weights() {
    let origin = Origin::scripted(|_| async {
        let response = Response::builder()
            .header("x-set", "old")
            .header("x-add", "old");
        response
            .header("x-gone", "old")
            .body("stable".into())
            .unwrap()
    })
    .await;
    let canary = Origin::saying("canary").await;
    let edits = "{ set = { X-Set = '100% %REQ(cookie)% é' }, add = { x-add = 'new' }, remove = ['X-Gone'] }";
    let config = |weights: &str| {
        [
            format!("[upstreams]\napp = '{}'\ncanary = '{}'\n", origin.url(), canary.url()),
            route("/edit", &format!("request_headers = {edits}\nresponse_headers = {edits}")),
            route("/named", "host_rewrite = 'inner.test:8000'"),
            format!("[[route]]\npath = '/split'\nsplit = {{ {weights} }}\nhost_rewrite = '{{upstream}}'\n"),
            "[[route]]\npath = '/moved'\nredirect = '/'\nresponse_headers.set.x-set = 'a'\n".to_owned(),
            "[[route]]\npath = '/{*rest}'\nmode = 'static'\nroot = 'public'
            response_headers.set.x-set = 'a'\n".to_owned(),
        ]
        .concat()
    };
    let site = site(&config("app = 3, canary = 1"));
    std::fs::create_dir(site.path("public")).unwrap();
    site.write("public/index.html", "page");
    let redan = site.run().await;

    let sent = [
        ("x-set", "old"),
        ("x-add", "old"),
        ("x-gone", "old"),
        ("cookie", "a=1"),
    ];
    let reply = send(redan.http, request("GET", "/edit", &sent, "")).await;
    for headers in [origin.last().headers, reply.headers] {
        let edited = ["x-set", "x-add", "x-gone"].map(|name| values(&headers, name));
        assert_eq!(edited, ["100% %REQ(cookie)% é", "old,new", ""]);
    }
    for (target, status) in [("/moved", 302), ("/", 200)] {
        let reply = get(redan.http, target).await;
        assert_eq!(
            (reply.status, &*values(&reply.headers, "x-set")),
            (status, "a")
        );
    }

    let forged = [("host", "a.test"), ("x-forwarded-host", "evil.test")];
    send(redan.http, request("GET", "/named", &forged, "")).await;
    let hosts = ["host", "x-forwarded-host"].map(|name| values(&origin.last().headers, name));
    assert_eq!(hosts, ["inner.test:8000", "a.test"]);

    let canaries = async |requests| {
        let mut client = Client::connect(redan.http, Version::Http1).await;
        let before = canary.count();
        for _ in 0..requests {
            assert_eq!(client.get("/split").await.status, 200);
        }
        canary.count() - before
    };
    assert!((50..=150).contains(&canaries(400).await));
    for server in [&origin, &canary] {
        assert_eq!(
            server.last().header("host"),
            Some(&*server.address.to_string())
        );
    }
    redan.reload(&config("app = 0, canary = 1")).await;
    until("the new weights", async || canaries(40).await == 40).await;
}
