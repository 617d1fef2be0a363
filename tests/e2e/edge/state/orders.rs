//! A CA that asks for patience. A server in front of Pebble answers some requests in its place.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::Response;
use redan_harness::{Client, Origin, Redan, Version, eventually, free_address, until};

use super::pebble::Pebble;
use crate::{single_route, site};

const SERVER: &str = "[server]\nlisten_http = '$HTTP'\nlisten_https = '$HTTPS'\nworkers = 1\n";

#[tokio::test]
async fn an_order_outlasts_a_failed_download_and_a_restart_and_retry_after_is_obeyed() {
    if !Pebble::is_installed() {
        return;
    }
    let (app, site, behind) = (Origin::saying("ok").await, site(""), free_address());
    let ca = Pebble::start(&site, behind, 90 * 86_400).await;
    let (certificate, is_down) = (site.certificate.clone(), Arc::new(AtomicBool::new(true)));
    let down = is_down.clone();
    let front = Origin::scripted_with_tls(&site.certificate, move |seen| {
        let (certificate, down) = (certificate.clone(), down.load(Relaxed));
        async move {
            let busy = |status, wait| {
                Response::builder()
                    .status(status)
                    .header("retry-after", wait)
            };
            if down && seen.target.starts_with("/certZ") {
                return busy(503, "2").body("".into()).unwrap();
            }
            if seen.target == "/order-plz" && !down {
                return busy(429, "3600").body("{}".into()).unwrap();
            }
            let mut request = redan_harness::request(&seen.method, &seen.target, &[], seen.body);
            *request.headers_mut() = seen.headers;
            let client = Client::connect_tls(behind, Version::Http1, &certificate).await;
            let reply = client.unwrap().send(request).await;
            let mut response = Response::builder()
                .status(reply.status)
                .body(reply.body.into())
                .unwrap();
            *response.headers_mut() = reply.headers;
            response
        }
    })
    .await;
    let config = |domains: &[&str]| {
        let table = ca.table(domains).replace(
            &behind.port().to_string(),
            &front.address.port().to_string(),
        );
        [&single_route(&app), SERVER, &table].concat()
    };
    let failed = async |redan: &Redan, index: usize| {
        let standing =
            async || redan.status().await["certificates"][index]["retry_in_secs"].as_u64();
        eventually("a failure", standing).await
    };
    let orders = || {
        front
            .seen()
            .iter()
            .filter(|seen| seen.target == "/order-plz")
            .count()
    };

    site.save(&config(&["one.redan.test"]));
    let redan = site.run().await;
    failed(&redan, 0).await;
    let site = redan.kill().await;
    is_down.store(false, Relaxed);
    site.save(&config(&["one.redan.test", "two.redan.test"]));
    let mut redan = site.run().await;
    redan
        .process
        .logged("got a certificate for one.redan.test")
        .await;
    assert_eq!(ca.orders(), 1);

    assert!(failed(&redan, 1).await > 3000);
    let redan = redan.kill().await.run().await;
    assert!(failed(&redan, 1).await > 3000);
    assert_eq!(orders(), 2);
    let unfinished = redan.path("redan-state/acme/orders/one.redan.test.json");
    until("its key to go", async || !unfinished.exists()).await;
}
