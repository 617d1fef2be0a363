//! Timeouts, and the streams that outlast them.

use std::future::pending;
use std::time::Duration;

use redan_harness::http::Response;
use redan_harness::{Body, Client, Origin, Raw, Reply, Version, get, request};

use super::route;
use crate::run;

const HANDSHAKE: &str = "host: a.test\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
    sec-websocket-version: 13\r\nsec-websocket-key: MDEyMzQ1Njc4OWFiY2RlZg==\r\n\r\n";

/// Never answers, but for `/events/...`, where it sends one event, and a second after a pause.
async fn unhurried() -> Origin {
    Origin::scripted(|seen| async move {
        if !seen.target.starts_with("/events") {
            return pending().await;
        }
        let (events, body) = Body::channel();
        tokio::spawn(async move {
            events.data("data: 1\n\n");
            tokio::time::sleep(Duration::from_millis(600)).await;
            events.data("data: 2\n\n");
        });
        let response = Response::builder().header("content-type", "text/event-stream");
        response.body(body).unwrap()
    })
    .await
}

#[tokio::test]
async fn timeouts_end_silence_and_slow_answers_but_not_live_streams() {
    let (origin, other) = (unhurried().await, unhurried().await);
    let (url, other_url) = (origin.url(), other.url());
    let config = |idle: u32| {
        [
            format!("[upstreams]\napp = '{url}'\ngrpc = {{ url = '{url}', protocol = 'http2' }}\n"),
            format!(
                "pool = {{ endpoints = ['{url}', '{other_url}'], health_check.enabled = false }}\n"
            ),
            route("/timed", "timeout_secs = 0.2"),
            route("/pooled", "timeout_secs = 0.2").replace("'app'", "'pool'"),
            route("/quiet", &format!("idle_timeout_secs = {idle}")),
            route("/events", "idle_timeout_secs = 0"),
            route("/rpc/open", "").replace("'app'", "'grpc'"),
            route("/rpc/timed", "timeout_secs = 0.2").replace("'app'", "'grpc'"),
        ]
        .concat()
    };
    let redan = run(&config(3600)).await;
    let socket = async |path| {
        let mut socket = Raw::connect(redan.http).await;
        socket
            .write(format!("GET {path} HTTP/1.1\r\n{HANDSHAKE}"))
            .await;
        socket
    };

    let mut sockets = [socket("/timed").await, socket("/pooled").await];
    for socket in &mut sockets {
        assert_eq!(socket.head().await.status, 101);
    }
    for target in ["/timed", "/pooled", "/rpc/timed"] {
        assert_eq!(get(redan.http, target).await.status, 504, "{target}");
    }
    assert_eq!(
        get(redan.http, "/events").await.text(),
        "data: 1\n\ndata: 2\n\n"
    );

    let mut client = Client::connect(redan.http, Version::Http2).await;
    for (target, deadline) in [
        ("/rpc/open", "100m"),
        ("/rpc/timed", "1H"),
        ("/rpc/timed", ""),
    ] {
        let mut headers = vec![("content-type", "application/grpc"), ("te", "trailers")];
        headers.extend((!deadline.is_empty()).then_some(("grpc-timeout", deadline)));
        let (_messages, body) = Body::channel();
        let call = client.open(request("POST", target, &headers, body)).await;
        let reply = Reply::read(call.unwrap()).await.unwrap();
        assert_eq!(
            reply.header("grpc-status"),
            Some("4"),
            "{target} {deadline}"
        );
    }

    redan.reload(&config(1)).await;
    socket("/quiet").await.rest().await;
    assert_eq!(get(redan.http, "/quiet").await.status, 504);
    for socket in &mut sockets {
        socket.write(b"\x81\x82\0\0\0\0hi").await;
        assert_eq!(socket.read(8).await, b"\x81\x82\0\0\0\0hi");
    }
}
