//! Thousands of open connections, which take turns. Each must last to the end.

use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;

use super::Bench;
use super::setups::{self, Setup};
use super::summary::Summary;
use crate::check;
use crate::race::{Pace, race};
use crate::through::{CONNECTIONS, Rotation, Through};
use crate::workload::GET;

const MOST_OPEN: usize = 10_000;
const SETUPS: [&str; 5] = ["envoy", "balanced", "balanced-native", "nginx", "haproxy"];

#[derive(Serialize)]
pub struct Row {
    pub label: String,
    pub open: usize,
    pub cpu_micros: Summary,
    /// Against 16 of the same proxy's connections.
    pub cpu_ratio: Summary,
    pub peak_rss_mib: f64,
    pub kib_per_connection: f64,
}

/// One after another, since this process may not have files enough for two.
pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let setups = SETUPS.iter().filter_map(|name| bench.setups.get(name));
    // Redan keeps half of its files for upstreams, and closes idle connections near its limit.
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let open = MOST_OPEN.min(files as usize / 3 / 1000 * 1000).max(100);
    let row = |setup: &Setup| {
        row(bench, setup, open).with_context(|| format!("{open} connections to {}", setup.label))
    };
    setups.map(row).collect()
}

fn row(bench: &Bench, setup: &Setup, open: usize) -> Result<Row> {
    eprintln!("Opening {open} connections to {}", setup.label);
    let proxies = setups::start([setup], &bench.stage)?;
    let proxy = &proxies[&*setup.name];
    check::verify(&GET, setup.duty, proxy, bench.origin)?;
    let side = |count| Through::new(proxy, bench.origin, count, Rotation::new(&GET, setup.duty));
    let mut few = side(CONNECTIONS)?;
    few.advance_to(GET.distinct)?;
    let before = proxy.resident_kib()? as f64;
    proxy.take_peak_mib()?;

    let mut many = side(open)?;
    many.advance_to(open)?;
    let pace = Pace {
        runs: bench.runs(),
        slice: Duration::from_secs(bench.options.seconds.into()),
        patience: Duration::MAX,
    };
    let [with_few, with_many] = race(pace, [&mut few, &mut many])?;
    many.advance_to(many.position() + open)?;
    Ok(Row {
        label: setup.label.clone(),
        open,
        cpu_ratio: with_many.over(&with_few).0.into_iter().collect(),
        cpu_micros: with_many.0.into_iter().collect(),
        peak_rss_mib: proxy.take_peak_mib()?,
        kib_per_connection: (proxy.resident_kib()? as f64 - before) / open as f64,
    })
}
