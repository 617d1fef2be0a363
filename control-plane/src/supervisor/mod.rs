//! Runs one Envoy: starts it, restarts it, and drains it at the end.

mod admin;
mod binary;
mod hot_restart;
mod log;
pub mod pressure;

use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, bail};
use parking_lot::Mutex;
use redan_fleet::events::RecentEvents;
use redan_translate::bootstrap;
use redan_xds::Hub;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::log_writer::LogWriter;

pub use admin::EnvoyAdmin;
pub use binary::Binary;
pub use hot_restart::{HotRestartChain, QUIC_GRACE_SECS};
pub use log::{FORMAT as LOG_FORMAT, audit_record};

/// The supervised Envoy's node id.
pub const NODE: &str = "local";

const POLL: Duration = Duration::from_millis(25);
/// With the two waits below, shutdown ends within the 30 s that Kubernetes allows.
const DRAIN: Duration = Duration::from_secs(27);
/// After a takeover nobody waits for us, so downloads and WebSockets get longer.
const DRAIN_AFTER_TAKEOVER: Duration = Duration::from_mins(10);
const EXIT: Duration = Duration::from_secs(2);
const LOG_FLUSH: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// What the admin port may know about the supervised Envoy.
pub struct Supervised {
    pub admin: EnvoyAdmin,
    pub restarts: AtomicU64,
    /// For audit records and access log lines.
    pub records: LogWriter,
    /// Also gets the audit records.
    pub events: OnceLock<Arc<RecentEvents>>,
    draining: AtomicBool,
    has_successor: AtomicBool,
    /// Absent where Envoy cannot restart hot.
    chain: Mutex<Option<HotRestartChain>>,
}

impl Supervised {
    pub fn new(admin_socket: PathBuf, chain: Option<HotRestartChain>) -> Self {
        Self {
            admin: EnvoyAdmin::new(admin_socket),
            restarts: AtomicU64::new(0),
            records: LogWriter::new(io::stdout()),
            events: OnceLock::new(),
            draining: AtomicBool::new(false),
            has_successor: AtomicBool::new(false),
            chain: Mutex::new(chain),
        }
    }

    fn chain(&self) -> Option<HotRestartChain> {
        self.chain.lock().clone()
    }

    /// Returns what a successor needs to take over.
    pub async fn expect_successor(&self) -> Option<HotRestartChain> {
        self.admin.keep_connections().await;
        self.has_successor.store(true, Relaxed);
        self.chain()
    }

    pub async fn is_ready(&self) -> bool {
        // An Envoy stops answering when its successor serves, a moment before we are told.
        let is_relieved =
            async || self.has_successor.load(Relaxed) && !self.admin.is_listening().await;
        !self.draining.load(Relaxed) && (self.admin.is_ready().await || is_relieved().await)
    }
}

pub struct Launch {
    pub binary: Binary,
    pub bootstrap: serde_json::Value,
    pub workers: Option<u16>,
    /// The folder with the dynamic module, if the filters run in that.
    pub library: Option<PathBuf>,
}

pub struct Supervisor {
    launch: Launch,
    shared: Arc<Supervised>,
    child: Child,
    log: thread::JoinHandle<()>,
    parent_socket: Option<UnixDatagram>,
}

impl Supervisor {
    /// Must be called, like `keep_alive`, on the main thread: Envoy dies with the thread that
    /// started it.
    pub fn start(launch: Launch, shared: Arc<Supervised>) -> anyhow::Result<Self> {
        let (child, log) = spawn(&launch, &shared)?;
        Ok(Self {
            launch,
            shared,
            child,
            log,
            parent_socket: None,
        })
    }

