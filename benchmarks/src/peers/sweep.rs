//! A response's size against the number of busy connections.
//!
//! The connections are open before the clock starts. wrk would time its own handshakes, and 256 of
//! those can take it seconds.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use super::summary::Summary;
use super::{Bench, setups};
use crate::check;
use crate::through::{Rotation, Spent, Through};
use crate::workload::{Shape, Workload};

const SETUPS: [&str; 3] = ["envoy", "balanced", "nginx"];
const CONNECTIONS: [usize; 3] = [1, 16, 256];
/// The set-ups take this many turns in each second of a run.
const SLICES: u32 = 5;
static SIZES: [Workload; 3] = [
    Workload::new("1 KB", Shape::Search, 2000, 1 << 10),
    Workload::new("16 KB", Shape::Search, 2000, 16 << 10),
    Workload::new("256 KB", Shape::Search, 2000, 256 << 10),
];

#[derive(Serialize)]
pub struct Row {
    pub size: &'static str,
    pub connections: usize,
    pub label: String,
    pub requests_per_second: Summary,
    pub cpu_micros: Summary,
}

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let setups = Vec::from_iter(SETUPS.iter().filter_map(|name| bench.setups.get(name)));
    let proxies = setups::start(setups.iter().copied(), &bench.stage)?;
    let mut rows = Vec::new();
    for size in &SIZES {
        for setup in &setups {
            check::verify(size, setup.duty, &proxies[&*setup.name], bench.origin)?;
        }
        for connections in CONNECTIONS {
            eprintln!("Sweeping {} on {connections}", size.name);
            let mut lanes = Vec::new();
            for setup in &setups {
                let proxy = &proxies[&*setup.name];
                let script = Rotation::new(size, setup.duty);
                let side = Through::new(proxy, bench.origin, connections, script)?;
                // The first run is the warm-up.
                let runs = vec![Spent::default(); 1 + bench.runs() as usize];
                lanes.push((&setup.label, side.all_at_once(), runs));
            }
            for run in 0..=bench.runs() as usize {
                for _ in 0..SLICES * bench.options.seconds {
                    for (label, side, runs) in &mut lanes {
                        (side.spend(Duration::from_secs(1) / SLICES, &mut runs[run]))
                            .with_context(|| format!("{} through {label}", size.name))?;
                    }
                }
            }
            rows.extend(lanes.into_iter().map(|(label, _, runs)| Row {
                size: size.name,
                connections,
                label: label.clone(),
                requests_per_second: runs[1..].iter().map(Spent::per_second).collect(),
                cpu_micros: runs[1..].iter().map(Spent::cpu_micros).collect(),
            }));
        }
    }
    Ok(rows)
}
