//! The long-running process behind `run`, `serve`, `auto` and `demo`.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use tempfile::TempDir;
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_stream::StreamExt;

use crate::admin::Admin;
use crate::auth::{self, Gate, Incoming};
use crate::config::store::Location;
use crate::config::{Config, DEFAULT_ADMIN, DEFAULT_XDS, Inputs, Role, RuleCompiler};
use crate::fleet::Fleet;
use crate::reload::{FileState, Ports, Publisher, Reloader};
use crate::sites::Packer;
use crate::state::tickets;
use crate::store::Store;
use crate::supervisor::{self, Binary, Launch, Supervised, Supervisor};
use crate::translate::bootstrap;
use crate::xds::{self, Hub};
use crate::{acme, events, limits, net, oidc};

pub struct Daemon {
    config: Config,
    /// The file to follow, and what was read through it.
    file: Option<(PathBuf, Inputs, RuleCompiler)>,
}

/// The servers and the background work. None of them ends unless it fails.
type Tasks = JoinSet<anyhow::Result<()>>;

impl Daemon {
    pub fn from_file(role: Role, path: &Path) -> anyhow::Result<Self> {
        let (mut inputs, mut compiler) = Default::default();
        Ok(Self {
            config: Config::load_for(role, path, &mut inputs, &mut compiler)?,
            file: Some((path.to_owned(), inputs, compiler)),
        })
    }

    pub fn without_file(mut config: Config) -> Self {
        config.store = Location::Memory;
        Self { config, file: None }
    }

    /// Serves xDS to Envoys that others start.
    pub async fn serve(self) -> anyhow::Result<()> {
        let mut stop = StopSignals::new()?;
        let address = self.config.process.xds.unwrap_or(DEFAULT_XDS);
        let listener = net::bind(address, "`listen` in [xds]").await?;
        let (_, mut tasks) = self.start(Some(listener), None).await?;
        tracing::info!("serving xDS on {address}");
        tokio::select! {
            () = stop.next() => Ok(()),
            error = failure(&mut tasks) => Err(error),
        }
    }

    /// Serves xDS to an Envoy of our own. `on_ready` is called once that takes requests.
    pub async fn run(self, binary: Binary, on_ready: impl FnOnce()) -> anyhow::Result<()> {
        let mut stop = StopSignals::new()?;
        let (process, server) = (self.config.process, &self.config.server);
        let has_file = self.file.is_some();
        let setting = |scheme: &str| match has_file {
            true => format!("`listen_{scheme}` in [server]"),
            false => "--listen".to_owned(),
        };
        Ports::default().expect_free(server, setting).await?;
        let urls: Vec<_> = [("http", server.http), ("https", server.https)]
            .into_iter()
            .filter_map(|(scheme, address)| Some(format!("{scheme}://{}", address?)))
            .collect();

        // xDS hands out the private key, and Envoy's admin interface can stop it.
        let private = private_folder()?;
        let [xds_path, admin_path] = ["xds", "admin"].map(|name| private.path().join(name));
        let own = auth::accept_private(bind_unix(&xds_path)?);
        let listener = match process.xds {
            Some(address) => Some(net::bind(address, "`listen` in [xds]").await?),
            None => None,
        };
        let launch = Launch {
            bootstrap: bootstrap::supervised(
                supervisor::NODE,
                binary.version,
                &xds_path,
                &admin_path,
            ),
            binary,
            workers: process.workers,
        };
        let shared = Arc::new(Supervised::new(admin_path));
        let (hub, mut tasks) = self.start(listener, Some((shared.clone(), own))).await?;

        let mut envoy = Supervisor::start(launch, shared)?;
        let supervise = async {
            envoy.until_ready(&hub).await?;
            tracing::info!("ready on {}", urls.join(" and "));
            on_ready();
            envoy.keep_alive().await
        };
        let outcome = tokio::select! {
            () = stop.next() => Ok(()),
            error = failure(&mut tasks) => Err(error),
            outcome = supervise => outcome,
        };
        if outcome.is_ok() {
            tracing::info!("draining; a second signal stops at once");
            tokio::select! {
                () = envoy.drain() => {}
                () = stop.next() => {}
            }
        }
        envoy.stop().await?;
        outcome
    }

