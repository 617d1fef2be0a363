//! `[server.tcp]`, as the kernel reports it.
#![cfg(target_os = "linux")]

use std::net::SocketAddr;
use std::process::Command;

use redan_harness::{Client, Origin, Version, until};

use crate::{run, single_route};

/// One line from `ss` for each of the sockets with this local address.
fn sockets(state: &str, address: SocketAddr) -> Vec<String> {
    let mut ss = Command::new("ss");
    let listed = ss
        .args(["-Htno", "state", state, "src", &address.to_string()])
        .output();
    let text = String::from_utf8(listed.expect("ss must be on PATH").stdout).unwrap();
    text.lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn the_options_reach_the_sockets_and_reuse_port_waits_for_a_restart() {
    let origin = Origin::saying("ok").await;
    let config = |tcp: &str| {
        let server = "[server]\nlisten_http = '$HTTP'\nworkers = 2\n[server.tcp]";
        format!("{server}\nbacklog = 77\n{tcp}\n{}", single_route(&origin))
    };
    let mut redan = run(&config("")).await;
    let http = redan.http;
    let listening = sockets("listening", http);
    let backlogs = listening
        .iter()
        .map(|line| line.split_whitespace().nth(1).unwrap());
    assert_eq!(Vec::from_iter(backlogs), ["77", "77"]);
    let probed = async |expected: bool| {
        until("the keep-alive timer", async || {
            let mut client = Client::connect(http, Version::Http1).await;
            let served = client
                .try_send(redan_harness::request("GET", "/", &[], ""))
                .await;
            let open = sockets("established", http);
            let as_expected = |line: &String| line.contains("keepalive") == expected;
            served.is_ok() && !open.is_empty() && open.iter().all(as_expected)
        })
        .await;
    };
    probed(true).await;
    redan.reload(&config("keepalive_secs = 0")).await;
    probed(false).await;

    // Envoy would reject the listener, and with it the other change.
    let changed =
        config("reuse_port = false").replace("workers = 2", "workers = 2\nxff_mode = 'drop'");
    redan.reload(&changed).await;
    redan.process.logged("`server.tcp` cannot change").await;
}
