//! Latency at a fixed rate, with h2load on one HTTP/2 connection.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::proxy::Proxy;
use crate::workload::Workload;

/// In µs.
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
}

/// h2load varies only the URL, so all requests have the first one's headers and body.
pub fn measure(workload: &Workload, proxy: &Proxy, rate: u32, seconds: u32) -> Result<Latency> {
    let (folder, count) = (TempDir::new()?, (rate * seconds) as usize);
    // Its own `--rps` would send in bursts, every 10 ms.
    let line = |index: usize| {
        let millis = 1000.0 * index as f64 / f64::from(rate);
        let target = workload.target(index % workload.distinct);
        format!("{millis:.3}\t{}{target}\n", proxy.url())
    };
    fs::write(
        folder.path().join("script"),
        String::from_iter((0..count).map(line)),
    )?;

    let mut h2load = Command::new("h2load");
    h2load.current_dir(&folder);
    h2load.args([
        "--timing-script-file=script",
        "--log-file=log",
        "--max-concurrent-streams=100",
    ]);
    h2load.args(["--connection-inactivity-timeout=30", "--npn-list=h2"]);
    h2load.arg(format!("--requests={count}"));
    let first = workload.request(0).to_message();
    for (name, value) in first
        .headers
        .iter()
        .filter(|(name, _)| name != "content-length")
    {
        let name = if name == "host" { ":authority" } else { name };
        h2load.arg(format!("--header={name}: {}", value.escape_ascii()));
    }
    if !first.body.is_empty() {
        fs::write(folder.path().join("body"), first.body)?;
        h2load.arg("--data=body");
    }
    let output = h2load
        .output()
        .context("running h2load (Debian's package: nghttp2-client)")?;
    let report = String::from_utf8_lossy(&output.stdout);
    let data = format!("({}) data", count * workload.response_bytes);
    ensure!(
        ["TLSv1.3", "protocol: h2", &data]
            .iter()
            .all(|due| report.contains(due)),
        "h2load got the wrong protocol or number of bytes:\n{report}"
    );
    percentiles(&fs::read_to_string(folder.path().join("log"))?, count)
}

/// Each line has a request's start, status and duration.
fn percentiles(log: &str, count: usize) -> Result<Latency> {
    let mut micros = Vec::<f64>::new();
    for line in log.lines() {
        let mut columns = line.split('\t').skip(1);
        ensure!(
            columns.next() == Some("200"),
            "h2load got the wrong status: {line}"
        );
        micros.push(columns.next().unwrap_or_default().parse()?);
    }
    ensure!(
        micros.len() == count,
        "{} of {count} requests were answered",
        micros.len()
    );
    micros.sort_by(f64::total_cmp);
    let [p50, p99] = [50, 99].map(|percent| micros[(count * percent).div_ceil(100) - 1]);
    Ok(Latency { p50, p99 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_rank_and_one_bad_or_missing_answer_fails_the_run() {
        let log = String::from_iter((1..=200).rev().map(|micros| format!("1\t200\t{micros}\n")));
        let Latency { p50, p99 } = percentiles(&log, 200).unwrap();
        assert_eq!([p50, p99], [100.0, 198.0]);
        assert!(percentiles(&log, 201).is_err());
        assert!(percentiles(&(log + "1\t503\t1\n"), 201).is_err());
    }
}
