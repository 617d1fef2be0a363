use redan_harness::{Client, Origin, Redan, Reply, Version, eventually, request, send};

use super::issuer::{Key, LOCAL};
use super::{ask, budget, gateway, lines, response};
use crate::site;

const APP: &str = "https://app.test";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

async fn preflight(redan: &Redan, path: &str, page: &str) -> Reply {
    let headers = [
        ("origin", page),
        ("access-control-request-method", "PUT"),
        ("access-control-request-headers", "x-custom"),
    ];
    send(redan.http, request("OPTIONS", path, &headers, "")).await
}

fn varies_by_origin(reply: &Reply) -> bool {
    lines(reply, "vary")
        .join(",")
        .split(',')
        .any(|name| name.trim() == "Origin")
}

#[tokio::test]
async fn the_profile_alone_decides_which_pages_read_any_response() {
    let origin = Origin::scripted(async |_| {
        let headers = [
            (ALLOW_ORIGIN, "*"),
            ("access-control-expose-headers", "x-secret"),
            ("cache-control", "max-age=600"),
            ("vary", "accept-language"),
        ];
        response(200, &headers, "ok".to_owned())
    })
    .await;
    let limited = budget(1) + "cors_profile = 'app'";
    let routes = [
        ("/plain", ""),
        (
            "/api",
            "cors_profile = 'app'\nwaf_profile = 'w'\ncache_profile = 'c'",
        ),
        ("/token", "cors_profile = 'app'\nauth_profile = 'p'"),
        ("/limited", &limited),
        ("/public", "cors_profile = 'all'"),
    ];
    let config = |origins: &str| {
        format!(
            "{}[waf_profile.w]\n[cache_profile.c]\n[auth_profile.p]\n{LOCAL}
            [cors_profile.all]\norigins = ['*']\nmethods = ['*']\nheaders = ['*']
            [cors_profile.app]\norigins = [{origins}]\nmethods = ['get', 'PUT']
            headers = ['X-Custom']\nexpose_headers = ['x-total']\ncredentials = true\nmax_age_secs = 60",
            gateway(&origin, "", &routes)
        )
    };
    let site = site(&config("'HTTPS://App.test:443/', 'https://*.pages.test'"));
    site.write("keys.json", Key::generate().jwks());
    let redan = site.run().await;

    let answer = preflight(&redan, "/token", APP).await;
    assert_eq!((answer.status, varies_by_origin(&answer)), (200, true));
    for (name, value) in [
        ("allow-origin", APP),
        ("allow-methods", "GET, PUT"),
        ("allow-headers", "x-custom"),
        ("allow-credentials", "true"),
        ("max-age", "60"),
    ] {
        assert_eq!(lines(&answer, &format!("access-control-{name}")), [value]);
    }
    let answer = preflight(&redan, "/public", APP).await;
    assert_eq!(lines(&answer, ALLOW_ORIGIN), [APP]);
    assert_eq!(lines(&answer, "access-control-allow-methods"), ["PUT"]);
    assert_eq!(answer.header("access-control-allow-credentials"), None);
    assert_eq!(
        preflight(&redan, "/api", "https://other.test")
            .await
            .header(ALLOW_ORIGIN),
        None
    );
    assert_eq!(origin.count(), 0);

    for (page, allowed) in [
        (APP, true),
        ("https://a.pages.test", true),
        ("https://a.b.pages.test", true),
        ("https://pages.test", false),
        ("https://apages.test", false),
        ("https://a.pages.test.other.test", false),
        ("https://a.pages.test:8443", false),
        ("http://app.test", false),
        ("null", false),
    ] {
        let reply = ask(&redan, "/api", &[("origin", page)]).await;
        assert_eq!(
            lines(&reply, ALLOW_ORIGIN),
            Vec::from_iter(allowed.then_some(page))
        );
        let exposed = lines(&reply, "access-control-expose-headers");
        assert_eq!(exposed, Vec::from_iter(allowed.then_some("x-total")));
        assert!(
            varies_by_origin(&reply) && lines(&reply, "vary").concat().contains("accept-language")
        );
    }
    let unasked = ask(&redan, "/api", &[]).await;
    assert!(varies_by_origin(&unasked) && unasked.header(ALLOW_ORIGIN).is_none());
    let hit = eventually("a hit", async || {
        let reply = ask(&redan, "/api", &[("origin", APP)]).await;
        reply.header("age").is_some().then_some(reply)
    })
    .await;
    assert_eq!(lines(&hit, ALLOW_ORIGIN), [APP]);
    assert_eq!(lines(&hit, "vary").concat().matches("Origin").count(), 1);

    for (target, status) in [
        ("/token", 401),
        ("/limited", 200),
        ("/limited", 429),
        ("/api?q=%27%20or%201=1--", 400),
    ] {
        let reply = ask(&redan, target, &[("origin", APP)]).await;
        assert_eq!(
            (reply.status, lines(&reply, ALLOW_ORIGIN)),
            (status, vec![APP])
        );
        assert_eq!(lines(&reply, "access-control-allow-credentials"), ["true"]);
        assert!(varies_by_origin(&reply), "{target}");
    }
    assert_eq!(
        lines(
            &ask(&redan, "/plain", &[("origin", APP)]).await,
            ALLOW_ORIGIN
        ),
        ["*"]
    );

    let mut open = Client::connect(redan.http, Version::Http2).await;
    assert_eq!(open.get("/plain").await.status, 200);
    redan.reload(&config("'https://new.test'")).await;
    for (page, allowed) in [(APP, false), ("https://new.test", true)] {
        let reply = open
            .send(request("GET", "/api", &[("origin", page)], ""))
            .await;
        assert_eq!(reply.header(ALLOW_ORIGIN), allowed.then_some(page));
    }
}
