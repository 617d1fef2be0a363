//! The hit ratio of a real Envoy, against an exact LRU that has the whole budget.

use std::thread;

use anyhow::{Context, Result};

use super::assets::{Asset, Probe};
use super::lru::Lru;
use super::trace::{CATALOGUE, PERIOD, SCAN, Traffic};
use super::{Bench, cached_route};
use crate::client::Connection;
use crate::origin::Origin;
use crate::proxy::{Proxy, Stage};
use crate::race::verdict;

const BUDGET_MIB: u32 = 16;
/// Each row's skew, and whether it has scans.
const ROWS: [(f64, bool); 4] = [(0.7, true), (0.9, true), (1.1, true), (0.9, false)];
/// One request in so many, at the start, only warms the caches.
const WARM_UP_SHARE: usize = 6;

/// Percentages of the counted requests, and of their bodies' bytes.
struct Hits {
    requests: f64,
    bytes: f64,
}

pub fn measure(bench: &Bench) -> Result<()> {
    let options = bench.options;
    let budget_mib = options.budget.unwrap_or(BUDGET_MIB);
    let rows = ROWS.map(|(skew, has_scans)| Traffic { skew, has_scans });
    let traces = rows.map(|traffic| traffic.trace(options.requests as usize, options.seed));

    // Nothing here is timed, so the rows run at once, each with its own Envoy and origin.
    let start = |_| -> Result<_> {
        let origin = Origin::start()?;
        let stage = Stage {
            origin: origin.address,
            ..*bench.stage
        };
        let routes = cached_route(budget_mib);
        let proxy = Proxy::redan(&stage, stage.cores.on_both_cores(), &routes);
        Ok((proxy.context("starting Redan")?, origin))
    };
    let caches: Vec<_> = rows.iter().map(start).collect::<Result<_>>()?;
    let measured: Vec<_> = thread::scope(|scope| {
        let replays: Vec<_> = (caches.iter().zip(&traces))
            .map(|((proxy, origin), trace)| {
                scope.spawn(|| {
                    let mut probe = Probe::new(proxy, origin)?;
                    replay(trace, |asset| probe.hits(asset))
                })
            })
            .collect();
        (replays.into_iter())
            .map(|replay| replay.join().expect("a replay does not panic"))
            .collect::<Result<_>>()
    })?;

    let sample = traces[0][0].request(0);
    let head = Connection::open(bench.origin.address)?
        .exchange(&sample)?
        .head;
    println!(
        "### Hit ratio with {budget_mib} MiB and one worker\n\n\
         {} requests for {CATALOGUE} objects, seed {}. A scan is {SCAN} of every {PERIOD} \
         requests.\n\n\
         | Skew | Scans | Redan | LRU | Target | Redan, of bytes | LRU, of bytes |\n\
         |--:|---|--:|--:|---|--:|--:|",
        options.requests, options.seed
    );
    for ((traffic, trace), redan) in rows.iter().zip(&traces).zip(measured) {
        let mut lru = Lru::new((budget_mib as usize) << 20);
        let lru = replay(trace, |asset| {
            Ok(lru.hits(asset.id, head.len() + asset.size))
        })?;
        let (scans, target) = if traffic.has_scans {
            let verdict = verdict(redan.requests >= lru.requests);
            ("yes", format!("no worse: {verdict}"))
        } else {
            ("no", String::new())
        };
        println!(
            "| {} | {scans} | {:.1}% | {:.1}% | {target} | {:.1}% | {:.1}% |",
            traffic.skew, redan.requests, lru.requests, redan.bytes, lru.bytes
        );
    }
    Ok(())
}

fn replay(trace: &[Asset], mut hits: impl FnMut(Asset) -> Result<bool>) -> Result<Hits> {
    let (warm_up, counted) = trace.split_at(trace.len() / WARM_UP_SHARE);
    for &asset in warm_up {
        hits(asset)?;
    }
    let (mut requests, mut bytes) = (0, 0);
    for &asset in counted {
        if hits(asset)? {
            requests += 1;
            bytes += asset.size;
        }
    }
    let all_bytes: usize = counted.iter().map(|asset| asset.size).sum();
    Ok(Hits {
        requests: 100.0 * f64::from(requests) / counted.len() as f64,
        bytes: 100.0 * bytes as f64 / all_bytes as f64,
    })
}
