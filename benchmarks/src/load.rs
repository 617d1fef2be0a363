//! Sends a workload with wrk, and divides the proxy's CPU time by the requests answered.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use crate::check::Duty;
use crate::origin::{self, Origin};
use crate::proxy::Proxy;
use crate::workload::Workload;

/// Long enough for a proxy to finish with the requests that wrk left in flight.
const SETTLE: Duration = Duration::from_millis(100);

pub struct Load {
    folder: TempDir,
    connections: u16,
    /// Requests answered so far by workload and proxy, so that each run goes on where the last one stopped.
    positions: BTreeMap<(&'static str, u32), u64>,
}

/// What one run measured.
pub struct Sample {
    /// The proxy's CPU time per request.
    pub micros: f64,
    /// wrk's own CPU time per request.
    pub load_micros: f64,
    pub per_second: f64,
}

/// The last line that `replay.lua` prints.
#[derive(Deserialize)]
struct Summary {
    answered: u64,
    wrong: u64,
    socket_errors: u64,
    seconds: f64,
    cpu_seconds: f64,
}

impl Load {
    pub fn new(connections: u16) -> Result<Self> {
        // wrk has no option that exits with success, so only its presence is checked.
        (Command::new("wrk").arg("--version").output())
            .context("the benchmark needs wrk on PATH (Debian and Ubuntu: apt-get install wrk)")?;
        let folder = TempDir::new()?;
        fs::write(folder.path().join("replay.lua"), include_str!("replay.lua"))?;
        Ok(Self {
            folder,
            connections,
            positions: BTreeMap::new(),
        })
    }

    pub fn run(
        &mut self,
        (workload, duty): (&Workload, Duty),
        proxy: &Proxy,
        origin: &Origin,
        seconds: u32,
    ) -> Result<Sample> {
        let (requests, page) = (
            self.requests_file(workload)?,
            self.folder.path().join("page"),
        );
        fs::write(&page, origin::page(workload.response_bytes))?;
        let position = self
            .positions
            .entry((workload.name, proxy.id()))
            .or_default();
        let mut wrk = Command::new("wrk");
        wrk.args(["--threads", "1", "--timeout", "30s"])
            .args(["--connections", &self.connections.to_string()])
            .args(["--duration", &format!("{seconds}s")])
            .arg("--script")
            .arg(self.folder.path().join("replay.lua"))
            .args([&proxy.url(), "--"])
            .arg(requests)
            .arg(position.to_string())
            .arg(page);

        origin.take_received();
        let before = proxy.cpu_time()?;
        let output = wrk.output()?;
        sleep(SETTLE);
        let spent = proxy.cpu_time()?.checked_sub(before);
        let spent = spent.context("a thread of the proxy ended, and its CPU time was lost")?;

        let stdout = String::from_utf8_lossy(&output.stdout);
        let summary: Summary = serde_json::from_str(stdout.lines().last().unwrap_or_default())
            .with_context(|| format!("wrk failed: {}", String::from_utf8_lossy(&output.stderr)))?;
        summary.verify(duty, origin.take_received().requests)?;
        *position += summary.answered;
        let answered = summary.answered as f64;
        Ok(Sample {
            micros: spent.as_secs_f64() * 1e6 / answered,
            load_micros: summary.cpu_seconds * 1e6 / answered,
            per_second: answered / summary.seconds,
        })
    }

    fn requests_file(&self, workload: &Workload) -> Result<PathBuf> {
        let path = self.folder.path().join(workload.name);
        if !path.exists() {
            let mut file = BufWriter::new(File::create(&path)?);
            for index in 0..workload.distinct {
                let bytes = workload.request(index).to_bytes();
                writeln!(file, "{}", bytes.len())?;
                file.write_all(&bytes)?;
            }
            file.flush()?;
        }
        Ok(path)
    }
}

impl Summary {
    fn verify(&self, duty: Duty, forwarded: u64) -> Result<()> {
        let Self {
            answered,
            wrong,
            socket_errors,
            ..
        } = *self;
        ensure!(answered > 0, "no request was answered");
        ensure!(
            wrong == 0,
            "{wrong} of {answered} responses had the wrong status or bytes"
        );
        ensure!(
            socket_errors == 0,
            "{socket_errors} requests failed or timed out"
        );
        match duty {
            Duty::ServeHits | Duty::ServeFiles => {
                ensure!(forwarded == 0, "{forwarded} requests missed the cache")
            }
            Duty::Forward | Duty::Inspect => {
                ensure!(
                    forwarded >= answered,
                    "the origin saw {forwarded} of {answered} requests"
                );
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: Summary = Summary {
        answered: 100,
        wrong: 0,
        socket_errors: 0,
        seconds: 1.0,
        cpu_seconds: 0.1,
    };

    #[test]
    fn one_bad_response_fails_a_run() {
        assert!(CLEAN.verify(Duty::Inspect, 100).is_ok());
        assert!(
            Summary { wrong: 1, ..CLEAN }
                .verify(Duty::Inspect, 100)
                .is_err()
        );
        assert!(
            Summary {
                socket_errors: 1,
                ..CLEAN
            }
            .verify(Duty::Inspect, 100)
            .is_err()
        );
    }

    #[test]
    fn only_a_cache_may_and_must_spare_the_origin() {
        assert!(CLEAN.verify(Duty::ServeHits, 0).is_ok());
        assert!(CLEAN.verify(Duty::ServeHits, 1).is_err());
        assert!(CLEAN.verify(Duty::Forward, 99).is_err());
    }
}
