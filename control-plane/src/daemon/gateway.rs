//! The daemon with an Envoy of its own, from its start to its stop or its replacement.

use std::fs;
use std::future::pending;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use redan_config::{Config, FilterRuntime};
use redan_translate::overload::Capacity;
use redan_translate::{Feed, Library, bootstrap, on_spare_ports};
use redan_xds::{Hub, transport};
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Daemon, OwnEnvoy, Running, StopSignals, Tasks, failure};
use crate::handover::{Handover, HandoverSocket, Predecessor};
use crate::machine::{self, private_folder};
use crate::reload::Ports;
use crate::supervisor::{self, Binary, HotRestartChain, Launch, Supervised, Supervisor, pressure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Fresh,
    /// Takes over from the instance that runs with the same file, if there is one.
    Replace,
}

enum End {
    Stopped,
    Replaced,
}

/// How to start an Envoy on this machine.
struct EnvoyTemplate {
    binary: Binary,
    hot_restart: Option<String>,
    capacity: Capacity,
    workers: Option<u16>,
    runtime: FilterRuntime,
}

/// An Envoy that is yet to start.
struct Prepared {
    /// xDS hands out the private key, and Envoy's admin interface can stop it.
    private: TempDir,
    launch: Launch,
    own: OwnEnvoy,
}

impl Daemon {
    /// Serves xDS to an Envoy of our own. `on_ready` is called once that takes requests.
    pub async fn run(
        self,
        binary: Binary,
        start: Start,
        on_ready: impl FnOnce(),
    ) -> anyhow::Result<()> {
        let (mut stop, upgrade) = (StopSignals::new()?, signal(SignalKind::user_defined2())?);
        let template = EnvoyTemplate::new(binary, &self.config);
        let file = self.file.as_ref().map(|(path, ..)| path.clone());
        let predecessor = match file.as_deref().filter(|_| start == Start::Replace) {
            Some(file) => Predecessor::find(file, template.hot_restart.as_deref()).await?,
            None => None,
        };
        self.expect_free_ports(predecessor.as_ref()).await?;
        let ready = format!("ready on {}", urls(&self.config));

        // The first of a line of Envoys gives the folder for their sockets, and the last removes it.
        let line_folder = private_folder()?;
        let chain = match &predecessor {
            Some(old) => old.chain.next(),
            None => HotRestartChain::new(line_folder.path()),
        };
        let Prepared {
            private: _private,
            launch,
            own,
        } = template.prepare(chain.clone())?;
        let (shared, xds) = (own.shared.clone(), self.config.process.xds);
        let mut running = self.start(xds, Some(own), predecessor.as_ref()).await?;
        let hub = running.gateways.hub.clone();
        if let Some(old) = &predecessor {
            tokio::select! {
                () = stop.next() => return Ok(()),
                outcome = template.rehearse(&hub, &old.chain) => outcome.context(GOES_ON)?,
            }
        }

        let mut envoy = Supervisor::start(launch, shared.clone())?;
        let (mut tasks, mut is_in_charge) = (std::mem::take(&mut running.tasks), false);
        tasks.spawn(pressure::watch(shared.clone()));
        let has_predecessor = predecessor.is_some();
        let supervise = async {
            envoy.until_ready(&hub).await?;
            envoy.stand_alone(has_predecessor)?;
            let socket = take_charge(predecessor, file.as_deref()).await;
            is_in_charge = true;
            running.primary.set(true);
            tracing::info!("{ready}");
            on_ready();
            match socket {
                Some(at) => {
                    until_replaced(&mut envoy, &shared, (&at, upgrade), &template, &running).await
                }
                None => envoy.keep_alive().await,
            }
            Ok(End::Replaced)
        };
        let outcome = tokio::select! {
            () = stop.next() => Ok(End::Stopped),
            error = failure(&mut tasks) => Err(error),
            outcome = supervise => outcome,
        };
        // An Envoy that stops in good order takes its parent with it.
        if has_predecessor && !is_in_charge {
            envoy.kill().await?;
            return outcome.map(drop);
        }
        let draining = async {
            match outcome {
                Ok(End::Stopped) => {
                    tracing::info!("draining; a second signal stops at once");
                    envoy.drain().await;
                }
                Ok(End::Replaced) => {
                    running.primary.set(false);
                    tracing::info!("replaced; finishing the open requests");
                    let has_http3 = running.gateways.config.borrow().server.http3;
                    envoy.retire(has_http3).await;
                }
                Err(_) => {}
            }
        };
        tokio::select! {
            () = draining => {}
            () = stop.next() => {}
        }
        envoy.stop().await?;
        match outcome {
            Ok(End::Replaced) if chain.folder == line_folder.path() => drop(line_folder.keep()),
            Ok(End::Stopped) | Err(_) if is_in_charge => drop(fs::remove_dir_all(chain.folder)),
            _ => {}
        }
        outcome.map(drop)
    }

    async fn expect_free_ports(&self, predecessor: Option<&Predecessor>) -> anyhow::Result<()> {
        let setting = |scheme: &str| match self.file {
            Some(_) => format!("`listen_{scheme}` in [server]"),
            None => "--listen".to_owned(),
        };
        let inherited = predecessor.map(|old| old.ports.clone()).unwrap_or_default();
        inherited.expect_free(&self.config.server, setting).await
    }
}

const GOES_ON: &str = "the running instance goes on, since this one cannot start";

