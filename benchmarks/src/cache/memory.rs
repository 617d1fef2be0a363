//! Envoy's RSS while the cache stores one new URL after another, and one hot URL stays in demand.

use anyhow::Result;

use super::assets::{Asset, Assets, Pattern, Probe};
use super::{Bench, DEFAULT_BUDGET_MIB, cached_route};
use crate::race::verdict;
use crate::through::Through;

/// Small, so that what each URL leaves behind weighs the most.
const SIZE: usize = 1024;
const CONNECTIONS: usize = 64;
const SAMPLES: usize = 10;
const HOT: Asset = Asset { id: 0, size: 4096 };
/// New URLs between two requests for the hot one.
const HOT_INTERVAL: usize = 1000;
/// The growth over the second half, in percent, that still counts as flat.
const FLAT: f64 = 2.0;

pub fn measure(bench: &Bench) -> Result<()> {
    let urls = bench.options.urls as usize;
    let budget_mib = bench.options.budget.unwrap_or(DEFAULT_BUDGET_MIB);
    let proxy = bench.redan(&cached_route(budget_mib))?;
    let script = Assets {
        size: SIZE,
        pattern: Pattern::Misses,
    };
    let mut flood = Through::new(&proxy, bench.origin, CONNECTIONS, script)?;
    let mut probe = Probe::new(&proxy, bench.origin)?;
    probe.hits(HOT)?;

    println!(
        "### Memory with a budget of {budget_mib} MiB, one worker and 1 KB responses\n\n\
         | Distinct URLs | Envoy's RSS in MiB |\n\
         |--:|--:|"
    );
    let (mut resident, mut hot_hits, mut was_full) = (Vec::new(), Vec::new(), false);
    for sample in 0..=SAMPLES {
        let end = urls * sample / SAMPLES;
        while flood.position() < end {
            flood.advance_to(end.min(flood.position() + HOT_INTERVAL))?;
            hot_hits.push(probe.hits(HOT)?);
        }
        resident.push(proxy.resident_kib()? as f64 / 1024.0);
        println!("| {end} | {:.1} |", resident[sample]);
        if sample == SAMPLES / 2 {
            was_full = probe.finds_eviction(SIZE, end)?;
        }
    }
    probe.finds_latest(SIZE, urls)?;

    let growth = resident[SAMPLES] - resident[SAMPLES / 2];
    let percent = 100.0 * growth / resident[SAMPLES / 2];
    let flat = if was_full {
        verdict(percent <= FLAT)
    } else {
        "not judged, as the cache was not full by half way"
    };
    let hits = hot_hits.iter().filter(|&&is_hit| is_hit).count();
    println!(
        "\nOver the second half, RSS changed by {growth:+.1} MiB, or {percent:+.1}% \
         (at most {FLAT}%: {flat}).\n\
         The hot URL hit {hits} of {} times (every time: {}).",
        hot_hits.len(),
        verdict(hits == hot_hits.len())
    );
    Ok(())
}
