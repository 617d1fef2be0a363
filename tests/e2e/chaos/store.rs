//! The store, and the rate limit service that counts in it.

use redan_harness::{Envoy, Signal, Valkey, get, until};

use super::load::{Got, Kind, Load};
use super::{App, USUAL, ban, gateway};
use crate::site;

const OPEN: Kind = Kind::At("/open");
const CLOSED: Kind = Kind::At("/closed");
/// Its budget is spent, and it fails closed.
const SPENT: Kind = Kind::Limited("/spent");

fn without_checks(kind: Kind) -> Got {
    match kind {
        CLOSED | SPENT => Got::Status(503),
        _ => Got::Due,
    }
}

async fn fails(load: &mut Load) {
    load.settles(without_checks, |_, got| got == Got::Due).await;
}

async fn recovers(load: &mut Load) {
    (load.settles(|_| Got::Due, |kind, got| got == without_checks(kind))).await;
}

#[tokio::test]
async fn the_store_and_the_rate_limit_service_are_killed_and_frozen() {
    let Some(mut valkey) = Valkey::start().await else {
        return;
    };
    let app = App::start().await;
    let route = |path, rate, on_failure| {
        format!(
            "[[route]]\npath = '{path}'\nupstream = 'app'\nrate_limit_scope = 'global'\n\
             rate_limit_rps = {rate}\nrate_limit_on_failure = '{on_failure}'\n"
        )
    };
    let config = [
        gateway(&app, "word"),
        "rate_limit_timeout_ms = 500\n".into(),
        route("/open", "10000", "open"),
        route("/closed", "10000", "closed"),
        route("/spent", "0.001\nrate_limit_window_secs = 1000", "closed"),
        valkey.table(),
    ];
    let redan = site(&config.concat()).serve().await;
    let _envoy = Envoy::start(&redan.bootstrap("edge")).await;
    redan.accepted(1).await;
    ban(&redan).await;
    until("the budget to go", async || {
        get(redan.http, "/spent").await.status == 429
    })
    .await;
    let mut load = Load::start(
        redan.http,
        &[USUAL, &[OPEN, CLOSED, SPENT, Kind::Banned]].concat(),
    );
    recovers(&mut load).await;

    for process in [&valkey.process, &redan.process] {
        process.signal(Signal::STOP);
        fails(&mut load).await;
        process.signal(Signal::CONT);
        recovers(&mut load).await;
    }

    valkey.kill().await;
    fails(&mut load).await;
    valkey.start_again().await;
    recovers(&mut load).await;

    let site = redan.kill().await;
    fails(&mut load).await;
    let _redan = site.serve().await;
    recovers(&mut load).await;
    assert_eq!(app.leaked(), 0);
}