impl EnvoyTemplate {
    fn new(binary: Binary, config: &Config) -> Self {
        let workers = config.process.workers;
        let mut capacity = Capacity::new(
            machine::memory_mib().map(|(mib, _)| mib),
            workers.map_or_else(machine::cores, u64::from),
            config.resident_mib(),
        );
        if let Some(files) = machine::open_files() {
            capacity.connections = machine::connections_within(files);
        }
        Self {
            hot_restart: binary.hot_restart_version(),
            binary,
            capacity,
            workers,
            runtime: config.process.filter_runtime,
        }
    }

    fn prepare(&self, chain: HotRestartChain) -> anyhow::Result<Prepared> {
        let private = private_folder()?;
        let [xds, admin] = ["xds", "admin"].map(|name| private.path().join(name));
        let (version, capacity) = (self.binary.version, self.capacity);
        let library = (self.runtime == FilterRuntime::Native).then(|| private.path().to_owned());
        if let Some(folder) = &library {
            self.binary.expect_dynamic_modules()?;
            let file = folder.join(Library::file_name());
            fs::write(&file, Library::bytes()?)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        let launch = Launch {
            library,
            bootstrap: bootstrap::supervised(supervisor::NODE, version, &capacity, [&xds, &admin]),
            binary: self.binary.clone(),
            workers: self.workers,
        };
        let own = OwnEnvoy {
            incoming: transport::accept_private(bind_unix(&xds)?),
            shared: Arc::new(Supervised::new(
                admin,
                self.hot_restart.as_ref().map(|_| chain),
            )),
            capacity,
        };
        Ok(Prepared {
            private,
            launch,
            own,
        })
    }

    /// Starts an Envoy on spare ports, and stops it again. One that restarts hot makes its parent stop
    /// accepting even if it has rejected its listeners.
    async fn rehearse(&self, hub: &Hub, running: &HotRestartChain) -> anyhow::Result<()> {
        let served = hub.served();
        let real = served
            .feeds
            .get(&Feed::Gateway)
            .context("the file has no listeners")?;
        let hub = Arc::new(Hub::new(redan_translate::Offer {
            feeds: [(Feed::Gateway, on_spare_ports(&real.snapshot)?)].into(),
            ..Default::default()
        }));
        let folder = private_folder()?;
        let Prepared {
            private: _private,
            launch,
            own,
        } = self.prepare(running.rehearsal(folder.path()))?;
        let mut tasks = Tasks::new();
        tasks.spawn(super::grpc::serve_only_ads(own.incoming, hub.clone()));
        let mut envoy = Supervisor::start(launch, own.shared)?;
        envoy.until_ready(&hub).await?;
        Ok(envoy.kill().await?)
    }
}

/// Returns where successors will find us.
async fn take_charge(
    predecessor: Option<Predecessor>,
    file: Option<&Path>,
) -> Option<HandoverSocket> {
    if let Some(old) = predecessor {
        return Some(old.relieve().await);
    }
    let opened = HandoverSocket::open(file.filter(|_| cfg!(target_os = "linux"))?);
    (opened.inspect_err(|error| tracing::warn!("`--replace` will not find this instance: {error}")))
        .ok()
}

async fn until_replaced(
    envoy: &mut Supervisor,
    shared: &Supervised,
    (socket, upgrade): (&HandoverSocket, Signal),
    template: &EnvoyTemplate,
    running: &Running,
) {
    let mut starter = Tasks::new();
    starter.spawn(start_successors(upgrade));
    loop {
        let attempt = async {
            let successor = socket.next().await;
            let mut ports = Ports::default();
            ports.add(&running.gateways.config.borrow().server);
            let hot_restart = template
                .hot_restart
                .clone()
                .zip(shared.expect_successor().await);
            let handover = Handover::new(hot_restart, ports);
            successor
                .hand_over(&handover, socket, &running.listeners)
                .await
        };
        tokio::select! {
            outcome = attempt => if outcome.is_ok() { return },
            never = envoy.keep_alive() => never,
        }
        tracing::warn!("the instance that was to replace this one has failed, so this one goes on");
        envoy.recover_from_successor().await;
    }
}

/// Runs our own command line again, with the programs that are installed by then. A service manager
/// cannot, as it would take the newcomer for a second service.
async fn start_successors(mut upgrade: Signal) -> anyhow::Result<()> {
    while upgrade.recv().await.is_some() {
        let words = std::env::args_os().filter(|word| word != "--replace");
        // The shell leaves it an orphan at once, since systemd sees only its own children end.
        let mut command = tokio::process::Command::new("/bin/sh");
        command.args(["-c", r#""$@" &"#, "sh"]);
        if let Err(error) = command.args(words).arg("--replace").spawn() {
            tracing::error!("cannot start a successor: {error}");
        }
    }
    pending().await
}

fn urls(config: &Config) -> String {
    let schemes = [("http", config.server.http), ("https", config.server.https)];
    let url = |(scheme, address): (_, Option<_>)| Some(format!("{scheme}://{}", address?));
    Vec::from_iter(schemes.into_iter().filter_map(url)).join(" and ")
}

fn bind_unix(path: &Path) -> anyhow::Result<UnixListener> {
    let shown = path.display();
    UnixListener::bind(path)
        .with_context(|| format!("cannot create the socket {shown}; try a shorter TMPDIR"))
}
