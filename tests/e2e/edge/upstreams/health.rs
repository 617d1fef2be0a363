//! Probes and the circuit breaker.

use redan_harness::{Body, get, until};

use super::*;
use crate::run;

#[tokio::test]
async fn an_endpoint_that_fails_its_probes_gets_no_requests_even_across_reloads() {
    let (a, b, c) = (
        Server::new("a").await,
        Server::new("b").await,
        Server::new("c").await,
    );
    let lone = Server::new("lone").await;
    let keys = "retries = 0\ncircuit_breaker.enabled = false
        health_check = { path = '/health?deep', interval_secs = 0.1, timeout_secs = 60 }";
    let config = |more: &[String]| {
        pool("addresses", &[&[a.url(), b.url()], more].concat(), keys)
            + &pool("names", &[&[a.by_name(), b.by_name()], more].concat(), keys)
            + &upstream("lone", &format!("url = '{}'", lone.url()))
    };
    b.answer(500);
    let redan = run(&config(&[])).await;
    redan.reload(&config(&[c.url()])).await;
    for target in ["/addresses", "/names"] {
        until_serving(&redan, target, "a c").await;
        assert_eq!(b.asked(target).len(), 0);
    }
    let hosts = [a.origin.address.to_string(), a.by_name()];
    for probe in a.asked("/health?deep") {
        assert!(hosts.iter().any(|host| probe.header("host") == Some(host)));
    }

    b.answer(204);
    until("the recovery", async || {
        get(redan.http, "/addresses").await.status == 204
    })
    .await;
    b.answer(200);
    redan.reload(&config(&[])).await;
    for target in ["/addresses", "/names"] {
        until_serving(&redan, target, "a b").await;
    }

    a.answer(500);
    b.answer(500);
    until_serving(&redan, "/addresses", "upstream unavailable\n").await;
    assert_unavailable(&get(redan.http, "/addresses").await);

    lone.answer(503);
    assert_eq!(serving(&redan, "/lone").await, "lone");
    assert_eq!(lone.origin.count(), 60);
    lone.origin.stop().await;
    assert_unavailable(&get(redan.http, "/lone").await);
}

#[tokio::test]
async fn the_breaker_opens_after_five_failures_outlasts_reloads_and_closes() {
    let (a, b, c) = (
        Server::new("a").await,
        Server::new("b").await,
        Server::new("c").await,
    );
    let buggy = Server::new("buggy").await;
    let keys = |more| format!("retries = 0\n{PATIENT}\n{more}");
    let long = "circuit_breaker.open_secs = 3600";
    let strict = format!("{long}\ncircuit_breaker.counts = 'server_errors'");
    let config = |urls: &[String]| {
        pool("long", urls, &keys(long))
            + &pool("exact", &[b.url()], &keys(long))
            + &pool("brief", &[b.url()], &keys(""))
            + &pool("lenient", &[buggy.url()], &keys(long))
            + &pool("strict", &[buggy.url()], &keys(&strict))
    };
    let redan = run(&config(&[a.url(), b.url()])).await;
    b.answer(503);
    buggy.answer(500);

    // A success ends a run of failures, and the fifth in a row is enough.
    for (status, requests) in [(503, 4), (200, 1), (503, 4), (200, 1), (503, 5)] {
        b.answer(status);
        assert_eq!(tally(&redan, "/exact", requests).await["b"], requests);
    }
    b.answer(200);
    until_serving(&redan, "/exact", "upstream unavailable\n").await;
    until_serving(&redan, "/strict", "upstream unavailable\n").await;
    assert_eq!(serving(&redan, "/lenient").await, "buggy");

    b.answer(503);
    until_serving(&redan, "/long", "a").await;
    until("the breaker to open", async || {
        get(redan.http, "/brief").await.text() != "b"
    })
    .await;
    b.answer(200);
    until_serving(&redan, "/brief", "b").await;

    let failures = b.asked("/long").len();
    let another = "[[route]]\npath = '/new'\nupstream = 'long'\n";
    redan
        .reload(&(config(&[c.url(), b.url(), a.url()]) + another))
        .await;
    until_serving(&redan, "/long", "a c").await;
    assert_eq!(b.asked("/long").len(), failures);
}

#[tokio::test]
async fn a_grpc_probe_asks_about_its_service() {
    let grpc = |name: &'static str, state: u8| {
        Origin::scripted(move |seen| async move {
            if seen.target != "/grpc.health.v1.Health/Check" {
                return Response::new(name.into());
            }
            let (sender, body) = Body::channel();
            let state = if seen.body.ends_with(b"shop.Cart") {
                state
            } else {
                0
            };
            sender.data(vec![0, 0, 0, 0, 2, 8, state]);
            sender.trailers(&[("grpc-status", "0")]);
            let response = Response::builder().header("content-type", "application/grpc");
            response.body(body).unwrap()
        })
    };
    let (up, down) = (grpc("serving", 1).await, grpc("not serving", 2).await);
    let keys = format!("protocol = 'http2'\n{PATIENT}\nhealth_check.grpc_service = 'shop.Cart'");
    let redan = run(&pool("app", &[up.url(), down.url()], &keys)).await;
    assert_eq!(serving(&redan, "/app").await, "serving");
}
