//! Throughput, CPU, latency and memory of each cell.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::Bench;
use super::latency::{self, Latency};
use super::setups::{self, Setup};
use super::summary::Summary;
use crate::check;
use crate::load::{Load, Sample};
use crate::process::Running;
use crate::proxy::Proxy;
use crate::workload::Workload;

#[derive(Serialize)]
pub struct Row {
    pub workload: &'static str,
    pub setup: String,
    pub label: String,
    pub requests_per_second: Summary,
    pub cpu_micros: Summary,
    pub latency_rate: u32,
    pub p50_micros: Summary,
    pub p99_micros: Summary,
    pub peak_rss_mib: Summary,
}

struct Lane<'a> {
    workload: &'static Workload,
    setup: &'a Setup,
    proxy: &'a Proxy,
    rate: u32,
    runs: Vec<(Sample, Latency, f64)>,
}

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let options = bench.options;
    let cells = bench.selection.cells();
    let cells = Vec::from_iter(
        cells.filter_map(|cell| Some((cell.workload, bench.setups.get(&cell.setup)?))),
    );
    let proxies = setups::start(cells.iter().map(|(_, setup)| *setup), &bench.stage)?;
    let mut lanes = Vec::from_iter(cells.into_iter().map(|(workload, setup)| Lane {
        workload,
        setup,
        proxy: &proxies[&*setup.name],
        rate: options.rate,
        runs: Vec::new(),
    }));
    let mut load = Load::new(options.connections)?;
    let mut saturate = |lane: &Lane, seconds| {
        let job = (lane.workload, lane.setup.duty);
        load.run(job, lane.proxy, bench.origin, seconds)
            .with_context(|| lane.name())
    };

    // All checks come before any load, whose stragglers would disturb the origin's counts.
    for lane in &lanes {
        check::verify(lane.workload, lane.setup.duty, lane.proxy, bench.origin)
            .with_context(|| lane.name())?;
    }
    for lane in &mut lanes {
        let most = saturate(lane, options.warm_up)?.per_second;
        lane.rate = lane.rate.min((most / 2.0).ceil() as u32);
    }
    // Rounds interleave the cells, so that drift in the machine's speed reaches all of them alike.
    for round in 1..=bench.runs() {
        for lane in &mut lanes {
            lane.proxy.take_peak_mib()?;
            bench.origin.take_received();
            let latency = latency::measure(lane.workload, lane.proxy, lane.rate, options.seconds);
            let latency = latency.with_context(|| lane.name())?;
            let is_forwarded = bench.origin.take_received().requests > 0;
            ensure!(
                is_forwarded == lane.setup.duty.forwards(),
                "{} answered h2load from the wrong source",
                lane.name()
            );
            let sample = saturate(lane, options.seconds)?;
            eprintln!("Run {round} of {}: {:.1} µs", lane.name(), sample.micros);
            lane.runs
                .push((sample, latency, lane.proxy.take_peak_mib()?));
        }
    }
    if let Some(folder) = &options.perf {
        for lane in &lanes {
            profile(lane, folder, || saturate(lane, options.seconds))?;
        }
    }
    Ok(lanes.iter().map(Lane::row).collect())
}

impl Lane<'_> {
    fn name(&self) -> String {
        format!("{}/{}", self.workload.name, self.setup.name)
    }

    fn row(&self) -> Row {
        let of =
            |figure: fn(&(Sample, Latency, f64)) -> f64| self.runs.iter().map(figure).collect();
        Row {
            workload: self.workload.name,
            setup: self.setup.name.clone(),
            label: self.setup.label.clone(),
            requests_per_second: of(|run| run.0.per_second),
            cpu_micros: of(|run| run.0.micros),
            latency_rate: self.rate,
            p50_micros: of(|run| run.1.p50),
            p99_micros: of(|run| run.1.p99),
            peak_rss_mib: of(|run| run.2),
        }
    }
}

fn profile(lane: &Lane, folder: &Path, run: impl FnOnce() -> Result<Sample>) -> Result<()> {
    fs::create_dir_all(folder)?;
    let file = folder.join(lane.name().replace('/', ".") + ".data");
    let pids = Vec::from_iter(lane.proxy.workers.iter().map(u32::to_string)).join(",");
    let mut perf = Command::new("perf");
    perf.args([
        "record",
        "-g",
        "--no-buildid-cache",
        "--pid",
        &pids,
        "--output",
    ])
    .arg(&file);

    let mut perf = Running(perf.spawn().context("--perf needs perf on PATH")?);
    run()?;
    ensure!(perf.0.try_wait()?.is_none(), "perf stopped early");
    drop(perf);
    eprintln!(
        "Read the profile with: perf report --no-children --input {}",
        file.display()
    );
    Ok(())
}
