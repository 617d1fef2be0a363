//! Runs the filter in an Envoy of our own.
//!
//! One request is under way at a time, on a connection of its own. Envoy writes audit records to a
//! file before it goes on, and announces the end of each connection on a pipe. So once the end is
//! announced, all that is new in the file belongs to that request, and nothing more will come.

mod bootstrap;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use http::Method;
use redan_config::text::printable;
use redan_offline::http1::{Response, admission};
use redan_offline::rule_tests::check::{Match, Observed};
use redan_offline::rule_tests::{Waf, origin};
use serde::Deserialize;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use crate::fetch::fetch;
use crate::machine::private_folder;
use crate::supervisor::{self, Binary};

/// Only a stuck Envoy takes this long.
const PATIENCE: Duration = Duration::from_secs(120);
/// For a request that ends early, which Envoy refuses at once or waits for without end.
const INCOMPLETE_PATIENCE: Duration = Duration::from_secs(2);

pub struct ThroughEnvoy {
    address: SocketAddr,
    origin: origin::Server,
    log: File,
    events: mpsc::Receiver<String>,
    _process: Child,
}

impl ThroughEnvoy {
    /// Must be called on the main thread: Envoy dies with the thread that started it.
    pub async fn start(binary: &Binary, bundle: &[u8]) -> anyhow::Result<Self> {
        let origin = origin::Server::start()?;
        // Envoy needs these only to start. Open files outlive them, so an interrupted run leaves
        // nothing behind.
        let folder = private_folder()?;
        let [config, admin, log] = ["envoy.json", "admin", "log"].map(|n| folder.path().join(n));
        let bootstrap = bootstrap::build(bundle, origin.address, &admin);
        fs::write(&config, bootstrap.to_string())?;

        let (output, input) = io::pipe()?;
        let mut command = Command::new(binary.path());
        command
            .arg("--config-path")
            .arg(&config)
            .args([
                "--log-level",
                "warn",
                "--log-format",
                supervisor::LOG_FORMAT,
            ])
            .args(["--concurrency", "1", "--disable-hot-restart"])
            .args(["--file-flush-interval-msec", "1"])
            .stdin(Stdio::null())
            .stdout(input)
            .stderr(File::create(&log)?)
            .kill_on_drop(true);
        supervisor::subordinate(&mut command);
        let mut process = command.spawn().context("cannot start Envoy")?;
        let (sender, events) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send(line))
        });

        let mut log = File::open(log)?;
        let address = listening(&mut process, &admin).await;
        // What it says while starting is of interest only if it fails.
        let said = news(&mut log)?;
        let said: Vec<_> = said.lines().map(printable).collect();
        Ok(Self {
            address: address.map_err(|error| anyhow!("{error}\n{}", said.join("\n")))?,
            origin,
            log,
            events,
            _process: process,
        })
    }

    /// Waits for the end of the connection from this port, and returns Envoy's response-code
    /// details for its first request.
    fn details(&self, port: u16) -> anyhow::Result<Option<String>> {
        let (prefix, mut details) = (format!("{port} "), None);
        loop {
            let event = self.events.recv_timeout(PATIENCE);
            match (event.context("Envoy has stopped working")?).strip_prefix(&prefix) {
                Some(bootstrap::CLOSED) => return Ok(details),
                Some(text) => details = details.or(Some(text.to_owned())),
                None => {}
            }
        }
    }

    fn matches(&mut self) -> anyhow::Result<Vec<Match>> {
        #[derive(Deserialize)]
        struct Record {
            matches: Vec<Match>,
        }

        let mut matches = Vec::new();
        for line in news(&mut self.log)?.lines() {
            match supervisor::audit_record(line) {
                Some(json) => matches.extend(serde_json::from_str::<Record>(json)?.matches),
                None => eprintln!("envoy: {}", printable(line)),
            }
        }
        Ok(matches)
    }
}

impl Waf for ThroughEnvoy {
    fn send(&mut self, request: &[u8], planned: Option<Response>) -> anyhow::Result<Observed> {
        self.origin.plan(planned);
        let stream = TcpStream::connect(self.address).context("Envoy has stopped working")?;
        let port = stream.local_addr()?.port();
        let response = round_trip(&stream, request);
        drop(stream);

        let details = self.details(port)?;
        let is_ours = |details: &str| {
            matches!(details, "via_upstream" | "direct_response") || details.starts_with("redan_")
        };
        let envoy = match (details, &response) {
            (Some(details), Ok(_)) => Some(details).filter(|details| !is_ours(details)),
            (Some(details), Err(error)) => Some(format!("{details}; {}", error.kind())),
            (None, _) => Some("it saw no request".to_owned()),
        };
        Ok(Observed {
            response: response.ok(),
            envoy,
            matches: self.matches()?,
        })
    }
}

fn round_trip(mut stream: &TcpStream, request: &[u8]) -> io::Result<Response> {
    let is_whole = match admission::admit(request) {
        Ok(admitted) => admitted.body.is_some(),
        Err(refusal) => refusal.status.is_some(),
    };
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_read_timeout(Some(match is_whole {
        true => PATIENCE,
        false => INCOMPLETE_PATIENCE,
    }))?;
    // Envoy may answer and close before it has read everything.
    let _ = stream.write_all(request);
    let method = request.split(|byte| *byte == b' ').next();
    let response = Response::read(&mut BufReader::new(stream), method.unwrap_or_default());
    let _ = stream.shutdown(Shutdown::Both);
    response
}

/// Waits until Envoy takes requests, and returns where.
async fn listening(process: &mut Child, admin: &Path) -> anyhow::Result<SocketAddr> {
    let get = |path| fetch(UnixStream::connect(admin), Method::GET, path);
    let started = Instant::now();
    while get("/ready").await.is_err() {
        if let Some(status) = process.try_wait()? {
            bail!("Envoy ended while starting ({status})");
        }
        if started.elapsed() > PATIENCE {
            bail!("Envoy did not start within {PATIENCE:?}");
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    let listeners = get("/listeners").await?;
    let (_name, address) = (listeners.split_once("::")).context("Envoy has no listener")?;
    Ok(address.trim().parse()?)
}

/// What was written since the last call.
fn news(log: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
