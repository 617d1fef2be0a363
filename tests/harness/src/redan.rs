//! A folder with a `redan.toml`, and `redan` running on it.

use std::fs;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::process::LIBRARY;
use crate::{Certificate, Process, Signal, eventually, free_address, get, until};

/// A configuration on disk, with addresses set aside for it and `tls.crt` and `tls.key` beside it.
///
/// In a configuration's text, `$HTTP`, `$HTTPS`, `$ADMIN` and `$XDS` stand for those addresses.
/// `[admin]` is added, and so is a `[server]` with `$HTTP` and two workers if the text has none.
pub struct Site {
    pub http: SocketAddr,
    pub https: SocketAddr,
    pub admin: SocketAddr,
    pub xds: SocketAddr,
    pub certificate: Certificate,
    binary: PathBuf,
    folder: TempDir,
}

impl Site {
    /// `binary` is the `redan` executable.
    pub fn new(binary: impl AsRef<Path>, config: &str) -> Self {
        let site = Self {
            http: free_address(),
            https: free_address(),
            admin: free_address(),
            xds: free_address(),
            certificate: Certificate::new("localhost"),
            binary: binary.as_ref().to_owned(),
            folder: TempDir::new().unwrap(),
        };
        site.write("tls.crt", &site.certificate.pem);
        site.write("tls.key", &site.certificate.key_pem);
        site.save(config);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// The text as it goes into the file. Additions come last, so line numbers hold.
    pub fn expand(&self, config: &str) -> String {
        let mut text = config.to_owned();
        if !text.contains("[server]") {
            text += "\n[server]\nlisten_http = \"$HTTP\"\nworkers = 2\n";
        }
        // Some tests bring Wasm modules of their own, and some files have no [server].
        if is_native() && !text.contains("filter_runtime") && !text.contains("modules = ") {
            text = with_native_runtime(&text);
        }
        if !text.contains("[admin]") {
            text += "\n[admin]\nlisten = \"$ADMIN\"\n";
        }
        text.replace("$HTTPS", &self.https.to_string())
            .replace("$HTTP", &self.http.to_string())
            .replace("$ADMIN", &self.admin.to_string())
            .replace("$XDS", &self.xds.to_string())
    }

    /// As [`Self::save`], but never with the native runtime: for a file whose lines or runtime matter.
    pub fn save_for_wasm(&self, config: &str) {
        self.write(
            "redan.toml",
            self.expand(&format!("{config}\n# No filter_runtime.")),
        );
    }

    /// Overwrites `redan.toml` in place.
    pub fn save(&self, config: &str) {
        self.write("redan.toml", self.expand(config));
    }

    /// `redan SUBCOMMAND --config FILE`.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args([subcommand, "--config"])
            .arg(self.path("redan.toml"));
        command
    }

    /// Starts `redan run`, and waits until it takes requests.
    pub async fn run(self) -> Redan {
        let mut redan = self.start("run").await;
        redan.process.logged("ready on").await;
        redan
    }

    /// Starts `redan serve`. The configuration should set `[xds] listen = "$XDS"`.
    pub async fn serve(self) -> Redan {
        self.start("serve").await
    }

    async fn start(self, subcommand: &str) -> Redan {
        let mut process = Process::spawn(&mut self.command(subcommand));
        process.ready(self.admin, "/readyz").await;
        Redan::new(process, self)
    }

    /// What `redan bootstrap` prints.
    pub fn bootstrap(&self, node: &str) -> String {
        library(&self.binary);
        let output = self
            .command("bootstrap")
            .args(["--node-id", node])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

/// `REDAN_TEST_RUNTIME=native` gives that runtime to every configuration that names none.
pub fn is_native() -> bool {
    std::env::var("REDAN_TEST_RUNTIME").is_ok_and(|runtime| runtime == "native")
}

/// The dynamic module of this `redan`. From now on, each [`crate::Envoy`] finds it.
pub fn library(binary: &Path) -> PathBuf {
    let export = || {
        // Other test programs write the same files.
        let lock = fs::File::open(binary).unwrap();
        lock.lock().unwrap();
        let mut command = Command::new(binary);
        command
            .args(["export", "modules"])
            .arg(binary.with_file_name("test-modules"));
        let written = String::from_utf8(command.output().unwrap().stdout).unwrap();
        written
            .lines()
            .find(|path| path.ends_with(".so"))
            .unwrap()
            .into()
    };
    LIBRARY.get_or_init(export).clone()
}

/// At the end of `[server]`, so that the lines of its own keys stay.
fn with_native_runtime(text: &str) -> String {
    let Some(server) = text.find("[server]\n") else {
        return text.to_owned();
    };
    let mut ends = text[server..]
        .match_indices('\n')
        .map(|(at, _)| server + at);
    let end = ends
        .find(|&at| text[at..].trim_start().starts_with('['))
        .unwrap_or(text.len());
    format!(
        "{}\nfilter_runtime = 'native'{}",
        &text[..end],
        &text[end..]
    )
}

/// A running `redan`. It derefs to its [`Site`].
pub struct Redan {
    pub process: Process,
    pub site: Site,
    /// In bytes of standard output.
    audit_start: usize,
}

impl Deref for Redan {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Redan {
    pub fn new(process: Process, site: Site) -> Self {
        Self {
            process,
            site,
            audit_start: 0,
        }
    }

    /// Ends it as a crash would.
    pub async fn kill(mut self) -> Site {
        self.process.signal(Signal::KILL);
        self.process.ended().await;
        self.site
    }

    /// What `redan status --json` prints.
    pub async fn status(&self) -> Value {
        get(self.admin, "/status").await.json()
    }

    pub async fn generation(&self) -> u64 {
        self.status().await["generation"].as_u64().unwrap()
    }

    /// Saves a changed configuration, and waits until every node has accepted it.
    pub async fn reload(&self, config: &str) {
        let before = self.generation().await;
        self.save(config);
        self.accepted(before + 1).await;
    }

    /// Waits until every node has accepted this generation or a later one.
    pub async fn accepted(&self, generation: u64) {
        until("the nodes to accept the configuration", async || {
            let status = self.status().await;
            let nodes = status["nodes"].as_array().unwrap();
            let has_it = |node: &Value| node["generation"].as_u64() >= Some(generation);
            !nodes.is_empty() && nodes.iter().all(has_it)
        })
        .await;
    }

    pub async fn metrics(&self) -> String {
        get(self.admin, "/metrics").await.text()
    }

    /// The value of a series such as `redan_waf_requests_total{profile="api"}`, or 0 without one.
    pub async fn metric(&self, series: &str) -> u64 {
        let (metrics, prefix) = (self.metrics().await, format!("{series} "));
        let value = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
        value.map_or(0, |value| value.parse().unwrap())
    }

    pub fn forget_audit(&mut self) {
        self.audit_start = self.process.stdout().rfind('\n').map_or(0, |end| end + 1);
    }

    /// The audit records so far. Panics if standard output holds anything else.
    pub fn audit(&self) -> Vec<Value> {
        let output = self.process.stdout();
        let lines = output[self.audit_start..]
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        lines.map(parse).collect()
    }

    /// Waits for the first audit record whose JSON holds the text, such as a request id.
    pub async fn audit_with(&self, text: &str) -> Value {
        eventually("an audit record", async || {
            let mut records = self.audit().into_iter();
            records.find(|record| record.to_string().contains(text))
        })
        .await
    }
}
