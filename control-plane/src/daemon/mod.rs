//! The long-running process behind `run`, `serve`, `auto` and `demo`.

mod gateway;
mod grpc;

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::anyhow;
use redan_config::store::Location;
use redan_config::{Config, DEFAULT_ADMIN, DEFAULT_XDS, Inputs, Role, RuleCompiler};
use redan_fleet::Gateways;
use redan_fleet::store::Store;
use redan_translate::overload::Capacity;
use redan_translate::{Packer, Revision};
use redan_xds::transport::{self, Incoming, Primary};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_stream::StreamExt;

use crate::admin::Admin;
use crate::handover::Predecessor;
use crate::listen;
use crate::reload::{FileState, PortPolicies, Ports, Publisher, Reloader};
use crate::supervisor::Supervised;

pub use gateway::Start;

pub struct Daemon {
    config: Config,
    /// The file to follow, and what was read through it.
    file: Option<(PathBuf, Inputs, RuleCompiler)>,
}

/// The servers and the background work. None of them ends unless it fails.
type Tasks = JoinSet<anyhow::Result<()>>;

/// A supervised Envoy comes with its private socket, so it needs no certificate.
struct OwnEnvoy {
    shared: Arc<Supervised>,
    incoming: Incoming,
    capacity: Capacity,
}

struct Running {
    gateways: Gateways,
    tasks: Tasks,
    primary: Primary,
    /// Copies of the admin and xDS ports' sockets, for a successor.
    listeners: Vec<OwnedFd>,
}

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
        let mut running = self.start(Some(address), None, None).await?;
        tracing::info!("serving xDS on {address}");
        tokio::select! {
            () = stop.next() => Ok(()),
            error = failure(&mut running.tasks) => Err(error),
        }
    }

    async fn start(
        self,
        xds: Option<SocketAddr>,
        own: Option<OwnEnvoy>,
        predecessor: Option<&Predecessor>,
    ) -> anyhow::Result<Running> {
        let primary = Primary::new(predecessor.is_none());
        let (envoy, capacity) = own
            .as_ref()
            .map(|own| (own.shared.clone(), own.capacity))
            .unzip();
        let policies = PortPolicies::new(&self.config.access, self.config.process);
        let policy = policies.admin.subscribe();
        let mut incoming =
            own.map_or::<Incoming, _>(Box::pin(tokio_stream::empty()), |own| own.incoming);
        let mut listeners = Vec::new();
        if let Some(address) = xds {
            let listener = bind(address, "`listen` in [xds]", predecessor).await?;
            listeners.push(listener.as_fd().try_clone_to_owned()?);
            let remote = transport::accept(listener, policies.xds.subscribe(), primary.clone());
            incoming = Box::pin(incoming.merge(remote));
        }
        let hangup = signal(SignalKind::hangup())?;
        for warning in &self.config.warnings {
            tracing::warn!("{warning}");
        }
        let store = Store::open(self.config.store.clone()).await?;
        let admin_listener = self.bind_admin(predecessor).await?;
        listeners.push(admin_listener.as_fd().try_clone_to_owned()?);
        let mut packer = Packer::default();
        let sites = packer.pack(&self.config);
        let (process, mut ports) = (self.config.process, Ports::default());
        ports.add(&self.config.server);
        let mut tasks = Tasks::new();
        let config = Arc::new(self.config);
        let (publisher, gateways, fleet) = Publisher::start(
            Revision { config, sites },
            store.clone(),
            &primary,
            &mut tasks,
        )?;
        let (state, file) = watch::channel(FileState {
            path: (self.file.as_ref()).and_then(|(path, ..)| std::path::absolute(path).ok()),
            ..FileState::default()
        });

        if let Some((path, inputs, compiler)) = self.file {
            let reloader = Reloader {
                path,
                role: envoy.as_ref().map_or(Role::Serve, |_| Role::Run),
                compiler,
                packer,
                policies,
                publisher,
                store,
                state,
                process,
                listening: envoy.is_some().then_some(ports),
                capacity,
            };
            tasks.spawn(primary.clone().during(reloader.run(inputs, hangup)));
        }
        if let Some(envoy) = &envoy {
            envoy.events.get_or_init(|| fleet.events.clone());
        }
        fleet.bans.drop_in_kernel(envoy.is_some());
        tasks.spawn(reopen_logs(
            signal(SignalKind::user_defined1())?,
            envoy.clone(),
        ));
        tasks.spawn(grpc::serve(incoming, gateways.hub.clone(), &fleet));
        let admin = Admin {
            hub: gateways.hub.clone(),
            policy,
            file,
            envoy,
            fleet,
        };
        tasks.spawn(admin.serve(admin_listener, primary.clone()));
        Ok(Running {
            gateways,
            tasks,
            primary,
            listeners,
        })
    }

    async fn bind_admin(&self, predecessor: Option<&Predecessor>) -> anyhow::Result<TcpListener> {
        let listener = match self.config.process.admin {
            Some(address) => bind(address, "the admin address", predecessor).await?,
            None => match predecessor.and_then(|old| old.listener(DEFAULT_ADMIN)) {
                Some(inherited) => inherited?,
                None => listen::bind_near(DEFAULT_ADMIN).await?,
            },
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

async fn bind(
    address: SocketAddr,
    setting: &str,
    predecessor: Option<&Predecessor>,
) -> anyhow::Result<TcpListener> {
    match predecessor.and_then(|old| old.listener(address)) {
        Some(inherited) => Ok(inherited?),
        None => listen::bind(address, setting).await,
    }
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
