//! The ratios that have a target. Runs of a second drift apart by more than these ratios' margins,
//! so here the sides take turns in short slices. There is no TLS, which would flatter every ratio.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use super::Bench;
use super::plan::Cell;
use super::setups::{self, Setup};
use crate::check;
use crate::proxy::Stage;
use crate::race::{Pace, Runner, race_all};
use crate::through::{CONNECTIONS, Rotation, Through};
use crate::workload::{ASSET_4K, GET, GET_VARIED, JSON_1K, JSON_100K, SITE, Workload};

const SLICE: Duration = Duration::from_millis(40);
const SLICES_PER_RUN: u32 = 40;

/// A set-up, its baseline, and the most that it should cost.
type Target<'a> = (&'a str, &'a str, Option<f64>);

const INSPECTED_GETS: [Target; 4] = [
    ("balanced", "plain", Some(1.35)),
    ("balanced-native", "plain", Some(1.2)),
    ("crs", "plain", Some(2.0)),
    ("crs-native", "plain", Some(1.7)),
];

static TARGETS: [(&Workload, &[Target]); 8] = [
    (
        &GET,
        &[("plain", "minimal", Some(1.1)), ("empty", "envoy", None)],
    ),
    (&GET, &INSPECTED_GETS),
    (
        &GET,
        &[
            ("scored", "balanced", Some(1.1)),
            ("scored-native", "balanced-native", Some(1.1)),
        ],
    ),
    (&GET_VARIED, &INSPECTED_GETS),
    (
        &JSON_1K,
        &[
            ("balanced", "plain", Some(1.5)),
            ("balanced-native", "plain", Some(1.3)),
            ("scored", "balanced", None),
            ("scored-native", "balanced-native", None),
        ],
    ),
    (
        &JSON_100K,
        &[
            ("balanced", "plain", Some(8.0)),
            ("balanced-native", "plain", None),
        ],
    ),
    (
        &ASSET_4K,
        &[
            ("cache", "plain", Some(1.0)),
            ("cache-native", "plain", Some(0.6)),
            ("cache", "envoy-cache", Some(1.6)),
            ("cache-native", "envoy-cache", Some(1.0)),
        ],
    ),
    (
        &SITE,
        &[
            ("static", "envoy-cache", Some(1.6)),
            ("static-native", "envoy-cache", Some(1.0)),
        ],
    ),
];

#[derive(Serialize)]
pub struct Row {
    pub workload: &'static str,
    pub label: String,
    pub baseline: String,
    pub cpu_micros: f64,
    pub baseline_cpu_micros: f64,
    /// The median of the slices' own ratios.
    pub ratio: f64,
    pub interval_95: [f64; 2],
    pub at_most: Option<f64>,
}

struct Pair<'a>([&'a Setup; 2], Option<f64>);

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    let races = Vec::from_iter(
        TARGETS
            .iter()
            .map(|&(workload, own)| (workload, pairs(bench, workload, own))),
    );
    let needed = races
        .iter()
        .flat_map(|(_, pairs)| pairs)
        .flat_map(|pair| pair.0);
    let proxies = setups::start(
        needed,
        &Stage {
            tls: None,
            ..bench.stage
        },
    )?;
    let pace = Pace {
        runs: SLICES_PER_RUN * bench.runs(),
        slice: SLICE,
        patience: Duration::MAX,
    };
    let mut rows = Vec::new();
    for (workload, pairs) in &races {
        eprintln!("Racing {}", workload.name);
        let mut setups = Vec::from_iter(pairs.iter().flat_map(|pair| pair.0));
        setups.sort_by_key(|setup| &setup.name);
        setups.dedup_by_key(|setup| setup.name.clone());
        let mut sides = Vec::new();
        for setup in &setups {
            let proxy = &proxies[&*setup.name];
            check::verify(workload, setup.duty, proxy, bench.origin)
                .context(setup.label.clone())?;
            let script = Rotation::new(workload, setup.duty);
            let side = sides.push_mut(Through::new(proxy, bench.origin, CONNECTIONS, script)?);
            side.work(10 * SLICE)?;
        }
        let series = race_all(
            pace,
            &mut Vec::from_iter(sides.iter_mut().map(|side| side as &mut dyn Runner)),
        )?;
        for Pair(both, at_most) in pairs {
            let [own, base] =
                both.map(|setup| &series[setups.partition_point(|s| s.name < setup.name)]);
            let [ratio, low, high] = own.over(base).estimate();
            rows.push(Row {
                workload: workload.name,
                label: both[0].label.clone(),
                baseline: both[1].label.clone(),
                cpu_micros: own.median(),
                baseline_cpu_micros: base.median(),
                ratio,
                interval_95: [low, high],
                at_most: *at_most,
            });
        }
    }
    Ok(rows)
}

/// Those that were asked for.
fn pairs<'a>(bench: &'a Bench, workload: &'static Workload, own: &[Target]) -> Vec<Pair<'a>> {
    let is_judged = [GET.name, JSON_1K.name].contains(&workload.name)
        && own.iter().any(|(name, ..)| *name == "balanced");
    let foreign = bench.setups.foreign().into_iter().filter(|_| is_judged);
    let pair = |(name, baseline, at_most): Target| {
        let setup = name.into();
        bench
            .selection
            .includes(&Cell { workload, setup })
            .then_some(())?;
        Some(Pair(
            [bench.setups.get(name)?, bench.setups.get(baseline)?],
            at_most,
        ))
    };
    let foreign = foreign.map(|name| (name, "empty", None));
    own.iter()
        .copied()
        .chain(foreign)
        .filter_map(pair)
        .collect()
}
