//! Child processes whose output is kept, and Envoy as one.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::{eventually, free_address, get, until};

const LOG_LINES: usize = 100;

/// Is stopped when dropped, and shows the end of its log if the test failed.
pub struct Process {
    child: Child,
    output: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = (command
            .stdin(Stdio::null())
            .stdout(file("out"))
            .stderr(file("err")))
        .spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Where its output is kept.
    pub fn output_folder(&self) -> &std::path::Path {
        self.output.path()
    }

    pub fn stdout(&self) -> String {
        self.read("out")
    }

    pub fn stderr(&self) -> String {
        self.read("err")
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The id of its one child process.
    pub fn child_id(&self) -> Option<u32> {
        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.id()));
        children.ok()?.trim().parse().ok()
    }

    pub fn signal_child(&self, signal: Signal) {
        let child = Pid::from_raw(self.child_id().unwrap() as i32).unwrap();
        kill_process(child, signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn ended(&mut self) -> ExitStatus {
        eventually("the process to end", async || {
            self.child.try_wait().unwrap()
        })
        .await
    }

    /// Waits until standard error holds the text.
    pub async fn logged(&mut self, text: &str) {
        until(text, async || {
            let ended = self.has_ended();
            let found = self.stderr().contains(text);
            assert!(
                found || !ended,
                "the process ended without logging {text:?}"
            );
            found
        })
        .await;
    }

    /// Waits until this address answers the path with 200.
    pub async fn ready(&mut self, address: SocketAddr, path: &str) {
        until(path, async || {
            assert!(!self.has_ended(), "the process ended while starting");
            TcpStream::connect(address).await.is_ok() && get(address, path).await.status == 200
        })
        .await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.stderr();
            let end = log
                .rmatch_indices('\n')
                .nth(LOG_LINES)
                .map_or(0, |(at, _)| at);
            eprintln!("--- log of process {} ---\n{}", self.id(), &log[end..]);
        }
        // A second signal skips redan's drain, and lets it remove its temporary folder.
        let deadline = Instant::now() + Duration::from_secs(5);
        while !self.has_ended() && Instant::now() < deadline {
            self.signal(Signal::TERM);
            thread::sleep(Duration::from_millis(20));
        }
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Whether a process exists and is not a zombie.
pub fn is_running(id: u32) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// The dynamic module, once a test has asked for it.
pub(crate) static LIBRARY: std::sync::OnceLock<std::path::PathBuf> = std::sync::OnceLock::new();

/// An Envoy that `redan` does not supervise.
pub struct Envoy {
    pub process: Process,
    pub admin: SocketAddr,
    _bootstrap: TempDir,
}

impl Envoy {
    /// Starts `REDAN_ENVOY`, or `envoy` on PATH, with one worker, and waits until it is ready. The
    /// bootstrap is YAML or JSON, and needs no admin section.
    pub async fn start(bootstrap: &str) -> Self {
        let mut envoy = Self::spawn(bootstrap);
        envoy.process.ready(envoy.admin, "/ready").await;
        envoy
    }

    /// The same without waiting.
    pub fn spawn(bootstrap: &str) -> Self {
        let (folder, admin) = (TempDir::new().unwrap(), free_address());
        let path = folder.path().join("bootstrap.yaml");
        fs::write(&path, bootstrap).unwrap();
        let socket = serde_json::json!({"address": admin.ip(), "port_value": admin.port()});
        let overlay = serde_json::json!({"admin": {"address": {"socket_address": socket}}});
        let process = Process::spawn(
            Command::new(env::var_os("REDAN_ENVOY").unwrap_or("envoy".into()))
                .args(["--disable-hot-restart", "--concurrency", "1"])
                .args(["--log-level", "warn", "--config-yaml", &overlay.to_string()])
                .envs(
                    LIBRARY
                        .get()
                        .and_then(|library| library.parent())
                        .map(|folder| ("ENVOY_DYNAMIC_MODULES_SEARCH_PATH", folder)),
                )
                .arg("--config-path")
                .arg(path),
        );
        Self {
            process,
            admin,
            _bootstrap: folder,
        }
    }

    /// One of Envoy's own statistics, by its full name.
    pub async fn stat(&self, name: &str) -> Option<u64> {
        let stats = get(self.admin, "/stats").await.text();
        let prefix = format!("{name}: ");
        stats
            .lines()
            .find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
    }
}
