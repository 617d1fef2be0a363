//! Redan's engine against libmodsecurity, both native and in this process.

use anyhow::{Context, Result};
use redan_differential::{Engine, Library, Redan, Settings};

use super::Bench;
use super::runner::{Expect, InProcess, finds_injection};
use crate::race::verdict;
use crate::race::{Runner, figure, race};
use crate::workload::{GET, GET_VARIED, JSON_1K, JSON_100K};
use crate::workload::{Request, Workload};

const TARGET: f64 = 200.0;

type Traffic = fn(&Workload, usize) -> Request;

/// At paranoia 4 the rule set blocks ordinary traffic until it is tuned, but only after all of its
/// rules have run.
const ROWS: [(u32, &str, Traffic, Expect); 4] = [
    (1, "ordinary", Workload::request, Expect::Pass),
    (1, "injection", Workload::attack, Expect::Block),
    (4, "ordinary", Workload::request, Expect::Verdict),
    (4, "injection", Workload::attack, Expect::Block),
];

pub fn measure(bench: &Bench) -> Result<()> {
    println!(
        "### As libraries: phases 1 and 2, µs of CPU per request\n\n\
         | Requests | libmodsecurity | Redan | Times faster | Blocked, by each | Target |\n\
         |---|--:|--:|--:|--:|---|"
    );
    for (paranoia, kind, traffic, expect) in ROWS {
        let settings = Settings::blocking(paranoia);
        let peer = Library::get()?.load(&bench.crs.seclang(settings))?;
        let redan = Redan::new(&bench.crs, settings)?;
        for workload in [&GET, &GET_VARIED, &JSON_1K, &JSON_100K] {
            let name = format!("{}, {kind}, paranoia {paranoia}", workload.name);
            if bench.wants(&name) {
                let cells = row(bench, [&peer, &redan], workload, traffic, expect);
                println!("| {name} | {} |", cells.context(name.clone())?);
            }
        }
    }
    Ok(())
}

fn row(
    bench: &Bench,
    engines: [&dyn Engine; 2],
    workload: &Workload,
    traffic: Traffic,
    expect: Expect,
) -> Result<String> {
    let messages: Vec<_> = (0..workload.distinct)
        .map(|index| traffic(workload, index).to_message())
        .collect();
    let [mut peer, mut redan] = engines.map(|engine| InProcess::new(engine, &messages, expect));
    for (engine, side) in engines.into_iter().zip([&mut peer, &mut redan]) {
        finds_injection(engine, &workload.attack(0))?;
        side.work(bench.slice())?;
    }

    let [theirs, ours] = race(bench.pace(), [&mut peer, &mut redan])?;
    let ratio = theirs.over(&ours);
    let target = match expect {
        Expect::Pass => format!("{TARGET}: {}", verdict(ratio.median() >= TARGET)),
        Expect::Block | Expect::Verdict => String::new(),
    };
    Ok(format!(
        "{} | {} | {ratio} | {}%, {}% | {target}",
        figure(theirs.median()),
        figure(ours.median()),
        peer.blocked_percent(),
        redan.blocked_percent(),
    ))
}
