//! `max_connections` and `max_connections_per_ip`.

use std::net::SocketAddr;
use std::process::Stdio;

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use redan_harness::{Client, Origin, Redan, Version, eventually, patiently, request, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::process::Command;

use super::PAIR;
use crate::{run, single_route, site};

/// Connects from 127.0.0.`host`.
async fn open(host: u8, address: SocketAddr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, host], 0).into()).unwrap();
    socket.connect(address).await.unwrap()
}

/// The connection, if a request on it is answered.
async fn admitted(stream: TcpStream) -> Option<Client> {
    let mut client = Client::over(stream, Version::Http1, "http").await;
    let forged = [("x-forwarded-for", "192.0.2.99")];
    let reply = client.try_send(request("GET", "/", &forged, "")).await;
    reply.ok().map(|_| client)
}

async fn open_are(redan: &Redan, count: u64) {
    let series = r#"redan_connections_open{transport="tcp"}"#;
    until(&format!("{count} connections"), async || {
        redan.metric(series).await == count
    })
    .await;
}

async fn refused(redan: &Redan, limit: &str) -> u64 {
    let series = format!(r#"redan_connections_refused_total{{limit="{limit}",transport="tcp"}}"#);
    redan.metric(&series).await
}

#[tokio::test]
async fn limits_hold_across_workers_listeners_and_reloads() {
    let origin = Origin::saying("ok").await;
    let config = |limits: &str| {
        format!(
            "[server]\nlisten_http = '$HTTP'\nlisten_https = '$HTTPS'\nworkers = 3\n\
             trusted_proxies = ['127.0.0.9']\n{limits}\n{PAIR}[limits]\nhandshake_timeout_secs = 600\n{}",
            single_route(&origin)
        )
    };
    let redan = run(&config("max_connections_per_ip = 5")).await;
    let visit = async |host| admitted(open(host, redan.http).await).await;

    // All at once, so that the workers race.
    let mut streams = Vec::new();
    for _ in 0..40 {
        streams.push(open(2, redan.http).await);
    }
    let mut held = Vec::new();
    for stream in streams {
        held.extend(admitted(stream).await);
    }
    assert_eq!(held.len(), 5);
    assert_eq!(refused(&redan, "max_connections_per_ip").await, 35);
    // The other listener closes before any handshake.
    let read = patiently("the close", open(2, redan.https).await.read(&mut [0])).await;
    assert!(matches!(read, Ok(0) | Err(_)));
    assert_eq!(refused(&redan, "max_connections_per_ip").await, 36);
    held.push(visit(3).await.unwrap());
    for _ in 0..6 {
        held.push(visit(9).await.unwrap());
    }

    // Handshakes count while they last, however they end.
    let mut unfinished = Vec::new();
    for bytes in [&b""[..], b"\x16\x03\x01", b"", b"", b""] {
        unfinished.push(open(4, redan.https).await);
        unfinished
            .last_mut()
            .unwrap()
            .write_all(bytes)
            .await
            .unwrap();
    }
    open_are(&redan, 17).await;
    assert!(visit(4).await.is_none());
    unfinished[2]
        .write_all(b"this is not TLS\r\n")
        .await
        .unwrap();
    open_are(&redan, 16).await;
    unfinished[3].set_zero_linger().unwrap();
    drop(unfinished);
    open_are(&redan, 12).await;

    // New numbers close nothing, and see what is open.
    redan
        .reload(&config("max_connections_per_ip = 6\nmax_connections = 14"))
        .await;
    held.push(eventually("the new limit", async || visit(2).await).await);
    assert!(visit(2).await.is_none());
    held.push(visit(4).await.unwrap());
    assert!(visit(5).await.is_none() && visit(9).await.is_none());
    assert_eq!(refused(&redan, "max_connections").await, 2);
    for client in &mut held {
        assert_eq!(client.get("/").await.header("connection"), None);
    }

    held.clear();
    open_are(&redan, 0).await;
    for host in [2; 6].into_iter().chain([9; 8]) {
        held.push(visit(host).await.unwrap());
    }
    assert!(visit(9).await.is_none());
    redan.reload(&config("")).await;
    until("no limit", async || visit(2).await.is_some()).await;
}

#[tokio::test]
async fn a_proxy_header_names_the_client_and_ipv6_counts_by_prefix() {
    let origin = Origin::saying("ok").await;
    let config = |limits: &str| {
        format!(
            "[server]\nlisten_http = '$HTTP'\nworkers = 1\nproxy_protocol = ['127.0.0.2']\n{limits}\n{}",
            single_route(&origin)
        )
    };
    let redan = run(&config("")).await;
    assert!(!redan.metrics().await.contains("redan_connections"));
    let visit = async |client: &str| {
        let (family, own) = if client.contains(':') {
            (6, "::1")
        } else {
            (4, "127.0.0.1")
        };
        let mut stream = open(2, redan.http).await;
        let header = format!("PROXY TCP{family} {client} {own} 4000 80\r\n");
        stream.write_all(header.as_bytes()).await.unwrap();
        admitted(stream).await
    };
    redan
        .reload(&config("max_connections_per_ip = 1\nipv6_prefix = 56"))
        .await;
    until("the limit", async || {
        let _first = visit("198.51.100.1").await;
        visit("198.51.100.1").await.is_none()
    })
    .await;
    let mut held = Vec::new();
    for (client, is_admitted) in [
        ("192.0.2.1", true),
        ("192.0.2.1", false),
        ("::ffff:192.0.2.1", false),
        ("::ffff:192.0.2.2", true),
        ("2001:db8:0:1::1", true),
        ("2001:db8:0:ff::2", false),
        ("2001:db8:0:100::1", true),
    ] {
        held.push(visit(client).await);
        assert_eq!(held.last().unwrap().is_some(), is_admitted, "{client}");
    }
}

#[tokio::test]
async fn quic_connections_have_the_same_limit_and_counts_of_their_own() {
    let python = std::env::var_os("REDAN_AIOQUIC_PYTHON");
    let python = python.expect("run this test through scripts/with-aioquic.sh");
    let origin = Origin::saying("ok").await;
    let site = site(&format!(
        "[server]\nlisten_http = '$HTTP'\nlisten_https = '$HTTPS'\nhttp3 = true\nworkers = 2\n\
         max_connections_per_ip = 2\n{PAIR}{}",
        single_route(&origin)
    ));
    // Envoy 1.37 serves no P-384 over QUIC.
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
    let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    site.write("tls.crt", params.self_signed(&key).unwrap().pem());
    site.write("tls.key", key.serialize_pem());
    let redan = site.run().await;
    let _over_tcp = admitted(open(1, redan.http).await).await.unwrap();
    let mut command = Command::new(python);
    command.args([
        "-c",
        include_str!("quic_client.py"),
        &redan.https.port().to_string(),
    ]);
    command
        .arg(redan.path("tls.crt"))
        .arg("2")
        .kill_on_drop(true);
    let client = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    // Envoy tells a refused client nothing.
    let refusals =
        r#"redan_connections_refused_total{limit="max_connections_per_ip",transport="quic"}"#;
    until("a refusal", async || redan.metric(refusals).await > 0).await;
    let open = r#"redan_connections_open{transport="quic"}"#;
    assert_eq!(redan.metric(open).await, 2);
    let output = client.wait_with_output().await.unwrap();
    assert_eq!(output.stdout, b"[True, True, False]\n");
    until("their end", async || redan.metric(open).await == 0).await;
}
