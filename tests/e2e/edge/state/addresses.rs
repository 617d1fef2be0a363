//! Moving a listener.

use std::net::{SocketAddr, TcpListener, UdpSocket};

use redan_harness::{
    Body, Client, Envoy, Origin, Redan, Version, eventually, free_address, get, request, until,
};
use tokio::net::TcpStream;

use super::{PAIR, XDS};
use crate::{run, single_route, site};

async fn listening(address: SocketAddr, wanted: bool) {
    until("the port", async || {
        TcpStream::connect(address).await.is_ok() == wanted
    })
    .await;
}

/// `complaint` is where `redan status` tells of an address that cannot be had.
async fn moves(
    redan: &Redan,
    origin: &Origin,
    config: impl Fn(SocketAddr) -> String,
    complaint: &str,
) {
    let mut client = Client::connect(redan.http, Version::Http1).await;
    let (upload, body) = Body::channel();
    upload.data("before ");
    let reply = client.start(request("POST", "/", &[], body)).await;
    until("the upload's start", async || origin.count() == 1).await;

    let new = free_address();
    redan.reload(&config(new)).await;
    listening(new, true).await;
    listening(redan.http, false).await;
    assert_eq!(get(new, "/").await.text(), "ok");
    upload.data("after");
    drop(upload);
    assert_eq!(reply.await.text(), "ok");
    assert_eq!(origin.seen()[0].body, b"before after");

    let mut open = Client::connect(new, Version::Http1).await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    redan.save(&config(taken.local_addr().unwrap()));
    let cause = eventually("the complaint", async || {
        redan
            .status()
            .await
            .pointer(complaint)
            .filter(|c| c.is_string())
            .cloned()
    });
    assert!(cause.await.to_string().contains("already in use"));
    assert_eq!(get(new, "/").await.text(), "ok");
    assert_eq!(open.get("/").await.header("connection"), None);

    // Back to an address whose listener is still draining.
    redan.save(&config(redan.http));
    listening(redan.http, true).await;
    listening(new, false).await;
    assert_eq!(get(redan.http, "/").await.text(), "ok");
    assert!(!redan.path("redan-state").exists());
}

#[tokio::test]
async fn the_supervised_envoy_moves_and_a_taken_port_keeps_the_old() {
    let origin = Origin::saying("ok").await;
    let config = |at| {
        format!(
            "[server]\nlisten_http = '{at}'\nworkers = 2\n{}",
            single_route(&origin)
        )
    };
    let redan = run(&single_route(&origin)).await;
    moves(&redan, &origin, config, "/config_error").await;

    let _taken = UdpSocket::bind(redan.https).unwrap();
    redan.save(&format!(
        "[server]\nlisten_https = '$HTTPS'\nhttp3 = true\n{PAIR}{}",
        single_route(&origin)
    ));
    until("the complaint", async || {
        redan.status().await["config_error"]
            .to_string()
            .contains("(UDP, for HTTP/3)")
    })
    .await;
    assert_eq!(get(redan.http, "/").await.text(), "ok");
}

#[tokio::test]
async fn an_envoy_of_the_users_moves_and_a_taken_port_keeps_the_old() {
    let origin = Origin::saying("ok").await;
    let config = |at| {
        format!(
            "[server]\nlisten_http = '{at}'\n{XDS}{}",
            single_route(&origin)
        )
    };
    let site = site("");
    site.save(&config(site.http));
    let redan = site.serve().await;
    let _envoy = Envoy::start(&redan.bootstrap("edge")).await;
    moves(&redan, &origin, config, "/rejection/message").await;
}

#[tokio::test]
async fn https_moves_with_its_udp_port_and_can_take_over_that_of_http() {
    let origin = Origin::saying("ok").await;
    let config = |listen: &str| {
        format!(
            "[server]\n{listen}\nhttp3 = true\nworkers = 2\n{PAIR}{}",
            single_route(&origin)
        )
    };
    let redan = run(&config("listen_http = '$HTTP'\nlisten_https = '$HTTPS'")).await;
    let serves = async |address| {
        let connect = async || {
            TcpStream::connect(address).await.ok()?;
            Client::connect_tls(address, Version::Http2, &redan.certificate)
                .await
                .ok()
        };
        assert_eq!(
            eventually("HTTPS", connect).await.get("/").await.text(),
            "ok"
        );
        assert!(UdpSocket::bind(address).is_err());
    };
    serves(redan.https).await;
    let new = free_address();
    redan
        .reload(&config(&format!(
            "listen_http = '$HTTP'\nlisten_https = '{new}'"
        )))
        .await;
    serves(new).await;
    redan.reload(&config("listen_https = '$HTTP'")).await;
    serves(redan.http).await;
}
