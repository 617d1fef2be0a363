//! The cache in a real Envoy.

use redan_harness::http::Response;
use redan_harness::{Body, Client, Origin, Redan, Reply, Seen, Version};
use redan_harness::{get, request, send, until};

use crate::run;

fn config(origin: &Origin) -> String {
    format!(
        "[upstreams]\nsite = '{}'\n\
         [[route]]\npath = '/{{*rest}}'\nupstream = 'site'\nmode = 'static_cache'\n",
        origin.url()
    )
}

/// A cached route to an origin whose answers `script` decides.
async fn cached(script: fn(Seen) -> Response<Body>) -> (Redan, Origin) {
    let origin = Origin::scripted(move |seen| std::future::ready(script(seen))).await;
    (run(&config(&origin)).await, origin)
}

fn answer(headers: &[(&str, &str)], body: impl Into<Body>) -> Response<Body> {
    let with_headers = (headers.iter()).fold(Response::builder(), |r, &(n, v)| r.header(n, v));
    with_headers.body(body.into()).unwrap()
}

fn status(reply: &Reply) -> &str {
    reply.header("cache-status").unwrap()
}

fn is_hit(reply: &Reply) -> bool {
    status(reply).starts_with("redan; hit; ttl=")
}

fn image() -> Vec<u8> {
    (0..=250).cycle().take(300_000).collect()
}

#[tokio::test]
async fn one_fetch_serves_every_connection_and_survives_a_reload() {
    let (redan, origin) = cached(|_| answer(&[("content-type", "image/png")], image())).await;
    let miss = get(redan.http, "/a.png").await;
    assert_eq!(status(&miss), "redan; fwd=uri-miss; stored");
    for version in [Version::Http1, Version::Http2].repeat(5) {
        let hit = Client::connect(redan.http, version)
            .await
            .get("/a.png")
            .await;
        assert!(is_hit(&hit) && hit.body == image());
        assert_eq!(hit.header("content-type"), Some("image/png"));
        assert!(hit.header("age").is_some());
    }
    let head = send(redan.http, request("HEAD", "/a.png", &[], "")).await;
    assert_eq!(head.header("content-length"), Some("300000"));
    assert_eq!(head.header("content-type"), Some("image/png"));
    let hits = r#"redan_cache_requests_total{outcome="hit"}"#;
    until("11 hits", async || redan.metric(hits).await == 11).await;

    let changed = config(&origin) + "[cache]\nmax_memory_mb = 128\n";
    redan.reload(&changed).await;
    assert!(is_hit(&get(redan.http, "/a.png").await));
    assert_eq!(origin.count(), 1);
}

#[tokio::test]
async fn personal_responses_always_come_from_the_origin() {
    let (redan, origin) = cached(|seen| match seen.target.as_str() {
        "/cookie" => answer(&[("set-cookie", "id=1")], "mine"),
        "/private" => answer(&[("cache-control", "private, max-age=600")], "mine"),
        "/no-store" => answer(&[("cache-control", "no-store")], "mine"),
        _ => answer(&[("cache-control", "max-age=600")], "mine"),
    })
    .await;
    for path in ["/cookie", "/private", "/no-store"].repeat(2) {
        assert!(!is_hit(&get(redan.http, path).await), "{path}");
    }
    let authorized = request("GET", "/account", &[("authorization", "Bearer a")], "");
    send(redan.http, authorized).await;
    assert!(!is_hit(&get(redan.http, "/account").await));
    assert_eq!(origin.count(), 8);
}

#[tokio::test]
async fn variants_stay_apart_until_a_post_removes_them_all() {
    let (redan, _origin) = cached(|seen| {
        let language = seen.header("accept-language").unwrap_or_default();
        answer(&[("vary", "accept-language")], language.to_owned())
    })
    .await;
    let hits = async |language: &str| {
        let headers = [("accept-language", language)];
        let reply = send(redan.http, request("GET", "/a", &headers, "")).await;
        assert_eq!(reply.text(), language);
        is_hit(&reply)
    };
    assert_eq!(
        [hits("de").await, hits("fr").await, hits("de").await],
        [false, false, true]
    );
    send(redan.http, request("POST", "/a", &[], "")).await;
    assert_eq!([hits("de").await, hits("fr").await], [false, false]);
}

#[tokio::test]
async fn a_response_streams_as_it_comes_and_is_not_stored_if_cut() {
    let (senders, opened) = std::sync::mpsc::channel();
    let origin = Origin::scripted(move |_| {
        let (sender, body) = Body::channel();
        sender.data("the first half");
        senders.send(sender).unwrap();
        std::future::ready(answer(&[], body))
    })
    .await;
    let redan = run(&config(&origin)).await;
    for _ in 0..2 {
        let mut client = Client::connect(redan.http, Version::Http1).await;
        let response = client.open(request("GET", "/a", &[], "")).await.unwrap();
        assert_eq!(
            response.headers()["cache-status"],
            "redan; fwd=uri-miss; stored"
        );
        opened.try_recv().unwrap().abort();
        assert!(Reply::read(response).await.is_err());
    }
}
