//! Stale responses, while the origin is slow, failing or gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use redan_harness::{get, until};
use tokio::sync::watch;

use super::*;
use crate::run;

#[tokio::test]
async fn nobody_waits_while_one_request_revalidates_in_the_background() {
    let (open, gate) = watch::channel(false);
    let origin = Origin::scripted(move |seen| {
        let mut gate = gate.clone();
        async move {
            if seen.header("if-none-match").is_none() {
                let window = ("cache-control", "max-age=2, stale-while-revalidate=600");
                return answer(&[window, ETAG], "old");
            }
            gate.wait_for(|open| *open).await.unwrap();
            answer(&[FRESH], "new")
        }
    })
    .await;
    let redan = run(&profiled(&origin)).await;
    get(redan.http, "/a").await;
    outlive_brief().await;
    for _ in 0..BOTH_WORKERS {
        let stale = get(redan.http, "/a").await;
        assert!(is_hit(&stale) && stale.text() == "old", "{stale:?}");
    }
    open.send_replace(true);
    until("the new response", async || {
        get(redan.http, "/a").await.text() == "new"
    })
    .await;
    for _ in 0..BOTH_WORKERS {
        assert_eq!(get(redan.http, "/a").await.text(), "new");
    }
    assert_eq!(origin.count(), 2);
}

#[tokio::test]
async fn a_failing_origin_is_covered_within_the_window_and_seldom_retried() {
    let failing = Arc::new(AtomicBool::new(false));
    let fails = failing.clone();
    let origin = origin(move |seen| {
        let directives = match &*seen.target {
            _ if fails.load(SeqCst) => return with_status(503, answer(&[], "down")),
            "/covered" => "max-age=2, stale-if-error=600",
            "/ending" => "max-age=2, stale-if-error=2",
            "/strict" => "max-age=2, must-revalidate",
            _ => "max-age=2",
        };
        answer(&[("cache-control", directives), ETAG], "stored")
    })
    .await;
    let redan = run(&(profiled(&origin) + "stale_if_unreachable_secs = 600\n")).await;
    let get = async |path| get(redan.http, path).await;
    for path in ["/covered", "/ending", "/strict", "/plain", "/unreachable"] {
        get(path).await;
    }
    failing.store(true, SeqCst);
    outlive_brief().await;

    let covered = "redan; fwd=stale; fwd-status=503; detail=stale-if-error";
    assert_eq!(status(&get("/covered").await), covered);
    for _ in 0..50 {
        let reply = get("/covered").await;
        assert_eq!((reply.status, &*reply.text()), (200, "stored"));
    }
    let retries = fetches(&origin, "/covered").len() - 2;
    assert!(retries <= 10, "{retries} retries");
    let uncovered = get("/plain").await;
    assert_eq!((uncovered.status, &*uncovered.text()), (503, "down"));
    until("the window's end", async || {
        get("/ending").await.status == 503
    })
    .await;

    drop(origin);
    until("Envoy's own error", async || {
        get("/new").await.text() != "down"
    })
    .await;
    let (stale, strict) = (get("/unreachable").await, get("/strict").await);
    assert_eq!((stale.status, &*stale.text()), (200, "stored"));
    assert!(strict.status >= 500, "{strict:?}");
    for reply in [stale, strict] {
        assert_no_private_headers(&reply);
    }
}
