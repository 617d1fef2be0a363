//! Concurrent requests for one URL, over two workers.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use redan_harness::{Client, Redan, Version, patiently, until};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::*;
use crate::run;

const CROWD: usize = 50;

/// An origin that answers only as many requests as it is told to, in the order of their arrival.
struct Stage {
    redan: Redan,
    origin: Origin,
    allowed: watch::Sender<usize>,
}

impl Stage {
    async fn new() -> Self {
        let (allowed, limit) = watch::channel(0);
        let arrivals = AtomicUsize::new(0);
        let origin = Origin::scripted(move |seen| {
            let (mut limit, turn) = (limit.clone(), arrivals.fetch_add(1, SeqCst));
            async move {
                limit.wait_for(|limit| turn < *limit).await.ok();
                let user = seen.header("x-visitor").unwrap_or_default().to_owned();
                match &*seen.target {
                    "/private" => answer(&[("cache-control", "private")], user),
                    "/cookie" => answer(&[FRESH, ("set-cookie", &format!("id={user}"))], user),
                    "/varied" => answer(&[FRESH, ("vary", "x-visitor")], user),
                    _ => answer(&[FRESH], image()),
                }
            }
        })
        .await;
        let redan = run(&(profiled(&origin) + "collapse_timeout_secs = 60\n")).await;
        Self {
            redan,
            origin,
            allowed,
        }
    }

    /// Returns once the cache has seen them all. Each sends its number in `x-visitor`.
    async fn crowd(&self, path: &'static str) -> JoinSet<(String, Reply)> {
        let mut crowd = JoinSet::new();
        for visitor in (0..CROWD).map(|number| number.to_string()) {
            let mut client = Client::connect(self.redan.http, Version::Http2).await;
            let asking = request("GET", path, &[("x-visitor", &visitor)], "");
            let pending = client.start(asking).await;
            // Envoy takes a connection's requests in order, and this one never reaches the origin.
            let only_stored = [("cache-control", "only-if-cached")];
            client
                .send(request("GET", "/marker", &only_stored, ""))
                .await;
            crowd.spawn(async move { (visitor, pending.await) });
        }
        crowd
    }

    async fn until_fetches(&self, path: &str, count: usize) {
        until("fetches", async || {
            fetches(&self.origin, path).len() >= count
        })
        .await;
    }

    /// Answers the requests that the origin has, and no later ones.
    fn release(&self) {
        self.allowed.send_replace(self.origin.count());
    }
}

async fn replies(crowd: JoinSet<(String, Reply)>) -> Vec<(String, Reply)> {
    patiently("the crowd's replies", crowd.join_all()).await
}

#[tokio::test]
async fn a_crowd_makes_one_fetch_and_completes_if_its_leader_leaves() {
    let stage = Stage::new().await;
    let crowd = stage.crowd("/cold").await;
    stage.until_fetches("/cold", 1).await;
    stage.release();
    let mut collapsed = 0;
    for (_, reply) in replies(crowd).await {
        assert!(reply.body == image());
        collapsed += usize::from(status(&reply) == "redan; fwd=uri-miss; collapsed");
    }
    assert_eq!((stage.origin.count(), collapsed), (1, CROWD - 1));

    let mut leader = TcpStream::connect(stage.redan.http).await.unwrap();
    let head = b"GET /left HTTP/1.1\r\nhost: localhost\r\n\r\n";
    leader.write_all(head).await.unwrap();
    stage.until_fetches("/left", 1).await;
    let crowd = stage.crowd("/left").await;
    drop(leader);
    // Well before the lock would expire.
    let handed_over = stage.until_fetches("/left", 2);
    tokio::time::timeout(Duration::from_secs(30), handed_over)
        .await
        .unwrap();
    stage.release();
    for (_, reply) in replies(crowd).await {
        assert!(reply.body == image());
    }
    assert_eq!(fetches(&stage.origin, "/left").len(), 2);
}

#[tokio::test]
async fn after_a_personal_response_all_go_at_once_and_each_gets_its_own() {
    let stage = Stage::new().await;
    for path in ["/private", "/cookie"] {
        let first = stage.crowd(path).await;
        stage.until_fetches(path, 1).await;
        assert_eq!(fetches(&stage.origin, path).len(), 1);
        stage.release();
        stage.until_fetches(path, CROWD).await;
        // None of these is answered until all have arrived, so none waited for another.
        let second = stage.crowd(path).await;
        stage.until_fetches(path, 2 * CROWD).await;
        stage.release();
        for (visitor, reply) in replies(first).await.iter().chain(&replies(second).await) {
            assert_eq!(reply.text(), *visitor);
            let cookie = (path == "/cookie").then(|| format!("id={visitor}"));
            assert_eq!(reply.header("set-cookie"), cookie.as_deref());
        }
    }

    let crowd = stage.crowd("/varied").await;
    stage.allowed.send_replace(usize::MAX);
    for (visitor, reply) in replies(crowd).await {
        assert_eq!(reply.text(), visitor);
    }
}
