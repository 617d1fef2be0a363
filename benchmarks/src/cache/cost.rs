//! What a hit and a stored miss cost, beside Envoy's own cache, nginx and Varnish.

use anyhow::{Context, Result, ensure};

use super::assets::{Assets, Pattern, Probe};
use super::{Bench, CACHED_ROUTE, NEEDS_NGINX, cached_route};
use crate::proxy::{ENVOY_CACHE, Proxy};
use crate::race::verdict;
use crate::race::{Series, race};
use crate::through::{CONNECTIONS, Through};

const SIZE: usize = 4096;
const DISTINCT: usize = 4000;
const HIT_TARGET: f64 = 1.6;
const MISS_TARGET: f64 = 2.0;
/// A quarter of the default, as it must be filled first.
const FULL_BUDGET_MIB: u32 = 64;

pub fn measure(bench: &Bench) -> Result<()> {
    let stage = bench.stage;
    let envoy = |filters| Proxy::envoy(stage, filters).context("starting Envoy");
    let nginx = Proxy::nginx(stage, include_str!("../../setups/nginx-cache.conf"));
    let nginx = nginx.context(NEEDS_NGINX)?;
    let varnish = Proxy::varnish(stage, include_str!("../../setups/varnish.vcl"))
        .context("starting Varnish (Debian's package: varnish)")?;
    let (envoy_cache, envoy_plain) = (envoy(ENVOY_CACHE)?, envoy("")?);
    let cache = bench.redan(CACHED_ROUTE)?;
    let full = bench.redan(&cached_route(FULL_BUDGET_MIB))?;
    let plain = bench.redan(include_str!("../../setups/plain.toml"))?;

    // Sides whose ratio has a target are neighbours, so that they run back to back.
    let (hits, proxied) = (Pattern::Hits(DISTINCT), Pattern::Proxied(DISTINCT));
    let cells = [
        ("Hit in Varnish", &varnish, hits),
        ("Hit in nginx's `proxy_cache`", &nginx, hits),
        ("Hit in Envoy's own cache", &envoy_cache, hits),
        ("Hit in Redan", &cache, hits),
        ("Miss in Redan, stored, evicting", &full, Pattern::Misses),
        ("Proxied by Redan's plain route", &plain, proxied),
        ("Proxied by Envoy alone", &envoy_plain, proxied),
    ];
    let [a, b, c, d, e, f, g] =
        cells.map(|(name, proxy, pattern)| warm_up(bench, proxy, pattern).context(name));
    let mut misses = e?;
    let series = race(
        bench.pace(),
        [
            &mut a?,
            &mut b?,
            &mut c?,
            &mut d?,
            &mut misses,
            &mut f?,
            &mut g?,
        ],
    )?;
    Probe::new(&full, bench.origin)?.finds_latest(SIZE, misses.position())?;

    let [varnish, nginx, envoy_hit, hit, miss, plain, envoy_plain] = &series;
    let comparisons = [
        compare(varnish, envoy_hit, "Envoy's hit", None),
        compare(nginx, envoy_hit, "Envoy's hit", None),
        "|".to_owned(),
        compare(hit, envoy_hit, "Envoy's hit", Some(HIT_TARGET)),
        compare(miss, plain, "the plain route", Some(MISS_TARGET)),
        compare(plain, envoy_plain, "Envoy alone", None),
        "|".to_owned(),
    ];
    println!(
        "### A 4 KB response, with one worker\n\n\
         | Request | µs of CPU | Ratio | Target |\n\
         |---|--:|---|---|"
    );
    for (((name, ..), micros), comparison) in cells.iter().zip(&series).zip(comparisons) {
        println!("| {name} | {micros} | {comparison} |");
    }
    Ok(())
}

/// Fills the cache, if there is one, and goes on until the timed state is reached.
fn warm_up<'a>(
    bench: &Bench<'a>,
    proxy: &'a Proxy,
    pattern: Pattern,
) -> Result<Through<'a, Assets>> {
    let size = SIZE;
    let mut side = Through::new(proxy, bench.origin, CONNECTIONS, Assets { size, pattern })?;
    match pattern {
        Pattern::Proxied(distinct) => side.advance_to(distinct)?,
        Pattern::Hits(distinct) => side.advance_to(3 * distinct)?,
        Pattern::Misses => {
            side.advance_to(((FULL_BUDGET_MIB as usize) << 20) / size * 5 / 4)?;
            let is_full = Probe::new(proxy, bench.origin)?.finds_eviction(size, side.position())?;
            ensure!(
                is_full,
                "more than the budget was stored, yet little was evicted"
            );
        }
    }
    Ok(side)
}

/// The cells for a ratio and its target.
fn compare(side: &Series, baseline: &Series, name: &str, at_most: Option<f64>) -> String {
    let ratio = side.over(baseline);
    let target = at_most.map(|most| format!("at most {most}: {}", verdict(ratio.median() <= most)));
    format!("{ratio:.2} × {name} | {}", target.unwrap_or_default())
}
