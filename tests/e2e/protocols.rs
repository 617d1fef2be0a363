//! TLS in both directions, and traffic that streams.

use std::sync::Mutex;

use http_body_util::BodyExt;
use redan_harness::http::Response;
use redan_harness::{
    Body, Certificate, Client, Origin, Raw, Reply, Version, get, patiently, request, send, until,
};

use crate::{run, single_route, site};

const TLS: &str = "[server]\nlisten_http = '$HTTP'\nlisten_https = '$HTTPS'\nworkers = 1
[tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'\n";

#[tokio::test]
async fn https_speaks_both_versions_and_http_redirects_to_it() {
    let origin = Origin::saying("ok").await;
    let redan = run(&format!("{TLS}{}", single_route(&origin))).await;
    for version in [Version::Http1, Version::Http2] {
        let client = Client::connect_tls(redan.https, version, &redan.certificate).await;
        assert_eq!(client.unwrap().get("/").await.text(), "ok");
        assert_eq!(origin.last().header("x-forwarded-proto"), Some("https"));
    }
    let location = format!("https://a.test:{}/x?y=1", redan.https.port());
    for (method, status) in [("GET", 301), ("POST", 308)] {
        let reply = send(
            redan.http,
            request(method, "/x?y=1", &[("host", "a.test:81")], ""),
        )
        .await;
        assert_eq!(
            (reply.status, reply.header("location")),
            (status, Some(&*location))
        );
    }
    assert_eq!(origin.count(), 2);
}

#[tokio::test]
async fn a_certificate_is_replaced_once_its_key_matches_and_connections_stay() {
    let origin = Origin::saying("ok").await;
    let mut redan = run(&format!("{TLS}{}", single_route(&origin))).await;
    let (https, renewed) = (redan.https, Certificate::new("localhost"));
    redan.write(
        "tls.crt",
        format!("\u{feff}{}", renewed.pem.replace('\n', "\r\n")),
    );
    redan.process.logged("does not match").await;
    let mut old = Client::connect_tls(https, Version::Http1, &redan.certificate)
        .await
        .unwrap();

    redan.write("tls.key", &renewed.key_pem);
    until("the new certificate", async || {
        Client::connect_tls(https, Version::Http2, &renewed)
            .await
            .is_ok()
    })
    .await;
    let reply = old.get("/").await;
    assert_eq!((reply.status, reply.header("connection")), (200, None));
    assert!(
        !redan
            .process
            .stderr()
            .contains(renewed.key_pem.lines().nth(1).unwrap())
    );
}

#[tokio::test]
async fn an_https_upstream_needs_a_trusted_certificate_with_its_name() {
    let certificate = Certificate::new("localhost");
    let origin = Origin::with_tls(&certificate, "secure").await;
    let port = origin.address.port();
    let mut config = format!(
        "[upstreams]
        good = {{ url = 'https://localhost:{port}', ca_path = 'ca.pem' }}
        misnamed = {{ url = 'https://127.0.0.1:{port}', ca_path = 'ca.pem' }}
        untrusted = {{ url = 'https://localhost:{port}', ca_path = 'tls.crt' }}
        public = 'https://localhost:{port}'\n"
    );
    for name in ["good", "misnamed", "untrusted", "public"] {
        config += &format!("[[route]]\npath = '/{name}'\nupstream = '{name}'\n");
    }
    let site = site(&config);
    site.write("ca.pem", &certificate.pem);
    let redan = site.run().await;
    assert_eq!(get(redan.http, "/good").await.text(), "secure");
    for path in ["/misnamed", "/untrusted", "/public"] {
        assert_eq!(get(redan.http, path).await.status, 503, "{path}");
    }
    assert_eq!(origin.count(), 1);
}

#[tokio::test]
async fn websockets_events_and_grpc_flow_with_both_filters_on() {
    let (events, body) = Body::channel();
    let body = Mutex::new(Some(body));
    let origin = Origin::scripted(move |_| {
        let response = Response::builder().header("content-type", "text/event-stream");
        let response = response.body(body.lock().unwrap().take().unwrap()).unwrap();
        async { response }
    })
    .await;
    let redan = run(&format!(
        "[upstreams]\napp = '{0}'\ngrpc = {{ url = '{0}', protocol = 'http2' }}
        [waf_profile.site]
        [[route]]\npath = '/{{*rest}}'\nupstream = 'app'\nwaf_profile = 'site'\nmode = 'static_cache'
        [[route]]\npath = '/plain'\nupstream = 'app'
        [[route]]\npath = '/shop.Cart/{{method}}'\nupstream = 'grpc'\nwaf_profile = 'site'",
        origin.url()
    ))
    .await;

    for path in ["/chat", "/plain"] {
        let mut socket = Raw::connect(redan.http).await;
        let fields = "host: a.test\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
            sec-websocket-version: 13\r\nsec-websocket-key: MDEyMzQ1Njc4OWFiY2RlZg==";
        socket
            .write(format!("GET {path} HTTP/1.1\r\n{fields}\r\n\r\n"))
            .await;
        assert_eq!(socket.head().await.status, 101);
        socket.write(b"\x81\x82\0\0\0\0hi").await;
        assert_eq!(socket.read(8).await, b"\x81\x82\0\0\0\0hi");
    }

    let mut stream = Raw::connect(redan.http).await;
    stream
        .write("GET /events HTTP/1.1\r\nhost: a.test\r\n\r\n")
        .await;
    events.data("data: first\n\n");
    assert_eq!(stream.head().await.status, 200);
    assert_eq!(stream.chunk().await, b"data: first\n\n");

    let (messages, body) = Body::channel();
    let message = &b"\0\0\0\0\x04\x0a\x02hi"[..];
    messages.data(message);
    let headers = [
        ("content-type", "application/grpc"),
        ("te", "trailers"),
        ("x-echo", "1"),
    ];
    let mut client = Client::connect(redan.http, Version::Http2).await;
    let mut call = client
        .open(request("POST", "/shop.Cart/Watch", &headers, body))
        .await
        .unwrap();
    let echoed = patiently("a message", call.body_mut().frame()).await;
    assert_eq!(echoed.unwrap().unwrap().into_data().unwrap(), message);
    drop(messages);
    assert_eq!(
        Reply::read(call).await.unwrap().trailers["grpc-status"],
        "0"
    );
    assert_eq!(origin.last().version, redan_harness::http::Version::HTTP_2);
}

#[tokio::test]
async fn broken_framing_ends_the_connection() {
    let origin = Origin::saying("ok").await;
    let redan = run(&single_route(&origin)).await;
    for framing in [
        "content-length: 0\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
        "content-length: 0\r\ncontent-length: 1\r\n\r\n",
    ] {
        let mut connection = Raw::connect(redan.http).await;
        let second = "GET /second HTTP/1.1\r\nhost: a\r\n\r\n";
        connection
            .write(format!("POST / HTTP/1.1\r\nhost: a\r\n{framing}{second}"))
            .await;
        assert_eq!(connection.reply().await.status, 400);
        assert_eq!(connection.rest().await, b"");
    }
    assert_eq!(origin.count(), 0);
}
