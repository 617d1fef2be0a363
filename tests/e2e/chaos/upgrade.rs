//! `redan run --replace`.
#![cfg(target_os = "linux")]

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redan_harness::{
    Process, Raw, Redan, Signal, Site, get, is_native, is_running, patiently, until,
};
use tokio::net::UnixDatagram;

use super::load::{Kind, Load};
use super::{App, USUAL, ban, blocks, gateway};
use crate::{run, site};

fn successor(site: &Site, envoy: Option<&str>) -> Process {
    let mut command = site.command("run");
    command.envs(envoy.map(|name| ("REDAN_ENVOY", site.path(name))));
    Process::spawn(command.arg("--replace"))
}

/// An Envoy that does this instead of starting as a child, or at all.
fn write_envoy(site: &Site, name: &str, case: &str) {
    let real = std::env::var("REDAN_ENVOY").unwrap_or("envoy".to_owned());
    site.write(
        name,
        format!("#!/bin/sh\nreal='{real}'\ncase \"$*\" in {case};; esac\nexec \"$real\" \"$@\"\n"),
    );
    std::fs::set_permissions(site.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

/// Opens one connection after another to both ports, until the result is awaited.
fn newcomers(redan: &Redan) -> impl Future<Output = ()> + use<> {
    let (done, http, admin) = (Arc::new(AtomicBool::new(false)), redan.http, redan.admin);
    let is_done = done.clone();
    let task = tokio::spawn(async move {
        while !is_done.load(Relaxed) {
            assert_eq!(get(http, "/?q=%3Cscript%3Ex()").await.status, 400);
            assert_eq!(get(admin, "/readyz").await.status, 200);
        }
    });
    async move {
        done.store(true, Relaxed);
        task.await.unwrap();
    }
}

#[tokio::test]
async fn a_successor_takes_over_without_a_failed_request_and_one_that_fails_changes_nothing() {
    let app = App::start().await;
    let mut redan = run(&gateway(&app, "word")).await;
    ban(&redan).await;
    let mut load = Load::start(redan.http, &[USUAL, &[Kind::Banned]].concat());
    let newcomers = newcomers(&redan);

    write_envoy(&redan, "never", "*--config-yaml*) exit 3");
    // In Wasm it is then compiling the module. Natively it could be serving already.
    let end = match is_native() {
        true => "exit 3",
        false => r#"exec timeout -s KILL 0.4 "$real" "$@""#,
    };
    write_envoy(&redan, "late", &format!(r#"*"--restart-epoch 1"*) {end}"#));
    for envoy in ["never", "late"] {
        assert!(!successor(&redan, Some(envoy)).ended().await.success());
        load.unharmed().await;
    }

    let mut upload = Raw::connect(redan.http).await;
    upload.write("POST /open HTTP/1.1\r\nhost: a\r\ncontent-type: text/plain\r\ncontent-length: 8\r\n\r\nwor").await;
    let mut second = successor(&redan, None);
    second.logged("ready on").await;
    redan.process.logged("replaced").await;
    load.unharmed().await;
    // It first looks for open requests after a second.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert!(!redan.process.has_ended());
    upload.write("d.abc").await;
    assert_eq!(upload.reply().await.status, 400);
    assert!(redan.process.ended().await.success());

    // Envoy aborts if its own parent has gone when a child comes.
    let mut third = successor(&redan, None);
    third.logged("ready on").await;
    assert!(second.ended().await.success());
    redan.save(&gateway(&app, "other"));
    blocks(&redan, "other").await;
    load.unharmed().await;
    newcomers.await;
    assert_eq!(app.leaked(), 0);
    assert_eq!(redan.metric("redan_envoy_restarts_total").await, 0);
    assert!(
        !second.stderr().contains("Envoy ended"),
        "{}",
        second.stderr()
    );
}

#[tokio::test]
async fn on_sigusr2_it_starts_its_own_successor_and_names_that_to_systemd() {
    let app = App::start().await;
    let site = site(&gateway(&app, "word"));
    let systemd = UnixDatagram::bind(site.path("notify")).unwrap();
    let mut first = Process::spawn(
        site.command("run")
            .env("NOTIFY_SOCKET", site.path("notify")),
    );
    first.logged("ready on").await;
    let mut load = Load::start(site.http, USUAL);

    first.signal(Signal::USR2);
    let mut message = [0; 64];
    let length = patiently("the new id", systemd.recv(&mut message))
        .await
        .unwrap();
    let message = str::from_utf8(&message[..length]).unwrap().trim();
    let id: u32 = message.strip_prefix("MAINPID=").unwrap().parse().unwrap();
    let second = Adopted(id);
    assert!(first.ended().await.success());
    load.unharmed().await;

    drop((load, second));
    until("its end", async || !is_running(id)).await;
}

/// A process that we did not start, and stop however the test ends.
struct Adopted(u32);

impl Drop for Adopted {
    fn drop(&mut self) {
        let pid = rustix::process::Pid::from_raw(self.0 as i32).unwrap();
        _ = rustix::process::kill_process(pid, Signal::TERM);
    }
}
