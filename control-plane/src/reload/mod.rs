//! Applies changes to the configuration file while running.

mod port_policies;
mod ports;
mod publisher;
mod watch;
mod writers;

use std::path::PathBuf;
use std::sync::Arc;

use redan_config::{Config, Inputs, Process, Role, RuleCompiler};
use redan_fleet::store::Store;
use redan_translate::overload::Capacity;
use redan_translate::{Packer, Revision};
use tokio::signal::unix::Signal;
use tokio::task::block_in_place;

use watch::Watcher;

pub use port_policies::PortPolicies;
pub use ports::Ports;
pub use publisher::Publisher;

/// How the file on disk relates to what is being served.
#[derive(Clone, Default)]
pub struct FileState {
    pub path: Option<PathBuf>,
    /// Why the file is not being served.
    pub error: Option<String>,
    pub failures: u64,
    /// Keys whose new value waits for a restart.
    pub restart_needed: Vec<&'static str>,
}

pub struct Reloader {
    pub path: PathBuf,
    pub role: Role,
    pub compiler: RuleCompiler,
    pub packer: Packer,
    pub policies: PortPolicies,
    pub publisher: Arc<Publisher>,
    pub store: Arc<Store>,
    pub state: tokio::sync::watch::Sender<FileState>,
    /// The settings that the process started with.
    pub process: Process,
    /// Where the supervised Envoy listens, if there is one.
    pub listening: Option<Ports>,
    /// What that Envoy was started with.
    pub capacity: Option<Capacity>,
}

impl Reloader {
    pub async fn run(mut self, inputs: Inputs, mut hangup: Signal) -> anyhow::Result<()> {
        let mut watcher = Watcher::new(inputs);
        loop {
            tokio::select! {
                () = watcher.changed() => {}
                _ = hangup.recv() => {}
            }
            let (loaded, renewed) = loop {
                watcher.settled().await;
                let mut read = Inputs::default();
                let loaded = block_in_place(|| {
                    Config::load_for(self.role, &self.path, &mut read, &mut self.compiler)
                });
                let renewed = loaded.is_err().then(|| self.policies.reread(&mut read));
                watcher.follow(read);
                let quiet = loaded.as_ref().map(|c| self.packer.quiet_period(&c.sites));
                // A write during the load may have given us halves of two versions, and a glob may
                // have found a new file that is still being written.
                if watcher.stays_whole(quiet.unwrap_or_default()).await {
                    break (loaded, renewed.flatten());
                }
            };
            if let Some(access) = renewed {
                self.policies.apply(&access)?;
            }
            let outcome = match loaded {
                Ok(config) => self.apply(config).await,
                Err(diagnostic) => Err(diagnostic.into()),
            };
            self.record(outcome);
        }
    }

    async fn apply(&mut self, mut config: Config) -> anyhow::Result<()> {
        // First, so that a client that loses its right gets nothing of this version.
        self.policies.apply(&config.access)?;
        if let Some(ours) = &self.listening {
            let setting = |scheme: &str| format!("`listen_{scheme}` in [server]");
            ours.expect_free(&config.server, setting).await?;
        }
        let resident_mib = config.resident_mib();
        anyhow::ensure!(
            (self.capacity).is_none_or(|own| own.has_room_for(resident_mib)),
            "with {resident_mib} MiB for the cache, sites and routes, this Envoy would count as \
             overloaded; lower `max_memory_mb` in [cache], or apply the file with `redan run --replace`"
        );
        let mut fixed = self.process.differences(&config.process);
        fixed.extend(self.store.is_left_by(&config.store));
        config.process.keep_fixed(&self.process);
        let config = Arc::new(config);
        let published = block_in_place(|| {
            let sites = self.packer.pack(&config);
            self.publisher.publish(Revision {
                config: config.clone(),
                sites,
            })
        });
        match published? {
            Some(generation) => tracing::info!("reloaded as generation {generation}"),
            None => tracing::info!("reloaded; nothing changes for Envoy"),
        }
        if let Some(ours) = &mut self.listening {
            ours.add(&config.server);
        }
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        for key in &fixed {
            tracing::warn!("`{key}` cannot change while running; restart redan to apply it");
        }
        self.state.send_modify(|state| state.restart_needed = fixed);
        Ok(())
    }

    fn record(&self, outcome: anyhow::Result<()>) {
        let error = outcome.err().map(|error| format!("{error:#}"));
        if let Some(error) = &error {
            tracing::error!(
                "reload failed, so the last good configuration keeps serving:\n{error}"
            );
        }
        self.state.send_modify(|state| {
            state.failures += u64::from(error.is_some());
            state.error = error;
        });
    }
}
