//! Refusals that are held back.

use redan_harness::http::Response;
use redan_harness::{Client, Origin, Version, get, request, until};

use super::{becomes, cli, from, gateway};
use crate::run;

#[tokio::test]
async fn refusals_wait_up_to_a_ceiling_and_nothing_else_does() {
    let forbidding = async |_| {
        Response::builder()
            .status(403)
            .body("theirs".into())
            .unwrap()
    };
    let origin = Origin::scripted(forbidding).await;
    let config = |secs: f32| {
        gateway(
            &origin,
            "workers = 2",
            &[("/", ""), ("/private", "allow = ['192.0.2.1']")],
        ) + &format!("[tarpit]\ndelay_secs = {secs}\nmax_held = 4\n")
    };
    let redan = run(&config(60.0)).await;
    let reaches = async |name: &str, value| {
        until(name, async || {
            redan.metric(&format!("redan_tarpit_{name}")).await == value
        })
        .await;
    };
    let knock = |version| {
        let address = redan.http;
        tokio::spawn(async move {
            let knock = request("POST", "/private", &[], "body");
            Client::connect(address, version).await.send(knock).await
        })
    };

    let held = [
        Version::Http1,
        Version::Http2,
        Version::Http1,
        Version::Http2,
    ]
    .map(knock);
    reaches("active", 4).await;
    for _ in 0..6 {
        assert_eq!(get(redan.http, "/private").await.status, 403);
    }
    assert_eq!(get(redan.http, "/").await.text(), "theirs");
    assert!(held.iter().all(|request| !request.is_finished()));
    assert_eq!(redan.metric("redan_tarpit_shed_total").await, 6);

    // A client that leaves gives its place back.
    held.iter().for_each(|request| request.abort());
    reaches("active", 0).await;

    // One that is held through a reload is let go by its own configuration.
    redan.reload(&config(3.0)).await;
    let before = redan.metric("redan_tarpit_held_milliseconds_total").await;
    let waiting = knock(Version::Http2);
    reaches("requests_total", 5).await;
    redan.reload(&config(0.1)).await;
    let reply = waiting.await.unwrap();
    assert_eq!((reply.status, &*reply.text()), (403, "forbidden\n"));
    assert!(redan.metric("redan_tarpit_held_milliseconds_total").await >= before + 3000);

    cli(&redan, "ban", &["127.0.0.2"]).await;
    until("the ban", async || {
        from(2, redan.http, "/", &[]).await.text() == "forbidden\n"
    })
    .await;
    becomes(403, 2, redan.http).await;
    reaches("requests_total", 7).await;
    reaches("active", 0).await;
    assert!(origin.seen().iter().all(|seen| seen.target == "/"));
}
