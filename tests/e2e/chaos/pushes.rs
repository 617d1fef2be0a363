//! The same changes again and again.

use redan_harness::Envoy;
use serde_json::json;

use super::load::{Got, Kind, Load};
use super::trend::Trend;
use super::{App, USUAL, admin, blocks, gateway, is_full_run, rounds};
use crate::{run, site};

#[tokio::test]
async fn rule_pushes_each_take_effect_and_fail_no_request() {
    let app = App::start().await;
    let redan = run(&gateway(&app, "word0")).await;
    let (mut load, mut trend) = (Load::start(redan.http, USUAL), Trend::default());
    for push in 1..=rounds(5, 1000) {
        redan.save(&gateway(&app, &format!("word{push}")));
        blocks(&redan, &format!("word{push}")).await;
        trend.sample(redan.process.child_id().unwrap(), redan.process.id());
    }
    println!("{} requests", load.unharmed().await);
    assert_eq!(app.leaked(), 0);
    if is_full_run() {
        trend.assert_flat();
    }
}

#[tokio::test]
async fn cycles_of_faults_harm_no_more_requests_than_they_must() {
    let mut app = App::start().await;
    let mut redan = site(&gateway(&app, "word0")).serve().await;
    let envoy = Envoy::start(&redan.bootstrap("edge")).await;
    redan.accepted(1).await;
    let (mut load, mut trend) = (Load::start(redan.http, USUAL), Trend::default());
    let down = |kind| match kind {
        Kind::Page | Kind::Upload => Got::Status(503),
        _ => Got::Due,
    };
    for cycle in 1..=rounds(1, 20) {
        load.unharmed().await;
        app.crash().await;
        load.settles(down, |_, got| got == Got::Due).await;
        app.restart().await;
        load.settles(|_| Got::Due, |kind, got| got == down(kind))
            .await;

        let site = redan.kill().await;
        site.save(&gateway(&app, &format!("word{cycle}")));
        redan = site.serve().await;
        blocks(&redan, &format!("word{cycle}")).await;
        admin(&redan, "/purge", json!({"purges": ["all"]})).await;
        trend.sample(envoy.process.id(), redan.process.id());
    }
    load.unharmed().await;
    assert_eq!(app.leaked(), 0);
    if is_full_run() {
        trend.assert_flat();
    }
}
