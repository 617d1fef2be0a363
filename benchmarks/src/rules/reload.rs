//! Saves a rule file under a stream of requests, and times what a client sees.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Bench;
use super::bodies::{Bodies, Content, Layout};
use super::runner::Expect;
use crate::client::Connection;
use crate::proxy::Proxy;
use crate::race::Series;
use crate::race::verdict;
use crate::workload::Request;
use crate::workload::{GET, JSON_1K};

const PAUSE_TARGET_MS: f64 = 100.0;
const SAVE_TARGET_MS: f64 = 2000.0;
const GIVE_UP: Duration = Duration::from_secs(30);
/// Between requests, which leaves the cores to Redan and Envoy.
const GAP: Duration = Duration::from_millis(1);
/// Only the saved rule answers with this.
const NEW_STATUS: u16 = 418;

const ROWS: [(&str, Option<f64>); 7] = [
    ("From saving to enforcement", Some(SAVE_TARGET_MS)),
    ("The two longest GETs until then, together", None),
    ("Then the first 1 KB of JSON and injection", None),
    ("**The pause: those four requests**", Some(PAUSE_TARGET_MS)),
    ("Then the first 10 KB of near misses", None),
    ("**The pause with that too**", Some(PAUSE_TARGET_MS)),
    ("The second 10 KB of near misses", None),
];

pub fn measure(bench: &Bench) -> Result<()> {
    let bodies = Bodies::new(&bench.crs)?;
    let [one, forty] = [reloads(bench, &bodies, 1)?, reloads(bench, &bodies, 40)?];
    println!(
        "### New rules, in ms as a client waits\n\n\
         | Measure | One profile | Forty profiles | Target, for the medians |\n\
         |---|--:|--:|---|"
    );
    for ((name, target), (one, forty)) in ROWS.iter().zip(one.iter().zip(&forty)) {
        let worst = one.median().max(forty.median());
        let target = target.map(|target| format!("{target}: {}", verdict(worst <= target)));
        println!(
            "| {name} | {one} | {forty} | {} |",
            target.unwrap_or_default()
        );
    }
    Ok(())
}

fn reloads(bench: &Bench, bodies: &Bodies, profiles: u32) -> Result<[Series; ROWS.len()]> {
    // On one core, the worker would also wait for the compiler and for Envoy's main thread.
    let command = bench.stage.cores.on_both_cores();
    let proxy = Proxy::redan(bench.stage, command, &bench.profiles(profiles))?;
    let mut connection = Connection::open(proxy.address)?;
    let mut rows: [Series; ROWS.len()] = Default::default();
    for run in 0..bench.options.runs {
        let figures = reload(&proxy, &mut connection, bodies, run as usize)?;
        for (row, time) in rows.iter_mut().zip(figures) {
            row.0.push(time.as_secs_f64() * 1000.0);
        }
    }
    Ok(rows)
}

fn reload(
    proxy: &Proxy,
    connection: &mut Connection,
    bodies: &Bodies,
    run: usize,
) -> Result<[Duration; ROWS.len()]> {
    let mut time = |request: Request| -> Result<(u16, Duration)> {
        let bytes = request.to_bytes();
        let start = Instant::now();
        Ok((connection.exchange(&bytes)?.status, start.elapsed()))
    };

    // It is the last rule of phase 2, so a request that it refuses has been through all others.
    let marker = format!("edition{run}");
    let rule = format!(
        "SecRule ARGS:edition \"@streq {marker}\" \"id:10,phase:2,deny,status:{NEW_STATUS}\"\n"
    );
    fs::write(proxy.rule_file(), rule)?;
    let saved = Instant::now();
    let mut waits = Vec::new();
    loop {
        let mut request = GET.request(waits.len());
        request.head = request
            .head
            .replacen('?', &format!("?edition={marker}&"), 1);
        let (status, wait) = time(request)?;
        waits.push(wait);
        if status == NEW_STATUS {
            break;
        }
        Expect::Pass.check(status)?;
        ensure!(saved.elapsed() < GIVE_UP, "the new rule is not enforced");
        sleep(GAP);
    }
    let enforced = saved.elapsed();
    ensure!(
        waits.len() > 1,
        "the new rule's status came before the rule"
    );

    // One request waits while the worker loads the rules, and the next may be their first.
    waits.sort();
    let stall: Duration = waits.iter().rev().take(2).sum();
    let mut first = |request, expect: Expect| -> Result<Duration> {
        let (status, wait) = time(request)?;
        expect.check(status).map(|()| wait)
    };
    let ordinary =
        first(JSON_1K.request(run), Expect::Pass)? + first(JSON_1K.attack(run), Expect::Block)?;
    let near_misses = |seed| bodies.request(Content::NearMisses, Layout::ManyValues, 10_000, seed);
    let hostile = first(near_misses(2 * run as u64), Expect::Verdict)?;
    let again = first(near_misses(2 * run as u64 + 1), Expect::Verdict)?;
    let pause = stall + ordinary;
    Ok([
        enforced,
        stall,
        ordinary,
        pause,
        hostile,
        pause + hostile,
        again,
    ])
}