    /// Fails if Envoy cannot start with the first configuration, since trying again would not help.
    pub async fn until_ready(&mut self, hub: &Hub) -> anyhow::Result<()> {
        loop {
            let admin = &self.shared.admin;
            let ready = admin.is_ready().await && admin.has_started_workers().await;
            let local = hub.nodes().into_iter().find(|node| node.id == NODE);
            if self.launch.library.is_none() && local.as_ref().is_some_and(|node| node.lacks_v8) {
                return Err(self.launch.binary.lacks_v8());
            }
            if let Some(rejection) = hub.rejection().filter(|r| r.node == NODE) {
                bail!("Envoy cannot start: {}", rejection.message);
            }
            if let Some(status) = self.child.try_wait()? {
                self.flush_log().await;
                bail!("Envoy ended while starting ({status})");
            }
            if ready && local.is_some_and(|node| node.generation.is_some()) {
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    /// Call it once Envoy is ready. From then on, it and the one that it took over from end each by itself.
    pub fn stand_alone(&mut self, has_parent: bool) -> io::Result<()> {
        if let Some(chain) = self.shared.chain() {
            chain.remove_shared_memory();
            self.parent_socket = has_parent
                .then(|| chain.stand_in_for_parent())
                .transpose()?;
        }
        Ok(())
    }

    /// A successor that failed at the last moment has already made Envoy stop accepting.
    pub async fn recover_from_successor(&mut self) {
        self.shared.has_successor.store(false, Relaxed);
        if self.shared.admin.has_stopped_accepting().await {
            _ = self.child.start_kill();
        }
    }

    pub async fn keep_alive(&mut self) -> ! {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let started = Instant::now();
            let ending = self.child.wait().await.map(|status| status.to_string());
            let ending = ending.unwrap_or_else(|error| error.to_string());
            if started.elapsed() > MAX_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            tracing::error!("Envoy ended ({ending}); restarting it in {backoff:?}");
            sleep(backoff).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
            if let Some(chain) = &mut *self.shared.chain.lock() {
                chain.remove_shared_memory();
                *chain = HotRestartChain::new(&chain.folder);
            }
            match spawn(&self.launch, &self.shared) {
                Ok(process) => {
                    (self.child, self.log) = process;
                    self.shared.restarts.fetch_add(1, Relaxed);
                }
                Err(error) => tracing::error!("{error:#}"),
            }
        }
    }

    /// Stops accepting, and waits for the requests in flight.
    pub async fn drain(&self) {
        self.shared.draining.store(true, Relaxed);
        if self.shared.admin.stop_accepting().await.is_ok() {
            self.until_idle(DRAIN).await;
        }
    }

    /// Waits for the requests of an Envoy whose successor has its listeners.
    pub async fn retire(&self, has_http3: bool) {
        // It reads HTTP/3's socket for its successor too. And a connection that it has just accepted
        // has no request yet.
        let least = if has_http3 { QUIC_GRACE_SECS + 1 } else { 1 };
        sleep(Duration::from_secs(least)).await;
        self.until_idle(DRAIN_AFTER_TAKEOVER).await;
    }

    async fn until_idle(&self, patience: Duration) {
        let idle = async {
            let (admin, began) = (&self.shared.admin, Instant::now());
            while admin.is_busy().await.unwrap_or(false) {
                let is_cheap = admin.is_listening().await;
                sleep(if is_cheap {
                    POLL
                } else {
                    POLL.max(began.elapsed() / 4)
                })
                .await;
            }
        };
        if timeout(patience, idle).await.is_err() {
            tracing::warn!("requests are still open after {patience:?}; closing them");
        }
    }

    pub async fn kill(mut self) -> io::Result<()> {
        self.child.kill().await
    }

    pub async fn stop(mut self) -> io::Result<ExitStatus> {
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process(pid, Signal::TERM)?;
        }
        if timeout(EXIT, self.child.wait()).await.is_err() {
            self.child.kill().await?;
        }
        self.flush_log().await;
        self.shared.records.drain();
        (self.shared.chain().iter()).for_each(HotRestartChain::remove_shared_memory);
        self.child.wait().await
    }

    async fn flush_log(&self) {
        let deadline = Instant::now() + LOG_FLUSH;
        while !self.log.is_finished() && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
    }
}

fn spawn(
    launch: &Launch,
    shared: &Arc<Supervised>,
) -> anyhow::Result<(Child, thread::JoinHandle<()>)> {
    let ((log, stderr), (access_log, stdout)) = (io::pipe()?, io::pipe()?);
    let mut command = Command::new(launch.binary.path());
    command
        .args(["--config-yaml", &launch.bootstrap.to_string()])
        .args(["--log-level", "warn", "--log-format", log::FORMAT])
        .args(
            shared
                .chain()
                .map_or(vec!["--disable-hot-restart".to_owned()], |own| {
                    own.arguments()
                }),
        )
        .args(["--drain-strategy", "immediate"])
        .args(["--drain-time-s", "30", "--file-flush-interval-msec", "200"])
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(stderr)
        // Ctrl-C reaches the whole foreground group, and Envoy would quit without draining.
        .process_group(0)
        .kill_on_drop(true);
    if let Some(workers) = launch.workers {
        command.args(["--concurrency", &workers.to_string()]);
    }
    if let Some(folder) = &launch.library {
        command.env("ENVOY_DYNAMIC_MODULES_SEARCH_PATH", folder);
        command.envs(bootstrap::native_environment(&launch.bootstrap));
    }
    subordinate(&mut command);
    let path = launch.binary.path().display();
    let child = (command.spawn()).with_context(|| format!("cannot start {path}"))?;
    Ok((
        child,
        log::relay(
            log,
            access_log,
            shared.records.clone(),
            shared.events.get().cloned(),
        ),
    ))
}

/// The child dies with us, and does not get the capabilities that we may hold for XDP.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn subordinate(command: &mut Command) {
    use rustix::process::{getpid, getppid, set_parent_process_death_signal};
    use rustix::thread::{CapabilitySet, configure_capability_in_ambient_set};

    let parent = getpid();
    // SAFETY: between fork and exec, the closure makes only system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            for capability in [CapabilitySet::BPF, CapabilitySet::NET_ADMIN] {
                // An older kernel has no such thing to pass on.
                _ = configure_capability_in_ambient_set(capability, false);
            }
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // The parent may have died before the signal was armed.
            if getppid() == Some(parent) {
                Ok(())
            } else {
                Err(io::ErrorKind::Other.into())
            }
        });
    }
}

#[cfg(not(target_os = "linux"))]
pub fn subordinate(_: &mut Command) {}
