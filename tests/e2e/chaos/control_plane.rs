//! No request depends on the control plane.

use redan_harness::{Envoy, Process, Signal};

use super::load::{Kind, Load};
use super::{App, USUAL, ban, blocks, gateway};
use crate::site;

#[tokio::test]
async fn killed_frozen_and_restarted_with_a_broken_file() {
    let app = App::start().await;
    let redan = site(&gateway(&app, "first")).serve().await;
    let _envoy = Envoy::start(&redan.bootstrap("edge")).await;
    redan.accepted(1).await;
    ban(&redan).await;
    let mut load = Load::start(redan.http, &[USUAL, &[Kind::Banned]].concat());
    load.unharmed().await;

    redan.process.signal(Signal::STOP);
    redan.save(&gateway(&app, "second"));
    load.unharmed().await;
    redan.process.signal(Signal::CONT);
    blocks(&redan, "second").await;
    load.unharmed().await;

    let site = redan.kill().await;
    load.unharmed().await;

    site.save(&gateway(&app, "third").replace("deny_patterns", "deny_pattern"));
    let mut broken = Process::spawn(&mut site.command("serve"));
    assert!(!broken.ended().await.success());
    assert!(
        broken.stderr().contains("redan.toml:4"),
        "{}",
        broken.stderr()
    );
    load.unharmed().await;
    blocks(&site, "second").await;

    site.save(&gateway(&app, "third"));
    let redan = site.serve().await;
    blocks(&redan, "third").await;
    load.unharmed().await;
    assert_eq!(app.leaked(), 0);
}
