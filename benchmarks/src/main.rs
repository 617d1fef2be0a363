//! Measures CPU time per request in a real Envoy. `plan.rs` lists what is measured, `rules`
//! compares the Core Rule Set in Redan and in ModSecurity, and `cache` the cache and static sites
//! with their peers. `fleet` measures the control plane, and `defence` what a fleet does as one.

mod cache;
mod check;
mod client;
mod defence;
mod fleet;
mod load;
mod origin;
mod parts;
mod plan;
mod process;
mod proxy;
mod race;
mod report;
mod rules;
mod through;
mod workload;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand, value_parser};

use crate::load::Load;
use crate::origin::Origin;
use crate::plan::Cell;
use crate::process::{Cores, Running};
use crate::proxy::{Proxy, Stage};
use crate::report::Measured;

/// Measures the CPU time that a request costs Envoy, with and without Redan's filters.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    suite: Option<Suite>,
    /// Cells (get/balanced), workloads (get) or set-ups (balanced) to measure, each with its
    /// baseline [default: all]
    cells: Vec<String>,
    /// The redan binary
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        default_value = "target/release/redan"
    )]
    redan: PathBuf,
    /// Timed runs of each cell
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Length of a timed run
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Length of the untimed first run of each cell
    #[arg(long, value_name = "SECONDS", default_value_t = 2, value_parser = value_parser!(u32).range(1..))]
    warm_up: u32,
    /// Keep-alive connections from wrk
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    connections: u16,
    /// Record one more, untimed run of each cell with perf, into this folder
    #[arg(long, value_name = "FOLDER")]
    perf: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Suite {
    /// Measures the Core Rule Set in Redan against ModSecurity
    Rules(rules::Options),
    /// Measures the cache and static sites against Envoy's own cache, nginx, Varnish and LRU
    Cache(cache::Options),
    /// Measures how fast a rule change reaches many xDS clients, and the control plane's memory
    Fleet(fleet::Options),
    /// Measures bans, global limits, reputation, origin tags and roll-outs
    Defence(defence::Options),
}

fn main() -> Result<()> {
    let options = Options::parse();
    let cores = Cores::claim()?;
    let origin = Origin::start()?;
    eprintln!(
        "Proxy on core {}; the load and the origin on core {}",
        cores.proxy, cores.load
    );
    let stage = Stage {
        redan: &options.redan,
        origin: origin.address,
        cores,
        workers: 1,
    };
    match &options.suite {
        Some(Suite::Rules(options)) => rules::run(options, &stage, &origin),
        Some(Suite::Cache(options)) => cache::run(options, &stage, &origin),
        Some(Suite::Fleet(options)) => fleet::run(options, &stage),
        Some(Suite::Defence(options)) => defence::run(options, &stage, &origin),
        None => measure_cells(&options, &stage, &origin),
    }
}

fn measure_cells(options: &Options, stage: &Stage, origin: &Origin) -> Result<()> {
    let cells = plan::select(&options.cells)?;
    let mut load = Load::new(options.connections)?;

    let mut proxies = BTreeMap::new();
    for setup in cells.iter().map(|cell| cell.setup) {
        if let Entry::Vacant(entry) = proxies.entry(setup.name) {
            let proxy = Proxy::start(setup, stage);
            entry.insert(proxy.with_context(|| format!("starting set-up {}", setup.name))?);
        }
    }
    let proxy_of = |cell: &Cell| &proxies[cell.setup.name];
    let mut run = |cell: &Cell, seconds| {
        load.run(cell, proxy_of(cell), origin, seconds)
            .map(|sample| sample.micros)
            .with_context(|| cell.name())
    };

    // All checks come before any load, whose stragglers would disturb the origin's counts.
    for cell in &cells {
        check::verify(cell, proxy_of(cell).address, origin).with_context(|| cell.name())?;
    }
    let mut results = Vec::new();
    for cell in &cells {
        eprintln!("Warming up {}", cell.name());
        run(cell, options.warm_up)?;
        results.push(Measured {
            cell,
            runs: Vec::new(),
            resident_kib: 0,
        });
    }

    // Rounds interleave the cells, so that drift in the machine's speed reaches all of them alike.
    for round in 1..=options.runs {
        for result in &mut results {
            let micros = run(result.cell, options.seconds)?;
            eprintln!("Run {round} of {}: {micros:.1} µs", result.cell.name());
            result.runs.push(micros);
            result.resident_kib = proxy_of(result.cell).resident_kib()?;
        }
    }
    print!("{}", report::table(&results));

    if let Some(folder) = &options.perf {
        for cell in &cells {
            profile(cell, proxy_of(cell), folder, || run(cell, options.seconds))?;
        }
    }
    Ok(())
}

fn profile(
    cell: &Cell,
    proxy: &Proxy,
    folder: &Path,
    run: impl FnOnce() -> Result<f64>,
) -> Result<()> {
    fs::create_dir_all(folder)?;
    let file = folder.join(format!("{}.{}.data", cell.workload.name, cell.setup.name));
    let pids: Vec<_> = proxy.workers.iter().map(u32::to_string).collect();
    let mut perf = Command::new("perf");
    perf.args([
        "record",
        "-g",
        "--no-buildid-cache",
        "--pid",
        &pids.join(","),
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
