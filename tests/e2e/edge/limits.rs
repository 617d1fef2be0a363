//! Sizes, methods, framing and time.

use redan_harness::{Client, Origin, Raw, Redan, Version, raw, request, send};

use crate::{run, shared, single_route};

const WAF: &str = "waf_profile = 'p'\n[waf_profile.p]\n";

fn target(length: usize) -> String {
    format!("/a?{}", "b".repeat(length - 3))
}

async fn status(redan: &Redan, method: &str, target: &str) -> u16 {
    send(redan.http, request(method, target, &[], ""))
        .await
        .status
}

/// 405 if the headers are taken. The origin would refuse so many by itself.
async fn with_headers(redan: &Redan, count: usize, length: usize) -> u16 {
    let lines: String = (1..count)
        .map(|n| format!("x-{n}: {}\r\n", "a".repeat(length)))
        .collect();
    raw(
        redan.http,
        format!("TRACE / HTTP/1.1\r\nhost: a\r\n{lines}\r\n"),
    )
    .await
    .status
}

#[tokio::test]
async fn sizes_and_methods_are_limited_by_default_and_as_configured() {
    let origin = Origin::saying("ok").await;
    let redan = run(&(single_route(&origin) + WAF)).await;
    for version in [Version::Http1, Version::Http2] {
        let mut client = Client::connect(redan.http, version).await;
        assert_eq!(client.get(&target(8192)).await.status, 200);
        assert_eq!(client.get(&target(8193)).await.status, 414);
        assert_eq!(client.get(&target(50_000)).await.status, 414);
        for method in ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"] {
            assert_eq!(
                client.send(request(method, "/", &[], "")).await.status,
                200,
                "{method}"
            );
        }
        for method in ["TRACE", "PROPFIND", "PURGE", "get", "GETX"] {
            let reply = client.send(request(method, "/", &[], "")).await;
            assert_eq!(reply.status, 405, "{method}");
            assert_eq!(
                reply.header("allow"),
                Some("DELETE, GET, HEAD, OPTIONS, PATCH, POST, PUT")
            );
        }
    }
    assert_eq!(with_headers(&redan, 100, 1).await, 405);
    assert_eq!(with_headers(&redan, 101, 1).await, 431);
    assert_eq!(with_headers(&redan, 2, 59 << 10).await, 405);
    assert_eq!(with_headers(&redan, 2, 60 << 10).await, 431);
    assert_eq!(origin.count(), 2 * 8);

    let more = "[[route]]\npath = '/dav/{*rest}'\nupstream = 'app'\nmethods = ['get', 'propfind']\n\
                [[route]]\npath = '/any'\nupstream = 'app'\nmethods = ['*']\n\
                [limits]\nmethods = ['GET', 'POST']\nmax_uri_bytes = 1000\nmax_headers = 500\nmax_headers_kb = 256\n";
    redan.reload(&(single_route(&origin) + WAF + more)).await;
    redan_harness::until("the new listener", async || {
        with_headers(&redan, 500, 400).await == 405
    })
    .await;
    assert_eq!(with_headers(&redan, 501, 1).await, 431);
    for (method, target, expected) in [
        ("GET", target(1000).as_str(), 200),
        ("GET", target(1001).as_str(), 414),
        ("HEAD", "/", 200),
        ("PUT", "/", 405),
        ("PROPFIND", "/", 405),
        ("PROPFIND", "/dav/a", 200),
        ("POST", "/DAV/a", 405),
        ("M-SEARCH", "/any/", 200),
    ] {
        assert_eq!(
            status(&redan, method, target).await,
            expected,
            "{method} {target}"
        );
    }
}

