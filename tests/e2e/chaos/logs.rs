//! Nobody reads the log.

use std::io::{Write, pipe};

use redan_harness::{Signal, eventually, get, patiently};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{Pid, kill_process};
use tokio::net::TcpStream;

use super::{App, gateway};
use crate::site;

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn with_a_full_pipe_for_its_output_it_restarts_envoy_and_still_stops() {
    let app = App::start().await;
    let site = site(&gateway(&app, "word"));
    let (_unread, mut output) = pipe().unwrap();
    fcntl_setfl(&output, OFlags::NONBLOCK).unwrap();
    while output.write(b"x").is_ok() {}
    fcntl_setfl(&output, OFlags::empty()).unwrap();
    let mut command = tokio::process::Command::from(site.command("run"));
    command.stdout(output.try_clone().unwrap()).stderr(output);
    let mut redan = command.kill_on_drop(true).spawn().unwrap();
    let id = redan.id().unwrap();
    let send = |id: u32, signal| kill_process(Pid::from_raw(id as i32).unwrap(), signal).unwrap();

    let mut killed = None;
    for _ in 0..2 {
        let envoy = eventually("an Envoy that listens", async || {
            TcpStream::connect(site.http).await.ok()?;
            let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children"));
            children
                .ok()?
                .trim()
                .parse()
                .ok()
                .filter(|child| Some(*child) != killed)
        })
        .await;
        assert_eq!(get(site.http, "/?q=word.").await.status, 400);
        if killed.is_none() {
            redan_harness::until("readiness", async || {
                get(site.admin, "/readyz").await.status == 200
            })
            .await;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            send(envoy, Signal::KILL);
            killed = Some(envoy);
        }
    }
    send(id, Signal::TERM);
    assert!(patiently("its end", redan.wait()).await.unwrap().success());
}
