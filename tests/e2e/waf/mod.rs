//! The WAF in a real Envoy.

mod standalone;

use std::net::SocketAddr;

use redan_harness::{Body, Client, Origin, Version, get, request, send};

use crate::{run, shared, single_route};

const ATTACK: &str = r#"{"a": 1, "q": "' or 1=1--"}"#;
const JSON: [(&str, &str); 1] = [("content-type", "application/json")];

fn config(origin: &Origin, profile: &str) -> String {
    format!(
        "{}waf_profile = 'p'
        [[route]]\npath = '/shadow'\nupstream = 'app'\nwaf_profile = 'p'\nwaf_shadow = true
        [waf_profile.p]\n{profile}",
        single_route(origin)
    )
}

async fn guarded(profile: &str) -> (shared::Lease, Origin) {
    let origin = Origin::saying("ok").await;
    (shared::run(&config(&origin, profile)).await, origin)
}

#[tokio::test]
async fn a_block_is_logged_and_counted_and_shadow_mode_only_differs_in_passing() {
    let origin = Origin::saying("ok").await;
    let redan = run(&config(&origin, "")).await;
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
    sender.data("[1]");
    sender.trailers(&[("x-note", "' or 1=1--")]);
    assert_eq!(
        client.send(request("POST", "/", &JSON, body)).await.status,
        400
    );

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
async fn an_upload_of_100_mb_arrives_whole_and_no_padding_hides_a_field() {
    let rules =
        "mode = 'off'\ndirectives = 'SecRule ARGS @detectSQLi id:1,phase:2,deny,status:400'";
    let origin = Origin::saying("ok").await;
    // For a retry, Envoy keeps what has gone on in the buffer where a paused chunk would wait.
    let redan = run(&format!(
        "{}waf_profile = 'p'
        [[route]]\npath = '/rules'\nupstream = 'retried'\nwaf_profile = 'r'
        [upstreams.retried]\nurl = 'http://{}'\nretries = 1
        [waf_profile.p]\nmax_body_mb = 120
        [waf_profile.r]\nmax_body_mb = 120\n{rules}",
        single_route(&origin),
        origin.address
    ))
    .await;
    let headers = [("content-type", "multipart/form-data; boundary=b")];
    for (path, size, version) in [
        ("/", 100_000_000, Version::Http1),
        ("/rules", 20_000_000, Version::Http2),
    ] {
        let content = (0..=250).collect::<Vec<u8>>().repeat(size / 251);
        let head = b"--b\r\nContent-Disposition: form-data; name=f; filename=a.bin\r\n\r\n";
        let post = async |headers, body: Vec<u8>| {
            let mut client = Client::connect(redan.http, version).await;
            client.send(request("POST", path, headers, body)).await
        };
        for (value, status) in [("fine", 200), ("' or 1=1--", 400)] {
            let field =
                format!("\r\n--b\r\nContent-Disposition: form-data; name=q\r\n\r\n{value}\r\n");
            let body = [
                head,
                &content[..],
                field.as_bytes(),
                head,
                &content[..3_000_000],
                b"\r\n--b--\r\n",
            ]
            .concat();
            assert_eq!(post(&headers, body.clone()).await.status, status, "{path}");
            assert!(status != 200 || origin.last().body == body);
        }
        let padded = post(&JSON, (" ".repeat(size) + ATTACK).into()).await;
        let record = redan
            .audit_with(padded.json()["request_id"].as_str().unwrap())
            .await;
        assert_eq!(
            (padded.status, &record["rules"][0]),
            (413, &"inspection-limit".into())
        );
    }
}

#[tokio::test]
async fn a_link_to_a_private_address_passes_only_if_a_route_names_it() {
    let (redan, _origin) = guarded(
        "[[route]]\nhosts = ['10.0.0.5']\npath = '/{*rest}'\nupstream = 'app'\nwaf_profile = 'p'",
    )
    .await;
    let own_port = format!("10.0.0.5:{}", redan.http.port());
    for (host, status) in [
        ("10.0.0.5", 200),
        (&own_port, 200),
        ("10.0.0.5:6379", 400),
        ("10.0.0.6", 400),
    ] {
        let site = format!("http://{host}");
        let headers = [("host", host), ("origin", &site)];
        let reply = send(
            redan.http,
            request("GET", &format!("/?next={site}/"), &headers, ""),
        )
        .await;
        assert_eq!(reply.status, status, "{host}");
    }
}
