//! A response's size against the number of busy connections.

use anyhow::{Context, Result};
use serde::Serialize;

use super::summary::Summary;
use super::{Bench, setups};
use crate::check;
use crate::load::Load;
use crate::workload::{Shape, Workload};

const SETUPS: [&str; 3] = ["envoy", "balanced", "nginx"];
const CONNECTIONS: [u16; 3] = [1, 16, 256];
static SIZES: [Workload; 3] = [
    Workload::new("1 KB", Shape::Search, 2000, 1 << 10),
    Workload::new("16 KB", Shape::Search, 2000, 16 << 10),
    Workload::new("256 KB", Shape::Search, 2000, 256 << 10),
];

#[derive(Serialize)]
pub struct Row {
    pub size: &'static str,
    pub connections: u16,
    pub label: String,
    pub requests_per_second: Summary,
    pub cpu_micros: Summary,
}

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let setups = Vec::from_iter(SETUPS.iter().filter_map(|name| bench.setups.get(name)));
    let proxies = setups::start(setups.iter().copied(), &bench.stage)?;
    let mut lanes = Vec::new();
    for size in &SIZES {
        for setup in &setups {
            check::verify(size, setup.duty, &proxies[&*setup.name], bench.origin)?;
        }
        for connections in CONNECTIONS {
            lanes.extend(
                setups
                    .iter()
                    .map(|setup| (size, connections, *setup, Vec::new())),
            );
        }
    }
    let mut load = Load::new(1)?;
    // The first round is the warm-up.
    for round in 0..=bench.runs() {
        eprintln!("Round {round} of the sweep");
        for (size, connections, setup, samples) in &mut lanes {
            load.connections = *connections;
            let proxy = &proxies[&*setup.name];
            // The handshakes are part of a run, so one with many is longer.
            let seconds = bench.options.seconds * u32::from(1 + *connections / 128);
            let sample = load.run((size, setup.duty), proxy, bench.origin, seconds);
            let sample =
                sample.with_context(|| format!("{} through {}", size.name, setup.label))?;
            samples.extend((round > 0).then_some(sample));
        }
    }
    let rows = lanes
        .into_iter()
        .map(|(size, connections, setup, samples)| Row {
            size: size.name,
            connections,
            label: setup.label.clone(),
            requests_per_second: samples.iter().map(|sample| sample.per_second).collect(),
            cpu_micros: samples.iter().map(|sample| sample.micros).collect(),
        });
    Ok(rows.collect())
}
