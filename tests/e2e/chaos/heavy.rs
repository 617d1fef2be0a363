//! Bodies that take many turns to inspect.

use std::io::Write;
use std::net::SocketAddr;

use flate2::{Compression, write::GzEncoder};
use redan_harness::{Body, Client, Origin, Version, get, request, send};
use serde_json::json;

use crate::foreign::Layout;
use crate::{run, single_route};

/// Each value runs through the operator, as nothing tells the screen what it needs.
const RULES: [&str; 3] = [
    r#"SecRule ARGS "@validateByteRange 1-255" "id:1,phase:2,deny,t:sha1,t:hexEncode,t:md5,t:hexEncode""#,
    r#"SecRule ARGS "@streq evil" "id:2,phase:2,deny""#,
    r#"SecRule REQUEST_HEADERS:x-evil "@streq 1" "id:3,phase:2,deny,status:418""#,
];

fn json_with(last: &str) -> Vec<u8> {
    let values = (0..150_000).map(|number| format!("\"{number}\","));
    format!("[{}\"{last}\"]", String::from_iter(values)).into()
}

const MULTIPART: [(&str, &str); 1] = [("content-type", "multipart/form-data; boundary=b")];

fn upload(last: &str) -> String {
    let field = |name: &str, value: &str| {
        format!("--b\r\ncontent-disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    let fields = String::from_iter((0..30_000).map(|number| field("n", &number.to_string())));
    let file = field("f\"; filename=\"a.bin", &"x".repeat(12_000_000));
    [
        &fields,
        &file,
        &fields,
        &file,
        &field("last", last),
        "--b--\r\n",
    ]
    .concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The one worker answers others meanwhile, and each body has its own verdict and arrives whole.
async fn expect_turns(address: SocketAddr, origin: &Origin) {
    let (good, bad) = (json_with("good"), json_with("evil"));
    let plain = [("content-type", "application/json")];
    let zipped = [plain[0], ("content-encoding", "gzip")];
    let mut posts = Vec::new();
    for (target, version, headers, body, status) in [
        ("/1", Version::Http1, &plain[..], good.clone(), 200),
        ("/2", Version::Http2, &plain, bad.clone(), 403),
        ("/3", Version::Http2, &zipped, gzip(&good), 200),
        ("/4", Version::Http1, &zipped, gzip(&bad), 403),
    ] {
        let post = request("POST", target, headers, body.clone());
        let reply =
            tokio::spawn(async move { Client::connect(address, version).await.send(post).await });
        posts.push((target, reply, body, status));
    }
    while !posts.iter().all(|(_, reply, ..)| reply.is_finished()) {
        assert_eq!(get(address, "/light").await.status, 200);
    }
    for (target, reply, body, status) in posts {
        assert_eq!(reply.await.unwrap().status, status, "{target}");
        let seen = origin.seen().into_iter().find(|seen| seen.target == target);
        let arrived = seen.map(|seen| seen.body).unwrap_or_default();
        assert!(
            arrived == body && status == 200 || arrived.is_empty() && status != 200,
            "{target}"
        );
    }

    // The client leaves, and its body goes nowhere.
    let mut client = Client::connect(address, Version::Http2).await;
    drop(client.start(request("POST", "/left", &plain, bad)).await);
    drop(client);
    let condemned = [zipped[0], zipped[1], ("x-evil", "1")];
    assert_eq!(
        send(address, request("POST", "/", &condemned, "no gzip"))
            .await
            .status,
        418
    );
}

#[tokio::test]
async fn on_a_gateway_heavy_bodies_take_turns_with_light_requests() {
    let origin = Origin::saying("ok").await;
    let route = single_route(&origin)
        .replace("app = '", "app = { protocol = 'http2', url = '")
        .replace("'\n[[", "' }\n[[");
    let redan = run(&format!(
        "{route}waf_profile = 'main'\n[waf_profile.main]\nmode = 'off'\nmax_body_mb = 2000\ndirectives = {}
        [server]\nlisten_http = '$HTTP'\nworkers = 1\n",
        json!(RULES)
    ))
    .await;
    expect_turns(redan.http, &origin).await;

    // Trailers, and a stream's next messages, come while the body is parked.
    let heavy = json_with("good");
    let message = |text: &[u8]| {
        let field = |value: &[u8]| [&[0x0a, value.len() as u8], value].concat();
        let fields = Vec::from_iter(text.split(|&byte| byte == b',').map(field)).concat();
        [&[0][..], &(fields.len() as u32).to_be_bytes(), &fields].concat()
    };
    let numbers = message(&heavy);
    for (kind, pieces, status) in [
        ("application/json", vec![heavy.clone()], 200),
        (
            "application/grpc",
            vec![
                message(b"a b"),
                numbers.clone(),
                message(b"b c"),
                numbers.clone(),
            ],
            200,
        ),
        (
            "application/grpc",
            vec![message(b"a b"), numbers, message(b"evil")],
            403,
        ),
    ] {
        let (sender, body) = Body::channel();
        pieces.iter().for_each(|piece| sender.data(piece.clone()));
        sender.trailers(&[("x-checksum", "1")]);
        let post = request("POST", "/stream", &[("content-type", kind)], body);
        let reply = Client::connect(redan.http, Version::Http2)
            .await
            .send(post)
            .await;
        match status {
            200 => assert!(
                reply.text() == "ok" && origin.last().body == pieces.concat(),
                "{kind}"
            ),
            _ => assert_eq!(reply.header("grpc-status"), Some("7")),
        }
    }

    // Files stream, and the fields before and after them are judged.
    for (last, status) in [("good", 200), ("evil", 403)] {
        let body = upload(last);
        let reply = send(
            redan.http,
            request("POST", "/upload", &MULTIPART, body.clone()),
        )
        .await;
        assert_eq!(reply.status, status);
        assert!(status != 200 || origin.last().body == body.as_bytes());
    }
    let uploads = origin
        .seen()
        .into_iter()
        .filter(|seen| seen.target == "/upload");
    assert_eq!(uploads.filter(|seen| seen.complete).count(), 1);
}

#[tokio::test]
async fn so_they_do_in_an_envoy_with_a_small_buffer() {
    let origin = Origin::saying("ok").await;
    let policy = json!({"profiles": {"default": {"mode": "off", "directives": RULES}}});
    let mut layout = Layout::new(&origin);
    layout.buffer = 32 << 10;
    layout.plugin(redan_modules::WAF, &policy.to_string());
    let envoy = layout.start().await;
    expect_turns(envoy.address, &origin).await;
}

#[tokio::test]
async fn a_body_that_may_wait_in_the_routers_buffer_is_never_retried() {
    let unavailable = async |_| {
        http::Response::builder()
            .status(503)
            .body("".into())
            .unwrap()
    };
    let origin = Origin::scripted(unavailable).await;
    let mut layout = Layout::new(&origin);
    layout.routes[0]["route"]["retry_policy"] = json!({"retry_on": "5xx", "num_retries": 1});
    layout.plugin(redan_modules::WAF, "{}");
    let envoy = layout.start().await;
    let headers = [
        ("content-type", "application/json"),
        ("content-encoding", "gzip"),
    ];
    for (headers, body, tries) in [
        (&headers[..1], b"[1]".to_vec(), 2),
        (&headers, gzip(b"[1]"), 1),
    ] {
        let before = origin.count();
        assert_eq!(
            send(envoy.address, request("POST", "/", headers, body))
                .await
                .status,
            503
        );
        assert_eq!(origin.count() - before, tries);
        assert!(!origin.last().headers.contains_key("x-envoy-max-retries"));
    }
}

#[tokio::test]
async fn in_shadow_mode_an_upload_that_takes_turns_arrives_whole() {
    let origin = Origin::saying("ok").await;
    let redan = run(&format!(
        "{}waf_profile = 'main'\nwaf_shadow = true\n[waf_profile.main]\nmode = 'off'\nmax_body_mb = 2000\ndirectives = {}\n",
        single_route(&origin),
        json!(RULES)
    ))
    .await;
    let body = upload("good");
    let reply = send(redan.http, request("POST", "/", &MULTIPART, body.clone())).await;
    assert!(reply.status == 200 && origin.last().body == body.as_bytes());
}

#[tokio::test]
async fn a_retry_sends_no_part_of_a_small_body_that_awaits_its_verdict() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut layout = Layout::to(server.local_addr().unwrap());
    layout.routes[0]["route"]["retry_policy"] = json!({"retry_on": "5xx", "num_retries": 1});
    layout.plugin(redan_modules::WAF, "{}");
    let envoy = layout.start().await;
    let mut client = redan_harness::Raw::connect(envoy.address).await;
    client.write("POST / HTTP/1.1\r\nhost: a\r\ncontent-type: text/plain\r\ncontent-length: 8\r\n\r\nfour").await;

    let (mut first, _) = server.accept().await.unwrap();
    assert!(first.read(&mut [0; 4096]).await.unwrap() > 0);
    first
        .write_all(b"HTTP/1.1 503 \r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
        .await
        .unwrap();
    let (mut second, _) = redan_harness::patiently("the retry", server.accept())
        .await
        .unwrap();
    client.write("more").await;
    let mut seen = Vec::new();
    while !seen.ends_with(b"more") {
        seen.push(
            redan_harness::patiently("the body", second.read_u8())
                .await
                .unwrap(),
        );
    }
    assert!(seen.ends_with(b"\r\n\r\nfourmore"));
}
