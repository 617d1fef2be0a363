//! Starting and ending Envoy.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use redan_harness::{
    Client, Origin, Process, Raw, Signal, Version, free_address, get, is_running, until,
};

use crate::{REDAN, run, single_route, site};

async fn failure(command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    assert_eq!(process.ended().await.code(), Some(1));
    process.stderr()
}

#[tokio::test]
async fn envoy_is_restarted_when_it_dies_and_dies_with_redan() {
    let origin = Origin::saying("ok").await;
    let mut redan = run(&single_route(&origin)).await;
    redan.process.signal_child(Signal::KILL);
    until("a restart", async || {
        redan.metric("redan_envoy_restarts_total").await == 1
    })
    .await;
    redan.process.ready(redan.site.admin, "/readyz").await;
    redan.process.ready(redan.site.http, "/").await;

    let envoy = redan.process.child_id().unwrap();
    redan.process.signal(Signal::KILL);
    until("Envoy to end", async || !is_running(envoy)).await;
}

#[tokio::test]
async fn sigterm_lets_open_requests_finish() {
    let origin = Origin::saying("ok").await;
    let mut redan = run(&single_route(&origin)).await;
    let envoy = redan.process.child_id().unwrap();
    let _idle = Raw::connect(redan.http).await;
    let mut upload = Raw::connect(redan.http).await;
    upload
        .write("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\na")
        .await;
    until("the request", async || origin.count() == 1).await;

    redan.process.signal(Signal::TERM);
    until("the port to close", async || {
        TcpStream::connect(redan.http).is_err()
    })
    .await;
    assert_eq!(get(redan.admin, "/readyz").await.status, 503);
    assert_eq!(get(redan.admin, "/healthz").await.status, 200);
    upload.write("b").await;
    assert_eq!(upload.reply().await.text(), "ok");
    assert!(redan.process.ended().await.success());
    assert!(!is_running(envoy));
    assert!(!redan.process.stderr().contains("still open"));
}

#[tokio::test]
async fn a_port_in_use_or_an_unfit_envoy_is_named() {
    let site = site(&single_route(&Origin::saying("ok").await));
    let missing = failure(site.command("run").env("REDAN_ENVOY", site.path("none"))).await;
    assert!(
        missing.contains("not found") && missing.contains("Install Envoy 1.37"),
        "{missing}"
    );

    site.write(
        "old",
        "#!/bin/sh\necho 'envoy  version: abc/1.36.4/Clean/RELEASE/BoringSSL'\n",
    );
    fs::set_permissions(site.path("old"), fs::Permissions::from_mode(0o755)).unwrap();
    let old = failure(site.command("run").arg("--envoy").arg(site.path("old"))).await;
    assert!(
        old.contains("Envoy 1.36") && old.contains("too old"),
        "{old}"
    );

    let _taken = TcpListener::bind(site.http).unwrap();
    let taken = failure(&mut site.command("run")).await;
    assert!(
        taken.contains("already in use") && taken.contains("listen_http"),
        "{taken}"
    );
}

#[tokio::test]
async fn check_needs_no_envoy_and_fails_on_a_fault() {
    let config = single_route(&Origin::saying("ok").await);
    let site = site(&config);
    let valid = site
        .command("check")
        .env("REDAN_ENVOY", site.path("none"))
        .output();
    assert!(valid.unwrap().status.success());
    site.save(&format!("{config}[waf_profile.api]\nblock_status = 7\n"));
    let error = failure(&mut site.command("check")).await;
    assert!(error.contains("redan.toml:7:16: "), "{error}");
}

#[tokio::test]
async fn auto_protects_an_application_without_a_file() {
    let (origin, listen, admin) = (Origin::saying("ok").await, free_address(), free_address());
    let arguments = format!(
        "auto --upstream :{} --listen {listen} --admin {admin}",
        origin.address.port()
    );
    let mut auto = Process::spawn(Command::new(REDAN).args(arguments.split(' ')));
    auto.logged("ready on").await;
    assert_eq!(get(listen, "/?q=shoes").await.text(), "ok");
    assert_eq!(
        get(listen, "/?q=%3Cscript%3Ealert(1)%3C/script%3E")
            .await
            .status,
        400
    );
}

#[tokio::test]
async fn the_demos_curl_lines_show_a_pass_a_block_and_a_hit() {
    let mut demo = Process::spawn(Command::new(REDAN).arg("demo"));
    demo.logged("Ctrl-C").await;
    let instructions = demo.stderr();
    let lines: Vec<_> = instructions
        .lines()
        .filter(|line| line.starts_with("  curl"))
        .collect();
    assert_eq!(lines.len(), 3);
    for (line, expected) in lines.into_iter().zip(["HTTP/2 200", "HTTP/2 400", "; hit"]) {
        let output = Command::new("sh")
            .args(["-c", line])
            .env("no_proxy", "*")
            .output()
            .unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(expected),
            "{line}: {output:?}"
        );
    }
}

#[tokio::test]
async fn the_example_file_serves_its_three_routes() {
    let (backend, frontend) = (Origin::saying("back").await, Origin::saying("front").await);
    let example = include_str!("../../envoy/redan.toml")
        .replace("0.0.0.0:80", "$HTTP")
        .replace("0.0.0.0:443", "$HTTPS")
        .replace("/etc/ssl/redan/", "")
        .replace("http://127.0.0.1:8000", &backend.url())
        .replace("http://127.0.0.1:3000", &frontend.url());
    let redan = run(&example).await;
    let client = Client::connect_tls(redan.https, Version::Http2, &redan.certificate).await;
    let mut client = client.unwrap();
    assert_eq!(client.get("/api/users").await.text(), "back");
    for path in ["/", "/_next/static/app.js", "/_next/static/app.js"] {
        assert_eq!(client.get(path).await.text(), "front");
    }
    assert_eq!(frontend.count(), 2);
}
