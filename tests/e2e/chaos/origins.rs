//! A pool of two servers and a backup falls ill.

use redan_harness::until;

use super::app::Health;
use super::load::{Got, Kind, Load};
use super::{App, USUAL, gateway_to};
use crate::run;

/// A POST that was under way is not sent again, and one that gets an error has its answer.
fn only_uploads_fail(kind: Kind, got: Got) -> bool {
    kind == Kind::Upload && got == Got::Status(503)
}

async fn serves_again(app: &App) {
    let before = app.served();
    until("a request", async || app.served() > before).await;
}

#[tokio::test]
async fn an_origin_crashes_fails_stalls_is_wholly_down_and_recovers() {
    let [mut a, mut b, mut backup] = [App::start().await, App::start().await, App::start().await];
    let pool = format!(
        "endpoints = ['{}', '{}', {{url = '{}', backup = true}}]
        health_check = {{path = '/healthz', interval_secs = 0.5, timeout_secs = 3}}",
        a.address, b.address, backup.address
    );
    let redan = run(&gateway_to(&pool, "word")).await;
    let mut load = Load::start(redan.http, USUAL);
    load.unharmed().await;

    a.crash().await;
    load.settles(|_| Got::Due, only_uploads_fail).await;
    b.becomes(Health::Failing);
    load.settles(|_| Got::Due, only_uploads_fail).await;
    load.unharmed().await;

    // The cache serves what it has, and the WAF goes on.
    let is_proxied = |kind| matches!(kind, Kind::Page | Kind::Upload);
    let down = |kind| {
        if is_proxied(kind) {
            Got::Status(503)
        } else {
            Got::Due
        }
    };
    backup.crash().await;
    load.settles(down, |_, got| got == Got::Due).await;
    b.crash().await;
    load.got(|kind, got| got == down(kind)).await;

    a.restart().await;
    b.becomes(Health::Well);
    b.restart().await;
    load.settles(|_| Got::Due, |kind, got| got == down(kind))
        .await;
    load.unharmed().await;

    // Requests that it has taken wait for the route's timeout. Then its probes take it out.
    a.becomes(Health::Stalling);
    let is_late = |kind, got| is_proxied(kind) && got == Got::Status(504);
    load.got(|kind, got| got == Got::Due || is_late(kind, got))
        .await;
    let healthy = r#"redan_upstream_healthy_endpoints{upstream="app"}"#;
    until("its ejection", async || redan.metric(healthy).await == 1).await;
    load.settles(|_| Got::Due, is_late).await;
    load.unharmed().await;
    a.becomes(Health::Well);
    b.crash().await;
    serves_again(&a).await;
    load.settles(|_| Got::Due, |kind, got| got == down(kind))
        .await;
    assert_eq!([a, b, backup].map(|app| app.leaked()), [0; 3]);
}
