//! A running set-up.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::check;
use crate::plan::{Program, Setup};
use crate::process::{self, Cores, Running};

const START_LIMIT: Duration = Duration::from_secs(60);

pub struct Proxy {
    pub address: SocketAddr,
    /// The processes that handle requests. For Redan that is Envoy, without the control plane.
    pub workers: Vec<u32>,
    _process: Running,
    _folder: TempDir,
}

impl Proxy {
    pub fn start(setup: &Setup, redan: &Path, origin: SocketAddr, cores: Cores) -> Result<Self> {
        let folder = TempDir::new()?;
        let [address, admin, xds] = free_addresses()?;
        let mut command = cores.on_proxy_core();
        match setup.program {
            Program::Redan(routes) => {
                let config = [include_str!("../setups/server.toml"), routes]
                    .concat()
                    .replace("@PROXY@", &address.to_string())
                    .replace("@ADMIN@", &admin.to_string())
                    .replace("@XDS@", &xds.to_string())
                    .replace("@ORIGIN@", &origin.to_string());
                // In a folder of its own, as Redan watches it for changes.
                let path = folder.path().join("config/redan.toml");
                fs::create_dir(folder.path().join("config"))?;
                fs::write(&path, config)?;
                command
                    .arg(std::path::absolute(redan)?)
                    .args(["run", "--config"])
                    .arg(path);
            }
        }

        command.current_dir(folder.path());
        let log_path = folder.path().join("log");
        let log = File::create(&log_path)?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut process = Running(
            command
                .spawn()
                .context("running taskset (from util-linux)")?,
        );
        let deadline = Instant::now() + START_LIMIT;
        while !check::is_serving(address) {
            if process.0.try_wait()?.is_some() || Instant::now() > deadline {
                bail!(
                    "it does not serve. Its log:\n{}",
                    fs::read_to_string(log_path)?
                );
            }
            sleep(Duration::from_millis(100));
        }

        let workers = process::children(process.0.id())?;
        ensure!(!workers.is_empty(), "it has no worker process to measure");
        Ok(Self {
            address,
            workers,
            _process: process,
            _folder: folder,
        })
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.workers.iter().map(|&pid| process::cpu_time(pid)).sum()
    }

    pub fn resident_kib(&self) -> Result<u64> {
        self.workers
            .iter()
            .map(|&pid| process::resident_kib(pid))
            .sum()
    }
}

fn free_addresses() -> Result<[SocketAddr; 3]> {
    // All are held at once, so that they differ.
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let [first, second, third] = [bind()?, bind()?, bind()?];
    Ok([
        first.local_addr()?,
        second.local_addr()?,
        third.local_addr()?,
    ])
}
