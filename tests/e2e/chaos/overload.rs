//! More clients than the open files or the memory allow.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use redan_harness::{Client, Process, Raw, Redan, Site, Version, get, memory, request, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::readers::{content, origin, site_with, stalled};

/// Runs Redan after a shell command that limits it.
async fn run_after(limit: &str, site: Site) -> Redan {
    let run = site.command("run");
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{limit} && exec \"$@\""), "sh"]);
    let mut process = Process::spawn(command.arg(run.get_program()).args(run.get_args()));
    process.logged("ready on").await;
    Redan::new(process, site)
}

#[tokio::test]
async fn at_the_limit_of_open_files_idle_connections_make_way() {
    let origin = origin(content(1)).await;
    let mut redan = run_after("ulimit -n 400", site_with(&origin, b"a")).await;
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(redan.http).await.unwrap());
    }
    redan.process.logged("sheds load").await;
    assert!(
        redan
            .metric(r#"redan_shed_total{what="new_connection"}"#)
            .await
            > 0
    );
    until("room", async || {
        let mut client = TcpStream::connect(redan.http).await.unwrap();
        _ = client
            .write_all(b"GET /small HTTP/1.1\r\nhost: a\r\n\r\n")
            .await;
        client.read_u8().await.is_ok()
    })
    .await;
}

/// A cgroup below our own, which is removed again.
struct Cgroup(PathBuf);

impl Cgroup {
    fn with_limit(bytes: u64) -> Option<Self> {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = |kind: &str| {
            groups
                .lines()
                .find_map(|line| Some(line.split_once(kind)?.1))
        };
        let (parent, limit) = match own(":memory:") {
            Some(path) => (
                format!("/sys/fs/cgroup/memory{path}"),
                "memory.limit_in_bytes",
            ),
            None => (format!("/sys/fs/cgroup{}", own("0::")?), "memory.max"),
        };
        let group = Self(format!("{parent}/redan-{}", std::process::id()).into());
        fs::create_dir(&group.0).ok()?;
        fs::write(group.0.join(limit), bytes.to_string()).ok()?;
        Some(group)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}

#[tokio::test]
#[ignore = "make chaos"]
async fn in_one_gibibyte_slow_clients_are_shed_and_others_are_served() {
    let group =
        Cgroup::with_limit(1 << 30).expect("the right to make a cgroup with a memory limit");
    let body = content(8_000_000);
    let origin = origin(body.clone()).await;
    let enter = format!("echo $$ > {}/cgroup.procs", group.0.display());
    let mut redan = run_after(&enter, site_with(&origin, &body)).await;
    let (address, envoy) = (redan.http, redan.process.child_id().unwrap());
    get(address, "/cached/a").await;

    let mut crowd = JoinSet::new();
    let (mut served, mut refused) = (0, 0);
    for round in 0..600 {
        for target in ["/cached/a", "/static/big.bin", "/proxied"] {
            crowd.spawn(async move {
                let _reader = stalled(address, target).await;
                std::future::pending::<()>().await;
            });
        }
        if round % 6 == 0 {
            crowd.spawn(upload_slowly(address));
        }
        if round % 60 == 0 {
            crowd.spawn(open_many_streams(address));
        }
        tokio::time::sleep(Duration::from_millis(40)).await;
        match get(address, "/small").await.status {
            200 => served += 1,
            _ => refused += 1,
        }
    }
    let peak = memory::peak_resident(envoy).unwrap() >> 20;
    let shed = redan.metrics().await;
    let shed = Vec::from_iter(shed.lines().filter(|line| line.starts_with("redan_shed")));
    println!("{served} served, {refused} refused, Envoy's peak {peak} MiB, {shed:?}");
    assert_eq!(redan.metric("redan_envoy_restarts_total").await, 0);
    assert!(served > 20 * refused);
    redan.process.logged("sheds load").await;
}

async fn upload_slowly(address: std::net::SocketAddr) {
    let mut client = Raw::connect(address).await;
    let head =
        "POST / HTTP/1.1\r\nhost: a\r\ncontent-type: text/plain\r\ncontent-length: 9900000\r\n\r\n";
    client.write(head.to_owned() + &"a".repeat(9_000_000)).await;
    for _ in 0..120 {
        tokio::time::sleep(Duration::from_millis(500)).await;
        client.write("a").await;
    }
}

async fn open_many_streams(address: std::net::SocketAddr) {
    let (mut client, mut responses) = (Client::connect(address, Version::Http2).await, Vec::new());
    for _ in 0..128 {
        responses.extend(client.open(request("GET", "/cached/a", &[], "")).await);
    }
    std::future::pending::<()>().await;
}
