//! How long `redan replay` takes for a log, and whether its memory grows with the log.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Bench;
use crate::process::{Running, peak_resident_kib};
use crate::proxy::RULE_FILE;
use crate::workload::GET;

const LINES: [usize; 2] = [100_000, 1_000_000];
/// One line in so many is an injection, which the report must show as blocked.
const ATTACK_EVERY: usize = 1000;

pub fn measure(bench: &Bench<'_>) -> Result<()> {
    let folder = TempDir::new()?;
    let start =
        "[server]\nlisten_http = \"127.0.0.1:8080\"\n[upstreams]\norigin = \"127.0.0.1:9\"\n";
    fs::write(
        folder.path().join("redan.toml"),
        format!("{start}{}", bench.profiles(1)),
    )?;
    fs::write(folder.path().join(RULE_FILE), "")?;
    println!("| Lines | Seconds | Peak RSS, MiB |\n|--:|--:|--:|");
    for lines in LINES {
        write_log(&folder.path().join("access.log"), lines)?;
        let (time, peak_kib) = replay(bench, folder.path(), lines)?;
        println!(
            "| {lines} | {:.1} | {} |",
            time.as_secs_f64(),
            peak_kib >> 10
        );
    }
    Ok(())
}

fn write_log(path: &Path, lines: usize) -> Result<()> {
    let mut log = BufWriter::new(File::create(path)?);
    for index in 0..lines {
        let request = if index % ATTACK_EVERY == 0 {
            GET.attack(index)
        } else {
            GET.request(index)
        };
        let line = request
            .head
            .lines()
            .next()
            .context("a request has no first line")?;
        let header = |name| {
            request
                .head
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .unwrap_or("-")
        };
        let (client, minute) = (index % 250, index * 60 / lines);
        writeln!(
            log,
            "203.0.113.{client} - - [26/Dec/2026:10:{minute:02}:00 +0000] \"{line}\" 200 1024 \"{}\" \"{}\"",
            header("Referer: "),
            header("User-Agent: ")
        )?;
    }
    Ok(log.flush()?)
}

fn replay(bench: &Bench<'_>, folder: &Path, lines: usize) -> Result<(Duration, u64)> {
    let mut command = bench.stage.cores.on_both_cores();
    command
        .arg(std::path::absolute(bench.stage.redan)?)
        .args(["replay", "--json", "access.log"]);
    command
        .current_dir(folder)
        .stdout(File::create(folder.join("report.json"))?);
    let (start, mut peak_kib) = (Instant::now(), 0);
    let mut process = Running(command.spawn()?);
    while process.0.try_wait()?.is_none() {
        peak_kib = peak_resident_kib(process.0.id()).unwrap_or(peak_kib);
        sleep(Duration::from_millis(20));
    }
    let time = start.elapsed();
    let report: serde_json::Value = serde_json::from_slice(&fs::read(folder.join("report.json"))?)?;
    let attacks = lines / ATTACK_EVERY;
    let expected = serde_json::json!({"pass": lines - attacks, "block": attacks});
    ensure!(
        report["verdicts"] == expected,
        "the verdicts are {}",
        report["verdicts"]
    );
    Ok((time, peak_kib))
}
