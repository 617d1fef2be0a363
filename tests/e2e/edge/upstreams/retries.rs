//! Which requests are sent again.

use redan_harness::{get, request, send};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use super::*;
use crate::run;

#[tokio::test]
async fn only_idempotent_and_unsent_requests_go_to_another_endpoint() {
    let (good, busy) = (Server::new("good").await, Server::new("busy").await);
    busy.answer(503);
    let dead = format!("http://{}", free_address());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rude = listener.local_addr().unwrap().to_string();
    let hanging_up = tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move { stream.read(&mut [0; 4096]).await });
        }
    });
    let keys = format!("{UNPROBED}\ncircuit_breaker.enabled = false");
    let broke = format!("{keys}\nretry_budget_percent = 0\nretry_budget_min = 0");
    let tiers = format!(
        "endpoints = ['{dead}', {{ url = '{}', backup = true }}]\n{keys}",
        good.url()
    );
    let config = [
        pool("dead", &[dead.clone(), good.url()], &keys),
        pool("busy", &[busy.url(), good.url()], &keys),
        pool("rude", &[rude, good.url()], &keys),
        pool("broke", &[busy.url(), good.url()], &broke),
        pool("hopeless", &[dead, free_address().to_string()], &keys),
        upstream("tiers", &tiers),
    ];
    let redan = run(&config.concat()).await;

    for (method, target, expected) in [
        ("GET", "/dead", "good"),
        ("POST", "/dead", "good"),
        ("POST", "/tiers", "good"),
        ("GET", "/busy", "good"),
        ("PUT", "/busy", "good"),
        ("POST", "/busy", "busy good"),
        ("PATCH", "/busy", "busy good"),
        ("DELETE", "/rude", "good"),
        ("POST", "/rude", "good upstream unavailable\n"),
        ("GET", "/broke", "busy good"),
    ] {
        let mut bodies = std::collections::BTreeSet::new();
        let sent = if method == "GET" { "" } else { "payload" };
        for _ in 0..30 {
            // A client cannot ask for more.
            let headers = [("x-envoy-retry-on", "5xx,reset")];
            bodies.insert(
                send(redan.http, request(method, target, &headers, sent))
                    .await
                    .text(),
            );
        }
        assert_eq!(
            Vec::from_iter(bodies).join(" "),
            expected,
            "{method} {target}"
        );
        assert_eq!(good.origin.last().body, sent.as_bytes());
    }
    assert_unavailable(&get(redan.http, "/hopeless").await);
    hanging_up.abort();
}

#[tokio::test]
async fn a_body_too_large_to_keep_for_a_retry_still_arrives() {
    let (a, b) = (Server::new("ok").await, Server::new("ok").await);
    let redan = run(&pool("app", &[a.url(), b.url()], PATIENT)).await;
    let reply = send(redan.http, request("PUT", "/app", &[], vec![7; 8 << 20])).await;
    assert_eq!(reply.text(), "ok");
    let [seen] = [a.asked("/app"), b.asked("/app")]
        .concat()
        .try_into()
        .unwrap();
    assert_eq!(seen.body.len(), 8 << 20);
}
