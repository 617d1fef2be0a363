//! The cache on routes that rewrite, edit headers and have several servers.

use std::time::Duration;

use redan_harness::http::Response;
use redan_harness::{Origin, Redan, Reply, get, request, send, until};

use super::{route, values};
use crate::run;

const OWN_POLICY: &str = "no-referrer";

fn cache_status(reply: &Reply) -> &str {
    reply.header("cache-status").unwrap()
}

async fn warm(redan: &Redan) -> Reply {
    until("a hit", async || {
        cache_status(&get(redan.http, "/a").await).contains("hit")
    })
    .await;
    get(redan.http, "/a").await
}

#[tokio::test]
async fn entries_outlast_endpoints_and_weights_but_not_what_shapes_a_response() {
    let start = || {
        Origin::scripted(|seen| async move {
            let shape = [
                &*seen.target,
                seen.header("host").unwrap(),
                seen.header("x-in").unwrap(),
            ];
            let response = Response::builder().header("cache-control", "max-age=600");
            response.body(shape.join(" ").into_bytes().into()).unwrap()
        })
    };
    let origins = [start().await, start().await, start().await];
    let [a, b, c] = origins.each_ref().map(Origin::url);
    let fetches = || origins.iter().map(Origin::count).sum::<usize>();
    let mut config = format!(
        "[upstreams]\nlone = '{a}'\nother = '{b}'
        pool = {{ endpoints = ['{a}'], health_check.timeout_secs = 60 }}
        [cache_profile.p]
        [[route]]\npath = '/{{*rest}}'\nsplit = {{ pool = 9, lone = 1 }}\ncache_profile = 'p'
        rewrite = '/v1/{{*rest}}'\nhost_rewrite = 'one.test'\ntimeout_secs = 80
        request_headers.set.x-in = 'in1'\nresponse_headers.add.x-out = 'out1'\n"
    );
    let redan = run(&config).await;
    assert_eq!(warm(&redan).await.text(), "/v1/a one.test in1");

    let before = fetches();
    config = (config.replace(
        &format!("['{a}']"),
        &format!("[{{ url = '{c}', weight = 5 }}, '{a}']"),
    ))
    .replace("pool = 9", "pool = 2")
    .replace("secs = 80", "secs = 85");
    redan.reload(&config).await;
    warm(&redan).await;
    assert_eq!(fetches(), before);

    for (from, to, body, header) in [
        ("/v1/", "/v2/", "/v2/a one.test in1", "out1"),
        ("one.test", "two.test", "/v2/a two.test in1", "out1"),
        ("in1", "in2", "/v2/a two.test in2", "out1"),
        ("out1", "out2", "/v2/a two.test in2", "out2"),
        ("lone = 1 }", "other = 1 }", "/v2/a two.test in2", "out2"),
        ("other = 1 }", "other = 0 }", "/v2/a two.test in2", "out2"),
    ] {
        let before = fetches();
        config = config.replace(from, to);
        redan.reload(&config).await;
        until(to, async || {
            get(redan.http, "/a").await;
            fetches() > before
        })
        .await;
        let hit = warm(&redan).await;
        assert_eq!(
            (&*hit.text(), &*values(&hit.headers, "x-out")),
            (body, header)
        );
    }
}

#[tokio::test]
async fn a_refresh_is_shaped_like_the_request_and_each_header_shows_once() {
    let origin = Origin::scripted(|seen| async move {
        let response = Response::builder()
            .header("cache-control", "max-age=2, stale-if-error=600")
            .header("etag", "\"1\"");
        let response = match (seen.header("if-none-match"), &*seen.target) {
            (Some(_), "/v2/same") => response.status(304).body("".into()),
            _ => response
                .header("link", "</own>")
                .header("referrer-policy", OWN_POLICY)
                .header("x-set", "own")
                .header("x-gone", "own")
                .body("body".into()),
        };
        response.unwrap()
    })
    .await;
    let keys = r#"cache_profile = 'p'
        prefix_rewrite = '/v2'
        host_rewrite = 'inner.test'
        request_headers = { set = { x-in = '1' }, add = { x-more = '2' }, remove = ['x-secret'] }
        response_headers = { set = { x-set = '5%' }, add = { link = '</a%20(b)>; rel="x\y"' }, remove = ['x-gone'] }"#;
    let app = format!("[upstreams]\napp = '{}'\n[cache_profile.p]\n", origin.url());
    let redan = run(&(app + &route("/{*rest}", keys))).await;
    let check = async |target, headers: &[(&str, &str)], status, source| {
        let headers = [headers, &[("x-secret", "1"), ("x-more", "1")]].concat();
        let reply = send(redan.http, request("GET", target, &headers, "")).await;
        assert!(
            reply.status == status && cache_status(&reply).contains(source),
            "{reply:?}"
        );
        let edited =
            ["x-set", "link", "x-gone", "x-redan-upstream"].map(|n| values(&reply.headers, n));
        assert_eq!(
            edited,
            ["5%", r#"</own>,</a%20(b)>; rel="x\y""#, "", ""],
            "{reply:?}"
        );
        assert_eq!(values(&reply.headers, "referrer-policy"), OWN_POLICY);
        assert_eq!(
            values(&reply.headers, "x-content-type-options"),
            "nosniff",
            "{reply:?}"
        );
    };
    let outlive = || tokio::time::sleep(Duration::from_millis(2100));
    let targets = ["/same", "/changed"];
    for target in targets {
        check(target, &[], 200, "fwd=").await;
    }
    outlive().await;
    for target in targets {
        check(target, &[], 200, "fwd=stale").await;
        let refresh = origin.last();
        assert_eq!(refresh.target, format!("/v2{target}"));
        let names = [
            "if-none-match",
            "host",
            "x-forwarded-host",
            "x-in",
            "x-more",
            "x-secret",
        ];
        let expected = ["\"1\"", "inner.test", "localhost", "1", "1,2", ""];
        assert_eq!(names.map(|name| values(&refresh.headers, name)), expected);
        let any_age = ("cache-control", "max-stale");
        check(target, &[any_age], 200, "hit").await;
        check(target, &[any_age, ("if-none-match", "\"1\"")], 304, "hit").await;
        check(target, &[any_age, ("range", "bytes=1-2")], 206, "hit").await;
    }
    origin.stop().await;
    outlive().await;
    for target in targets {
        check(target, &[], 200, "redan").await;
    }
}