    /// A supervised Envoy comes with its private socket, so it needs no certificate.
    async fn start(
        self,
        xds: Option<TcpListener>,
        supervised: Option<(Arc<Supervised>, Incoming)>,
    ) -> anyhow::Result<(Arc<Hub>, Tasks)> {
        let (envoy, own) = supervised.unzip();
        let gate = Gate::new(&self.config.access, self.config.process);
        let door = gate.admin.subscribe();
        let mut incoming = own.unwrap_or(Box::pin(tokio_stream::empty()));
        if let Some(listener) = xds {
            incoming = Box::pin(incoming.merge(auth::accept(listener, gate.xds.subscribe())));
        }
        let hangup = signal(SignalKind::hangup())?;
        for warning in &self.config.warnings {
            tracing::warn!("{warning}");
        }
        let store = Store::open(self.config.store.clone()).await?;
        let admin_listener = self.bind_admin().await?;
        let mut packer = Packer::default();
        let sites = packer.pack(&self.config.sites);
        let (process, mut ports) = (self.config.process, Ports::default());
        ports.add(&self.config.server);
        let publisher = Arc::new(Publisher::new(self.config, sites, store)?);
        let (hub, learned) = (publisher.hub.clone(), publisher.learned.clone());
        let (state, file) = watch::channel(FileState {
            path: (self.file.as_ref()).and_then(|(path, ..)| std::path::absolute(path).ok()),
            ..FileState::default()
        });

        let mut tasks = Tasks::new();
        let fleet = Fleet::start(&publisher, &mut tasks)?;
        if let Some((path, inputs, compiler)) = self.file {
            let reloader = Reloader {
                path,
                role: envoy.as_ref().map_or(Role::Serve, |_| Role::Run),
                compiler,
                packer,
                gate,
                publisher: publisher.clone(),
                state,
                process,
                listening: envoy.is_some().then_some(ports),
            };
            tasks.spawn(reloader.run(inputs, hangup));
        }
        tasks.spawn(reopen_logs(
            signal(SignalKind::user_defined1())?,
            envoy.clone(),
        ));
        tasks.spawn(tickets::rotate(learned.clone()));
        tasks.spawn(oidc::follow(publisher.config(), learned.clone()));
        tasks.spawn(acme::follow(publisher.clone()));
        tasks.spawn(acme::relay(publisher.clone()));
        tasks.spawn(publisher.follow());
        let limits = limits::Service(fleet.limits.clone());
        let events = events::Service {
            hub: hub.clone(),
            reputation: fleet.reputation.clone(),
            rollouts: fleet.rollouts.clone(),
        };
        let admin = Admin {
            hub: hub.clone(),
            door,
            file,
            learned: learned.subscribe(),
            envoy,
            fleet,
        };
        tasks.spawn(admin.serve(admin_listener));
        tasks.spawn(xds::serve(incoming, hub.clone(), limits, events));
        Ok((hub, tasks))
    }

    async fn bind_admin(&self) -> anyhow::Result<TcpListener> {
        let listener = match self.config.process.admin {
            Some(address) => net::bind(address, "the admin address").await?,
            None => net::bind_near(DEFAULT_ADMIN).await?,
        };
        let address = listener.local_addr()?;
        if self.config.process.admin.is_none() && address != DEFAULT_ADMIN {
            tracing::warn!("{DEFAULT_ADMIN} is taken; use `redan status --admin {address}`");
        }
        let scheme = self
            .config
            .access
            .admin
            .tls
            .as_ref()
            .map_or("http", |_| "https");
        tracing::info!("admin on {scheme}://{address}");
        Ok(listener)
    }
}

/// A temporary folder that only this user can enter.
pub fn private_folder() -> anyhow::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("redan-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .context("cannot create a temporary folder; set TMPDIR to a writable one")
}

fn bind_unix(path: &Path) -> anyhow::Result<UnixListener> {
    let shown = path.display();
    UnixListener::bind(path)
        .with_context(|| format!("cannot create the socket {shown}; try a shorter TMPDIR"))
}

/// For logrotate. Envoy is asked and not signalled, since the signal would end one that is starting.
async fn reopen_logs(mut signal: Signal, envoy: Option<Arc<Supervised>>) -> anyhow::Result<()> {
    while signal.recv().await.is_some() {
        if let Some(envoy) = &envoy
            && let Err(error) = envoy.admin.reopen_logs().await
        {
            tracing::warn!("Envoy did not reopen its log files: {error:#}");
        }
    }
    Ok(())
}

async fn failure(tasks: &mut Tasks) -> anyhow::Error {
    match tasks.join_next().await {
        Some(Ok(Err(error))) => error,
        Some(Err(panic)) => panic.into(),
        Some(Ok(Ok(()))) | None => anyhow!("a server stopped unexpectedly"),
    }
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn new() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
