//! What `mode = "static_cache"` stores.

use redan_harness::http::Response;
use redan_harness::{Body, Client, Origin, Redan, Reply, Seen, Version};
use redan_harness::{get, request, send, until};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::{answer, image, is_hit, status};
use crate::run;

fn config(origin: &Origin) -> String {
    config_for(&format!("'{}'", origin.url()))
}

fn config_for(upstream: &str) -> String {
    format!(
        "[upstreams]\nsite = {upstream}\n\
         [[route]]\npath = '/{{*rest}}'\nupstream = 'site'\nmode = 'static_cache'\n"
    )
}

/// A cached route to an origin whose answers `script` decides.
async fn cached(script: fn(Seen) -> Response<Body>) -> (Redan, Origin) {
    let origin = Origin::scripted(move |seen| std::future::ready(script(seen))).await;
    (run(&config(&origin)).await, origin)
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

    // The built-in profile keeps credentials away from stored responses too.
    assert!(is_hit(&get(redan.http, "/account").await));
    let authorized = request("GET", "/account", &[("authorization", "Bearer a")], "");
    assert!(!is_hit(&send(redan.http, authorized).await));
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

#[tokio::test]
async fn a_body_that_ends_with_its_connection_is_not_stored() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let redan = run(&config_for(&format!("'{address}'"))).await;
    for head in [
        "HTTP/1.0 200 OK",
        "HTTP/1.1 200 OK",
        "HTTP/1.1 200 OK\r\nx-redan-upstream-protocol: HTTP/2",
    ] {
        let origin = async {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            while lines.next_line().await.unwrap().unwrap() != "" {}
            let response = format!("{head}\r\n\r\nthe first half");
            lines
                .get_mut()
                .write_all(response.as_bytes())
                .await
                .unwrap();
        };
        let (reply, ()) = tokio::join!(get(redan.http, "/a"), origin);
        assert_eq!(status(&reply), "redan; fwd=uri-miss; detail=unframed");
    }
}

#[tokio::test]
async fn chunked_and_http_2_bodies_are_stored_without_a_length() {
    let origin = Origin::scripted(|_| {
        let (sender, body) = Body::channel();
        sender.data("whole");
        std::future::ready(answer(&[], body))
    })
    .await;
    for protocol in ["http1", "http2"] {
        let upstream = format!("{{ url = '{}', protocol = '{protocol}' }}", origin.url());
        let redan = run(&config_for(&upstream)).await;
        let (miss, hit) = (get(redan.http, "/a").await, get(redan.http, "/a").await);
        assert_eq!(miss.header("content-length"), None);
        assert!(is_hit(&hit) && hit.text() == "whole", "{protocol}");
        for reply in [miss, hit] {
            let mut names = reply.headers.keys();
            assert!(!names.any(|name| name.as_str().starts_with("x-redan")));
        }
    }
}

#[tokio::test]
async fn a_new_upstream_does_not_inherit_the_old_ones_responses() {
    let (old, new) = (Origin::saying("old").await, Origin::saying("new").await);
    let redan = run(&config(&old)).await;
    let by_name = format!("'localhost:{}'", old.address.port());
    let serves = async |text: &str| {
        until("a hit from the route's upstream", async || {
            let reply = get(redan.http, "/a").await;
            is_hit(&reply) && reply.text() == text
        })
        .await
    };
    serves("old").await;
    for (changed, text) in [(config(&new), "new"), (config_for(&by_name), "old")] {
        redan.reload(&changed).await;
        serves(text).await;
    }
}
