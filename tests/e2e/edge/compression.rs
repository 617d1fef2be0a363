//! gzip, brotli and zstd.

use std::io::Read;

use redan_harness::http::Response;
use redan_harness::{Client, Origin, Reply, Version, request, until};

use crate::{run, single_route};

fn page() -> String {
    (0..2000).map(|n| format!("<p>Line {n}</p>\n")).collect()
}

fn decoded(reply: &Reply) -> String {
    let (body, mut text) = (&reply.body[..], String::new());
    match reply.header("content-encoding") {
        None => return reply.text(),
        Some("gzip") => flate2::read::GzDecoder::new(body).read_to_string(&mut text),
        Some("br") => brotli::Decompressor::new(body, 4096).read_to_string(&mut text),
        Some("zstd") => ruzstd::decoding::StreamingDecoder::new(body)
            .unwrap()
            .read_to_string(&mut text),
        Some(other) => panic!("unknown coding {other}"),
    }
    .unwrap();
    text
}

#[tokio::test]
async fn each_client_gets_a_coding_that_it_reads_from_one_stored_response() {
    let origin = Origin::scripted(async |seen| {
        let (kind, body) = match seen.target.as_str() {
            "/image" => ("image/png", page()),
            "/events" => ("text/event-stream", page()),
            "/short" => ("text/html", "a".repeat(255)),
            _ => ("text/html; charset=utf-8", page()),
        };
        let response = Response::builder()
            .header("content-type", kind)
            .header("content-length", body.len());
        let response = response
            .header("cache-control", "max-age=600")
            .header("etag", "\"1\"");
        response.body(body.into()).unwrap()
    })
    .await;
    let routes = single_route(&origin)
        + "waf_profile = 'p'\ncache_profile = 'c'\n[waf_profile.p]\n[cache_profile.c]\n\
           [[route]]\npath = '/never'\nupstream = 'app'\ncompress = false\n\
           [[route]]\npath = '/always'\nupstream = 'app'\ncompress = true\n";
    let redan = run(&routes).await;
    let mut client = Client::connect(redan.http, Version::Http1).await;
    let mut fetch = async |target: &str, accepted: &str, more: &[(&str, &str)]| {
        let headers = [&[("accept-encoding", accepted)], more].concat();
        client.send(request("GET", target, &headers, "")).await
    };
    let coding = |reply: Reply| reply.header("content-encoding").map(str::to_owned);
    assert_eq!(coding(fetch("/other", "gzip", &[]).await), None);
    assert_eq!(
        coding(fetch("/always", "gzip", &[]).await).as_deref(),
        Some("gzip")
    );

    redan.reload(&format!("{routes}[compression]\n")).await;
    until("compression", async || {
        coding(fetch("/other", "gzip", &[]).await).is_some()
    })
    .await;
    let before = origin.count();
    for (accepted, expected) in [
        ("gzip", Some("gzip")),
        ("gzip", Some("gzip")),
        ("br", Some("br")),
        ("zstd", Some("zstd")),
        ("gzip, deflate, br", Some("br")),
        ("gzip, deflate, br, zstd", Some("zstd")),
        ("br;q=0.5, gzip", Some("gzip")),
        ("gzip;q=0", None),
        ("identity", None),
    ] {
        let reply = fetch("/page", accepted, &[]).await;
        assert_eq!(reply.header("content-encoding"), expected, "{accepted}");
        assert_eq!(decoded(&reply), page());
        let vary: Vec<_> = reply.headers.get_all("vary").into_iter().collect();
        assert_eq!(vary, ["Accept-Encoding"], "{accepted}");
        if expected.is_some() {
            assert!(reply.body.len() < page().len() / 4);
            assert_ne!(reply.header("etag"), Some("\"1\""), "these are other bytes");
        }
    }
    assert_eq!(origin.count(), before + 1);
    let part = fetch("/page", "gzip", &[("range", "bytes=0-999")]).await;
    assert_eq!((part.status, part.text()), (206, page()[..1000].to_owned()));
    assert_eq!(
        fetch("/page", "gzip", &[("if-none-match", "W/\"1\"")])
            .await
            .status,
        304
    );
    for target in ["/never", "/image", "/events", "/short"] {
        assert_eq!(
            coding(fetch(target, "gzip, br, zstd", &[]).await),
            None,
            "{target}"
        );
    }

    let settings = "[compression]\nalgorithms = ['GZIP']\nmin_bytes = 100\ncontent_types = ['default', 'Image/PNG']\n";
    redan.reload(&format!("{routes}{settings}")).await;
    until("gzip alone", async || {
        coding(fetch("/page", "br", &[]).await).is_none()
    })
    .await;
    for target in ["/image", "/short"] {
        assert_eq!(
            coding(fetch(target, "br, gzip", &[]).await).as_deref(),
            Some("gzip"),
            "{target}"
        );
    }
}
