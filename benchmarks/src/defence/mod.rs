//! What bans, global limits, reputation, origin tags and roll-outs cost, and how well they hold.

mod costs;
mod promises;

use std::fmt::Write as _;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use tempfile::TempDir;

use crate::origin::Origin;
use crate::process::Running;
use crate::proxy::{Proxy, Stage, free_addresses};

const MANY: usize = 100_000;

#[derive(Args)]
pub struct Options {
    /// The parts to measure [default: all]
    parts: Vec<Part>,
    /// The valkey-server binary
    #[arg(long, value_name = "FILE", env = "REDAN_VALKEY")]
    valkey: PathBuf,
    /// Timed slices of each side
    #[arg(long, default_value_t = 201, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Bans,
    Limits,
    Waf,
    Delay,
    Accuracy,
}

pub fn run(options: &Options, stage: &Stage, origin: &Origin) -> Result<()> {
    let bench = Bench {
        options,
        stage,
        origin,
        folder: TempDir::new()?,
    };
    let parts = match &options.parts[..] {
        [] => Part::value_variants(),
        chosen => chosen,
    };
    for part in parts {
        let table = match part {
            Part::Bans => costs::bans(&bench),
            Part::Limits => costs::limits(&bench),
            Part::Waf => costs::waf(&bench),
            Part::Delay => promises::delay(&bench),
            Part::Accuracy => promises::accuracy(&bench),
        };
        println!("{}", table?);
    }
    Ok(())
}

struct Bench<'a> {
    options: &'a Options,
    stage: &'a Stage<'a>,
    origin: &'a Origin,
    folder: TempDir,
}

/// It logs every write, as the manual advises.
struct Valkey {
    process: Running,
    address: SocketAddr,
    _folder: TempDir,
}

impl Bench<'_> {
    fn redan(&self, config: &str) -> Result<Proxy> {
        Proxy::redan(self.stage, self.stage.cores.on_proxy_core(), config)
    }

    fn valkey(&self) -> Result<Valkey> {
        let ([address, ..], folder) = (free_addresses()?, TempDir::new()?);
        let mut command = Command::new(&self.options.valkey);
        command.args(["--bind", "127.0.0.1", "--port", &address.port().to_string()]);
        command.args(["--appendonly", "yes", "--save", ""]);
        let process = Running(command.current_dir(&folder).stdout(Stdio::null()).spawn()?);
        let is_up = (0..100).any(|_| {
            sleep(Duration::from_millis(50));
            TcpStream::connect(address).is_ok()
        });
        ensure!(is_up, "Valkey did not start");
        Ok(Valkey {
            process,
            address,
            _folder: folder,
        })
    }

    /// A file with these entries, by its absolute path.
    fn list(&self, entries: &[String]) -> Result<String> {
        let path = self.folder.path().join("list.txt");
        fs::write(
            &path,
            entries.iter().fold(String::new(), |mut text, entry| {
                _ = writeln!(text, "{entry}");
                text
            }),
        )?;
        Ok(path.to_str().context("TMPDIR is not UTF-8")?.to_owned())
    }
}

impl Valkey {
    fn table(&self) -> String {
        format!("[store]\nurl = 'redis://{}'\n", self.address)
    }
}

/// Scattered addresses, none of them on loopback.
fn strangers() -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(8);
    let all = std::iter::repeat_with(|| Ipv4Addr::from(rng.u32(..))).filter(|a| !a.is_loopback());
    all.take(MANY).map(|address| address.to_string()).collect()
}
