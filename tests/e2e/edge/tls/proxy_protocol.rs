//! The client's address from a load balancer's PROXY header.

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;

use redan_harness::{Client, Origin, Redan, Version, eventually, request};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;

use super::DEFAULT_PAIR;
use super::peer::provider;
use super::pki::der;
use crate::{run, single_route};

const BALANCER: &str = "127.0.0.2";
const SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

fn version_1(client: &str) -> Vec<u8> {
    format!("PROXY TCP4 {client} 192.0.2.200 4000 80\r\n").into()
}

fn version_2(client: &str) -> Vec<u8> {
    let address = client.parse::<Ipv6Addr>().unwrap().octets();
    [
        SIGNATURE,
        b"\x21\x21\0\x24",
        &address,
        &address,
        b"\x0f\xa0\0\x50",
    ]
    .concat()
}

async fn open(source: &str, address: SocketAddr, header: &[u8]) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket
        .bind(SocketAddr::new(source.parse().unwrap(), 0))
        .unwrap();
    let mut stream = socket.connect(address).await.unwrap();
    stream.write_all(header).await.unwrap();
    stream
}

/// What the upstream got in `X-Forwarded-For`, and whom the WAF logged.
async fn ask(mut client: Client, redan: &Redan, origin: &Origin) -> Option<[String; 2]> {
    let headers = [("x-forwarded-for", "203.0.113.9"), ("x-note", "logged")];
    client
        .try_send(request("GET", "/", &headers, ""))
        .await
        .ok()?;
    let seen = origin.last();
    assert_eq!(seen.header("x-redan-peer"), None);
    let record = redan.audit_with(seen.header("x-request-id").unwrap()).await;
    let told = [seen.header("x-forwarded-for"), record["client"].as_str()];
    Some(told.map(|address| address.unwrap().to_owned()))
}

#[tokio::test]
async fn only_the_load_balancer_names_the_client() {
    let origin = Origin::saying("ok").await;
    let config = |server: &str| {
        format!(
            "[server]\nworkers = 1\nproxy_protocol = ['{BALANCER}']\n{server}\n{}\
            waf_profile = 'p'\nwaf_shadow = true\n[waf_profile.p]\ndeny_patterns = ['logged']",
            single_route(&origin)
        )
    };
    let redan = run(&config("listen_http = '$HTTP'")).await;
    let plain = async |source, header: &[u8]| {
        let stream = open(source, redan.http, header).await;
        ask(
            Client::over(stream, Version::Http1, "http").await,
            &redan,
            &origin,
        )
        .await
    };

    let health_check = [SIGNATURE, b"\x20\0\0\0"].concat();
    for (header, client) in [
        (version_1("192.0.2.1"), "192.0.2.1"),
        (version_2("2001:db8::1"), "2001:db8::1"),
        (health_check, BALANCER),
    ] {
        let told = plain(BALANCER, &header).await.unwrap();
        assert_eq!(told, [&format!("203.0.113.9,{client}"), client]);
    }
    for (source, header) in [
        ("127.0.0.3", version_1("192.0.2.1")),
        ("127.0.0.3", version_1(BALANCER)),
        ("127.0.0.3", Vec::new()),
        (BALANCER, Vec::new()),
        (BALANCER, version_1("nonsense")),
    ] {
        assert_eq!(plain(source, &header).await, None);
    }
    assert_eq!(origin.count(), 3);

    // A CDN at 10.0.0.1 is now in front of the load balancer.
    let server = format!("listen_https = '$HTTPS'\ntrusted_proxies = ['10.0.0.1']\n{DEFAULT_PAIR}");
    redan.reload(&config(&server)).await;
    eventually("the listener", async || {
        TcpStream::connect(redan.https).await.ok()
    })
    .await;
    let mut roots = RootCertStore::empty();
    roots.add(der(&redan.certificate)).unwrap();
    let tls = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(tls));
    let secure = async |source, peer| {
        let stream = open(source, redan.https, &version_1(peer)).await;
        let stream = connector
            .connect("localhost".try_into().unwrap(), stream)
            .await
            .ok()?;
        ask(
            Client::over(stream, Version::Http1, "https").await,
            &redan,
            &origin,
        )
        .await
    };
    for (peer, client) in [("10.0.0.1", "203.0.113.9"), ("192.0.2.1", "192.0.2.1")] {
        let told = secure(BALANCER, peer).await.unwrap();
        assert_eq!(told, [&format!("203.0.113.9,{peer}"), client]);
    }
    assert_eq!(secure("127.0.0.3", "10.0.0.1").await, None);
}