#[tokio::test]
async fn ambiguous_framing_is_refused_and_hides_no_second_request() {
    let origin = Origin::saying("ok").await;
    let plain = "[[route]]\npath = '/plain'\nupstream = 'app'\n";
    let redan = shared::run(&(single_route(&origin) + WAF + plain)).await;
    let second = "GET /second HTTP/1.1\r\nhost: a\r\n\r\n";
    let (chunked, end) = ("transfer-encoding: chunked", "0\r\n\r\n");
    let cases = [
        (format!("content-length: 5\r\n{chunked}"), end),
        (format!("{chunked}\r\ncontent-length: 41"), end),
        ("content-length: 0\r\ncontent-length: 36".to_owned(), ""),
        ("content-length: 0, 36".to_owned(), ""),
        ("content-length: +0".to_owned(), ""),
        ("content-length: -1".to_owned(), ""),
        ("content-length : 36".to_owned(), ""),
        ("transfer-encoding: identity".to_owned(), end),
        ("transfer-encoding: chunked, identity".to_owned(), end),
        ("transfer-encoding : chunked".to_owned(), end),
        (format!("{chunked}\r\n{chunked}"), end),
        (chunked.to_owned(), "zz\r\n\r\n"),
        (chunked.to_owned(), "0x0\r\n\r\n"),
        (chunked.to_owned(), "-1\r\n\r\n"),
        (chunked.to_owned(), "10000000000000000\r\n\r\n"),
        (chunked.to_owned(), "1\r\nlonger\r\n0\r\n\r\n"),
    ];
    let mut accepted = Vec::new();
    for path in ["/plain", "/inspected"] {
        for (framing, body) in &cases {
            let mut connection = Raw::connect(redan.http).await;
            let head = format!("POST {path} HTTP/1.1\r\nhost: a\r\ncontent-type: text/plain\r\n");
            connection
                .write(format!("{head}{framing}\r\n\r\n{body}{second}"))
                .await;
            let status = connection.reply().await.status;
            if !matches!(status, 400 | 501) || !connection.rest().await.is_empty() {
                accepted.push((path, framing, body, status));
            }
        }
    }
    assert!(accepted.is_empty(), "{accepted:#?}");

    let mut client = Client::connect(redan.http, Version::Http2).await;
    let short = request("POST", "/plain", &[("content-length", "5")], second);
    assert!(
        !client
            .try_send(short)
            .await
            .is_ok_and(|reply| reply.status == 200)
    );
    assert_eq!(status(&redan, "GET", "/last").await, 200);
    let seen = origin.seen().into_iter();
    let reached: Vec<_> = seen
        .filter(|seen| seen.complete || seen.target == "/second")
        .map(|seen| seen.target)
        .collect();
    assert_eq!(reached, ["/last"]);
}

#[tokio::test]
async fn slow_clients_time_out() {
    let origin = Origin::saying("ok").await;
    let config = |server: &str, limits: &str| {
        format!(
            "{}{WAF}[server]\nworkers = 1\n{server}\n[limits]\n{limits}",
            single_route(&origin)
        )
    };
    let plain = "listen_http = '$HTTP'";
    let redan = run(&config(plain, "headers_timeout_secs = 1")).await;
    let head = "POST / HTTP/1.1\r\nhost: a\r\ncontent-type: text/plain\r\ncontent-length: 2\r\n";
    let begin = async |text: String| {
        let mut connection = Raw::connect(redan.http).await;
        connection.write(text).await;
        connection
    };
    let mut upload = begin(format!("{head}\r\na")).await;
    assert_eq!(begin(head.to_owned()).await.reply().await.status, 408);
    upload.write("b").await;
    assert_eq!(
        upload.reply().await.status,
        200,
        "by default, a body may take its time"
    );

    // Each on an address of its own, which answers only once its listener is there.
    for limit in ["body_timeout_secs", "idle_timeout_secs"] {
        let address = redan_harness::free_address();
        let limits = format!("{limit} = 1\nkeepalive_timeout_secs = 3");
        redan
            .reload(&config(&format!("listen_http = '{address}'"), &limits))
            .await;
        listening(address).await;
        let (mut silent, mut upload) = (Raw::connect(address).await, Raw::connect(address).await);
        upload.write(format!("{head}\r\na")).await;
        assert_eq!(upload.reply().await.status, 408, "{limit}");
        assert!(silent.rest().await.is_empty());
    }
    assert_eq!(origin.count(), 1);

    let tls = "listen_https = '$HTTPS'\n[tls]\ncert_path = 'tls.crt'\nkey_path = 'tls.key'";
    redan
        .reload(&config(tls, "handshake_timeout_secs = 1"))
        .await;
    listening(redan.https).await;
    assert!(Raw::connect(redan.https).await.rest().await.is_empty());
}

async fn listening(address: std::net::SocketAddr) {
    let connects = async || tokio::net::TcpStream::connect(address).await.is_ok();
    redan_harness::until("the listener", connects).await;
}
