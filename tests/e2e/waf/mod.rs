//! The WAF in a real Envoy.

mod standalone;

use std::net::SocketAddr;

use redan_harness::{Body, Client, Origin, Redan, Version, get, request, send};

use crate::{run, single_route};

const ATTACK: &str = r#"{"a": 1, "q": "' or 1=1--"}"#;
const JSON: [(&str, &str); 1] = [("content-type", "application/json")];

async fn guarded(profile: &str) -> (Redan, Origin) {
    let origin = Origin::saying("ok").await;
    let redan = run(&format!(
        "{}waf_profile = 'p'
        [[route]]\npath = '/shadow'\nupstream = 'app'\nwaf_profile = 'p'\nwaf_shadow = true
        [waf_profile.p]\n{profile}",
        single_route(&origin)
    ))
    .await;
    (redan, origin)
}

#[tokio::test]
async fn a_block_is_logged_and_counted_and_shadow_mode_only_differs_in_passing() {
    let (redan, origin) = guarded("").await;
    let blocked = send(redan.http, request("DELETE", "/items", &JSON, ATTACK)).await;
    assert_eq!((blocked.status, origin.count()), (400, 0));
    let record = redan
        .audit_with(blocked.json()["request_id"].as_str().unwrap())
        .await;
    assert_eq!(record["client"], "127.0.0.1");
    assert_eq!(record["route"], "/{*rest}");
    assert_eq!(record["field"], "json:q");

    assert_eq!(
        send(redan.http, request("POST", "/shadow", &JSON, ATTACK))
            .await
            .status,
        200
    );
    assert_eq!(origin.last().body, ATTACK.as_bytes());
    assert_eq!(redan.audit_with("/shadow").await["rules"], record["rules"]);
    for action in ["block", "shadow"] {
        let series = format!("redan_waf_events_total{{profile=\"p\",action=\"{action}\"}}");
        assert_eq!(redan.metric(&series).await, 1);
    }
    let series = "redan_waf_rule_matches_total{profile=\"p\",rule=\"sql-condition\"}";
    assert_eq!(redan.metric(series).await, 2);
}

#[tokio::test]
async fn trailers_odd_bytes_and_grpc_get_their_verdicts() {
    let (redan, origin) = guarded("").await;
    let mut client = Client::connect(redan.http, Version::Http2).await;
    for (text, status, seen) in [(ATTACK, 400, 0), (r#"{"a": 1, "q": "fine"}"#, 200, 1)] {
        let (sender, body) = Body::channel();
        sender.data(&text[..18]);
        sender.data(&text[18..]);
        sender.trailers(&[("x-checksum", "1")]);
        assert_eq!(
            client.send(request("POST", "/", &JSON, body)).await.status,
            status
        );
        assert_eq!(origin.count(), seen);
    }

    let (sender, body) = Body::channel();
    sender.data(&b"\0\0\0\0\x0c\x0a\x0a' or 1=1--"[..]);
    let call = request(
        "POST",
        "/a.B/C",
        &[("content-type", "application/grpc")],
        body,
    );
    assert_eq!(client.send(call).await.header("grpc-status"), Some("7"));

    let odd =
        b"GET /%ff?%fe=%00 HTTP/1.1\r\nhost: a\r\nx-odd: \xff\xfe\r\ncookie: \xc0=\x80\r\n\r\n";
    assert_eq!(redan_harness::raw(redan.http, odd).await.status, 200);
    assert_eq!(get(redan.http, "/").await.status, 200);
}

/// Sends bodies of one byte less than `limit`, of `limit`, and of one more, in every framing.
pub async fn expect_exact_limit(address: SocketAddr, origin: &Origin, limit: usize) {
    for version in [Version::Http1, Version::Http2] {
        for chunked in [false, true] {
            for (size, status) in [(limit - 1, 200), (limit, 200), (limit + 1, 413)] {
                let text = "x".repeat(size);
                let (sender, mut body) = Body::channel();
                match chunked {
                    true => sender.data(text),
                    false => body = text.into(),
                }
                drop(sender);
                let upload = request("PUT", "/", &[("content-type", "text/plain")], body);
                let reply = Client::connect(address, version).await.send(upload).await;
                assert_eq!(
                    reply.status, status,
                    "{version:?}, chunked {chunked}, {size}"
                );
                match status {
                    200 => assert_eq!(origin.last().body.len(), size),
                    _ => assert!(reply.json()["request_id"].is_string()),
                }
            }
        }
    }
}

#[tokio::test]
async fn the_size_limit_is_the_profiles_and_not_envoys() {
    let (redan, origin) = guarded("max_body_mb = 3").await;
    expect_exact_limit(redan.http, &origin, 3 << 20).await;
}

#[tokio::test]
async fn an_upload_of_100_mb_arrives_whole() {
    let (redan, origin) = guarded("max_body_mb = 120\ninspect_body_mb = 32").await;
    let content: Vec<u8> = (0..=250).collect::<Vec<u8>>().repeat(100_000_000 / 251 + 1);
    let head = b"--b\r\nContent-Disposition: form-data; name=f; filename=a.bin\r\n\r\n";
    let body = [head, content.as_slice(), b"\r\n--b--\r\n"].concat();
    let headers = [("content-type", "multipart/form-data; boundary=b")];
    assert_eq!(
        send(redan.http, request("POST", "/", &headers, body.clone()))
            .await
            .status,
        200
    );
    assert!(origin.last().body == body);
}
