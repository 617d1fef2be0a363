//! Which endpoint gets a request.

use std::future::pending;

use redan_harness::{get, request, until};

use super::*;
use crate::run;

#[tokio::test]
async fn endpoints_share_by_weight_and_by_load_and_backups_come_last() {
    let (a, b) = (Server::new("a").await, Server::new("b").await);
    let (spare, warm) = (Server::new("spare").await, Server::new("warm").await);
    let cold = Server::new("cold").await;
    let stuck = Origin::scripted(|_| pending()).await;
    let tiers = format!(
        "endpoints = ['{}', '{}', {{ url = '{}', backup = true }}]\n{PATIENT}",
        a.url(),
        b.url(),
        spare.url()
    );
    let config = |weight| {
        let (url, other) = (a.url(), b.url());
        let list = format!("endpoints = [{{ url = '{url}', weight = {weight} }}, '{other}']");
        [
            "[server]\nlisten_http = '$HTTP'\nworkers = 1\n".to_owned(),
            upstream("weighted", &format!("{list}\n{PATIENT}")),
            upstream("tiers", &tiers),
            pool("mixed", &[a.url(), b.by_name()], PATIENT),
            pool("slow", &[a.url(), stuck.url()], PATIENT),
            upstream(
                "warm",
                &format!("url = '{}'\npreconnect_ratio = 3", warm.url()),
            ),
            upstream(
                "cold",
                &format!("url = '{}'\nidle_timeout_secs = 0.05", cold.url()),
            ),
        ]
        .concat()
    };
    let redan = run(&config(3)).await;
    let shares = tally(&redan, "/weighted", 200).await;
    assert!((140..=160).contains(&shares["a"]), "{shares:?}");
    redan.reload(&config(19)).await;
    until("the new weight", async || {
        tally(&redan, "/weighted", 200).await["a"] > 180
    })
    .await;
    assert_eq!(serving(&redan, "/mixed").await, "a b");

    assert_eq!(get(redan.http, "/warm").await.text(), "warm");
    until("spare connections", async || warm.origin.connections() == 3).await;
    assert_eq!(cold.origin.connections(), 0);
    until("an idle connection to be closed", async || {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        get(redan.http, "/cold").await;
        cold.origin.connections() > 1
    })
    .await;

    let mut client = Client::connect(redan.http, Version::Http2).await;
    let mut replies = Vec::new();
    for sent in 1..=100 {
        let before = stuck.count();
        let reply = tokio::spawn(client.start(request("GET", "/slow", &[], "")).await);
        until(&format!("request {sent}"), async || {
            reply.is_finished() || stuck.count() > before
        })
        .await;
        replies.push(reply);
    }
    assert!(stuck.count() < 25, "{} of 100", stuck.count());
    replies.iter().for_each(|reply| reply.abort());

    assert_eq!(serving(&redan, "/tiers").await, "a b");
    let address = a.origin.address;
    a.origin.stop().await;
    until_serving(&redan, "/tiers", "b").await;
    b.origin.stop().await;
    until_serving(&redan, "/tiers", "spare").await;
    spare.origin.stop().await;
    for _ in 0..10 {
        assert_unavailable(&get(redan.http, "/tiers").await);
    }
    let _back = Server::at(address, "a").await;
    until_serving(&redan, "/tiers", "a").await;
}
