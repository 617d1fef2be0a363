//! Hits with two workers against one. wrk drives this part, as it keeps a proxy saturated.

use anyhow::{Context, Result, ensure};

use super::{Bench, CACHED_ROUTE};
use crate::check::{self, Duty};
use crate::load::{Load, Sample};
use crate::process::thread_times;
use crate::proxy::{Proxy, Stage};
use crate::race::Series;
use crate::workload::ASSET_4K;

/// The kernel deals connections to workers by a hash, which comes out even only for many.
const CONNECTIONS: u16 = 64;
const SECONDS: u32 = 1;

pub fn measure(bench: &Bench) -> Result<()> {
    let mut load = Load::new(CONNECTIONS)?;
    let cell = (&ASSET_4K, Duty::ServeHits);
    let two_workers = Stage {
        workers: 2,
        ..*bench.stage
    };
    let proxies = [
        bench.redan(CACHED_ROUTE)?,
        Proxy::redan(
            &two_workers,
            two_workers.cores.on_both_cores(),
            CACHED_ROUTE,
        )?,
    ];
    for proxy in &proxies {
        check::verify(cell.0, cell.1, proxy, bench.origin)?;
        load.run(cell, proxy, bench.origin, SECONDS)?;
    }

    let worker_times = || thread_times(proxies[1].workers[0], "wrk:worker_");
    let before = worker_times()?;
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..bench.options.runs.div_ceil(3) {
        for (proxy, samples) in proxies.iter().zip(&mut samples) {
            samples.push(load.run(cell, proxy, bench.origin, SECONDS)?);
        }
    }
    let spent: Vec<_> = (worker_times()?.iter().zip(before))
        .map(|(after, before)| (*after - before).as_secs_f64())
        .collect();
    let [first, second] = <[f64; 2]>::try_from(spent)
        .ok()
        .context("Envoy has not two workers")?;
    let busier = first.max(second) / (first + second);
    ensure!(
        busier < 0.9,
        "one of the two workers did nearly all the work"
    );

    println!(
        "### 4 KB hits, with two workers against one\n\n\
         | Measure | One worker | Two workers | Ratio |\n\
         |---|--:|--:|--:|"
    );
    let row = |name: &str, measure: fn(&Sample) -> f64| {
        let [one, two] =
            (samples.each_ref()).map(|runs| Series(runs.iter().map(measure).collect()));
        println!("| {name} | {one} | {two} | {:.2} |", two.over(&one));
    };
    row("Envoy's µs of CPU per hit", |run| run.micros);
    row("wrk's µs of CPU per hit", |run| run.load_micros);
    row("Hits per second", |run| run.per_second);
    row("The most that two cores allow at these costs", |run| {
        2e6 / (run.micros + run.load_micros)
    });
    println!(
        "\nOne worker has a core to itself. Two share two cores with wrk, and the busier one did \
         {:.0}% of the work.",
        100.0 * busier
    );
    Ok(())
}
