//! Where Envoy's interface would let a module crash it or corrupt a response.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::PathBuf;

use redan_harness::{Client, Origin, Raw, Version, get, request, send, until};
use tokio::io::AsyncReadExt;

use crate::chaos::stalled;
use crate::foreign::{Foreign, Layout, dynamic_module};

/// Cargo puts it beside this program.
pub fn probe() -> PathBuf {
    let name = format!("{DLL_PREFIX}redan_native_probe{DLL_SUFFIX}");
    std::env::current_exe().unwrap().with_file_name(name)
}

async fn start() -> (Foreign, Origin) {
    let origin = Origin::saying("ok").await;
    let mut layout = Layout::new(&origin);
    layout.filters.push(dynamic_module(&probe(), "probe", ""));
    (layout.start().await, origin)
}

#[tokio::test]
async fn a_panic_refuses_its_own_request_and_no_other() {
    let (gateway, origin) = start().await;
    let mut client = Client::connect(gateway.address, Version::Http2).await;
    let (sender, body) = redan_harness::Body::channel();
    let in_flight = client.start(request("POST", "/beside", &[], body)).await;
    for (target, status) in [
        ("/panic/headers", 503),
        ("/panic/body", 503),
        ("/panic/response", 503),
        ("/panic/log", 200),
    ] {
        let reply = client.send(request("POST", target, &[], "text")).await;
        assert_eq!(reply.status, status, "{target}");
        assert_eq!(client.get("/").await.text(), "ok");
    }
    drop(sender);
    assert_eq!(in_flight.await.text(), "ok");
    let unjudged = ["/panic/headers", "/panic/body"];
    assert!(
        origin
            .seen()
            .iter()
            .all(|seen| !unjudged.contains(&&*seen.target))
    );
}

#[tokio::test]
async fn a_line_break_in_a_header_never_reaches_the_client() {
    let (gateway, _origin) = start().await;
    let reply = get(gateway.address, "/line-break").await;
    assert_eq!((reply.status, reply.header("x-forged")), (500, None));
}

#[tokio::test]
async fn a_reply_to_head_has_its_length_and_no_body() {
    let (gateway, _origin) = start().await;
    let mut client = Raw::connect(gateway.address).await;
    (client.write("HEAD /short HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n")).await;
    assert_eq!(client.head().await.header("content-length"), Some("5"));
    assert_eq!(client.rest().await, b"");
}

/// Envoy ends and may destroy the stream inside the call that sends the last piece.
#[tokio::test]
async fn a_reply_may_end_its_stream_or_outlast_its_client() {
    let (gateway, _origin) = start().await;
    for _ in 0..20 {
        drop(stalled(gateway.address, "/long").await.unwrap());
        let early = request("POST", "/short", &[("connection", "close")], "unread");
        assert_eq!(send(gateway.address, early).await.text(), "hello");
    }
    until("the streams to end", async || {
        gateway.envoy.stat("http.test.downstream_rq_active").await == Some(0)
    })
    .await;
}

#[tokio::test]
async fn a_reply_waits_for_a_client_that_does_not_read() {
    let (gateway, _origin) = start().await;
    let mut reader = stalled(gateway.address, "/long").await.unwrap();
    let buffered = (gateway
        .envoy
        .stat("http.test.downstream_cx_tx_bytes_buffered"))
    .await;
    assert!(buffered.unwrap() < 2 << 20, "{buffered:?}");
    assert_eq!(
        gateway.envoy.stat("http.test.downstream_rq_active").await,
        Some(1)
    );
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).await.unwrap();
    assert!(bytes.ends_with(&vec![b'x'; 8 << 20]));
}
