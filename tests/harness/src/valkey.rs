//! A real `valkey-server`, for replicas to share.

use std::env;
use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, Signal, free_address, until};

pub struct Valkey {
    pub process: Process,
    pub address: SocketAddr,
    options: Vec<String>,
    folder: TempDir,
}

impl Valkey {
    /// Starts `REDAN_VALKEY`, which logs each write to disk. `None` if there is no such variable.
    pub async fn start() -> Option<Self> {
        Self::with_options(free_address(), &[]).await
    }

    /// Later options override earlier ones.
    pub async fn with_options(address: SocketAddr, options: &[&str]) -> Option<Self> {
        redan_prerequisites::path_in("REDAN_VALKEY")?;
        let (port, folder) = (address.port().to_string(), TempDir::new().unwrap());
        let usual = [
            "--bind",
            "127.0.0.1",
            "--port",
            &port,
            "--appendonly",
            "yes",
            "--save",
            "",
        ];
        let options = Vec::from_iter(usual.iter().chain(options).map(|option| option.to_string()));
        let process = spawn(&options, &folder).await;
        Some(Self {
            process,
            address,
            options,
            folder,
        })
    }

    /// For `redan.toml`.
    pub fn table(&self) -> String {
        format!("[store]\nurl = 'redis://{}'\n", self.address)
    }

    pub async fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.ended().await;
    }

    pub async fn start_again(&mut self) {
        self.process = spawn(&self.options, &self.folder).await;
    }

    pub async fn start_empty(&mut self) {
        self.folder = TempDir::new().unwrap();
        self.start_again().await;
    }
}

async fn spawn(options: &[String], folder: &TempDir) -> Process {
    let mut command = Command::new(env::var_os("REDAN_VALKEY").unwrap());
    let mut process = Process::spawn(command.args(options).current_dir(folder));
    until("Valkey", async || {
        assert!(!process.has_ended(), "{}", process.stdout());
        process.stdout().contains("Ready to accept connections")
    })
    .await;
    process
}
