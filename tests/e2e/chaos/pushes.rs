//! The same changes again and again.

use redan_harness::Envoy;
use serde_json::json;

use super::load::{Got, Kind, Load};
use super::trend::Trend;
use super::{App, USUAL, admin, blocks, gateway};
use crate::{run, site};

#[tokio::test]
#[ignore = "make chaos"]
async fn a_thousand_rule_pushes_each_take_effect_and_fail_no_request() {
    let app = App::start().await;
    let redan = run(&gateway(&app, "word0")).await;
    let (mut load, mut trend) = (Load::start(redan.http, USUAL), Trend::default());
    for push in 1..=1000 {
        redan.save(&gateway(&app, &format!("word{push}")));
        blocks(&redan, &format!("word{push}")).await;
        trend.sample(redan.process.child_id().unwrap(), redan.process.id());
    }
    println!("{} requests", load.unharmed().await);
    assert_eq!(app.leaked(), 0);
    trend.assert_flat();
}

#[tokio::test]
#[ignore = "make chaos"]
async fn twenty_cycles_of_faults_leave_memory_flat() {
    let mut app = App::start().await;
    let mut redan = site(&gateway(&app, "word0")).serve().await;
    let envoy = Envoy::start(&redan.bootstrap("edge")).await;
    redan.accepted(1).await;
    let (mut load, mut trend) = (Load::start(redan.http, USUAL), Trend::default());
    let down = |kind| match kind {
        Kind::Page | Kind::Upload => Got::Status(503),
        _ => Got::Due,
    };
    for cycle in 1..=20 {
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
    trend.assert_flat();
}
