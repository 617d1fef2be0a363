//! Clients that read large responses slowly, or not at all.

use std::net::SocketAddr;

use bytes::Bytes;
use http::Response;
use redan_harness::{Client, Origin, Redan, Version, get, memory, request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::{is_full_run, rounds};
use crate::site;

pub fn content(len: usize) -> Bytes {
    Bytes::from_iter((0..len).map(|at| (at ^ at >> 8 ^ at >> 16) as u8))
}

pub async fn origin(body: Bytes) -> Origin {
    Origin::scripted(move |seen| {
        let body = if seen.target == "/small" {
            Bytes::new()
        } else {
            body.clone()
        };
        let response = Response::builder()
            .header("cache-control", "max-age=600")
            .header("etag", "\"a\"");
        async move { response.body(body.into()).unwrap() }
    })
    .await
}

/// `/cached/*`, `/static/big.bin`, and all else proxied. The cache has room for 24 MB in each worker.
pub fn config(origin: &Origin) -> String {
    format!(
        "[upstreams]\napp = '{0}'\nh2 = {{ url = '{0}', protocol = 'http2' }}
        [cache]\nmax_memory_mb = 512
        [waf_profile.main]\n[cache_profile.main]\ncollapse_timeout_secs = 60\nmax_object_kb = 24000
        [[route]]\npath = '/{{*rest}}'\nupstream = 'app'\nwaf_profile = 'main'
        [[route]]\npath = '/h2'\nupstream = 'h2'
        [[route]]\npath = '/cached/{{*rest}}'\nupstream = 'app'\ncache_profile = 'main'
        [[route]]\npath = '/static/{{*rest}}'\nmode = 'static'\nroot = 'public'
        response_headers = {{ set = {{ x-site = 'ours' }} }}\n",
        origin.url()
    )
}

pub fn site_with(origin: &Origin, file: &[u8]) -> redan_harness::Site {
    let site = site(&config(origin));
    std::fs::create_dir(site.path("public")).unwrap();
    site.write("public/big.bin", file);
    site
}

async fn start(len: usize) -> (Redan, Origin, Bytes) {
    let body = content(len);
    let origin = origin(body.clone()).await;
    (site_with(&origin, &body).run().await, origin, body)
}

/// Asks, and waits for the first byte of the answer. Its socket holds little.
pub async fn stalled(address: SocketAddr, target: &str) -> std::io::Result<TcpStream> {
    let socket = TcpSocket::new_v4()?;
    socket.set_recv_buffer_size(32 << 10)?;
    let mut stream = socket.connect(address).await?;
    let request = format!("GET {target} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    stream.read_u8().await.map(|_| stream)
}

#[tokio::test]
async fn slow_readers_of_hits_and_files_get_their_bytes_and_cost_little() {
    let (redan, origin, body) = start(8_000_000).await;
    assert_eq!(get(redan.http, "/cached/a").await.body, body);
    let envoy = redan.process.child_id().unwrap();
    // Once for both, since Envoy keeps what the first readers leave free.
    let before = memory::resident(envoy).unwrap();
    for target in ["/cached/a", "/static/big.bin"] {
        for version in [Version::Http1, Version::Http2] {
            let mut client = Client::connect(redan.http, version).await;
            let whole = client.get(target).await;
            assert!(whole.status == 200 && whole.body == body, "{target}");
            assert_eq!(whole.header("content-length"), Some("8000000"));
            assert!(whole.header("etag").is_some() && whole.header("x-redan-paced").is_none());
            assert_eq!(whole.headers.get_all("x-frame-options").iter().count(), 1);
            if target.contains("static") {
                let edited = ["x-site", "content-type"].map(|name| whole.header(name));
                assert_eq!(edited, [Some("ours"), Some("application/octet-stream")]);
            }
            let part = client
                .send(request("GET", target, &[("range", "bytes=5-3000004")], ""))
                .await;
            assert!(
                part.status == 206 && part.body == body[5..3_000_005],
                "{target}"
            );
            assert_eq!(
                part.header("content-range"),
                Some("bytes 5-3000004/8000000")
            );
            let forged = request("GET", "/cached/../small", &[("x-redan-paced", "1")], "");
            assert_eq!(client.send(forged).await.body, "");
        }

        let mut readers = Vec::new();
        for _ in 0..rounds(6, 500) {
            readers.push(stalled(redan.http, target).await.unwrap());
        }
        if is_full_run() {
            let added = memory::resident(envoy).unwrap().saturating_sub(before) >> 20;
            println!("500 readers of {target} add {added} MiB");
            assert!(added <= 600);
        }
        // What was begun is finished, although the cache drops it meanwhile.
        if target.contains("cached") {
            let asked = origin
                .seen()
                .iter()
                .filter(|seen| seen.target == target)
                .count();
            assert_eq!(asked, 1);
            super::admin(&redan, "/purge", serde_json::json!({"purges": ["all"]})).await;
        }
        for mut reader in readers {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).await.unwrap();
            assert!(bytes.ends_with(&body), "{target}");
        }
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_no_other() {
    let (redan, origin, body) = start(24_000_000).await;
    // The first to ask for a cold object.
    let _first = stalled(redan.http, "/cached/cold").await.unwrap();
    let others = (0..4).map(|_| tokio::spawn(get(redan.http, "/cached/cold")));
    for other in Vec::from_iter(others) {
        assert!(other.await.unwrap().body == body);
    }
    assert!(origin.count() < 5);

    // Each worker has one connection to an HTTP/2 upstream.
    let mut stalled_readers = Vec::new();
    for _ in 0..8 {
        stalled_readers.push(stalled(redan.http, "/h2").await.unwrap());
    }
    assert!(get(redan.http, "/h2").await.body == body);
}

#[tokio::test]
async fn an_origin_that_pauses_is_asked_twice_at_most() {
    let origin = Origin::scripted(async |_| {
        let (sender, body) = redan_harness::Body::channel();
        tokio::spawn(async move {
            sender.data(content(100_000));
            tokio::time::sleep(std::time::Duration::from_secs(3)).await;
            sender.data(content(1));
        });
        let response = Response::builder().header("cache-control", "max-age=600");
        response.body(body).unwrap()
    })
    .await;
    let redan = site_with(&origin, b"a").run().await;
    let clients = (0..8).map(|_| tokio::spawn(get(redan.http, "/cached/cold")));
    for client in Vec::from_iter(clients) {
        assert_eq!(client.await.unwrap().body.len(), 100_001);
    }
    assert!(origin.count() <= 2, "{}", origin.count());
}
