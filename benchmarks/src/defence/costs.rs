//! CPU time per request with each feature, against the same route without it.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Bench, MANY, strangers};
use crate::client::{self, Connection};
use crate::load::Load;
use crate::plan::{BALANCED, Cell, GET, PLAIN};
use crate::process;
use crate::proxy::Proxy;
use crate::race::{Pace, Runner, Series, race};
use crate::{check, report};

const PLAIN_ROUTE: &str = include_str!("../../setups/plain.toml");
const WAF_ROUTE: &str = include_str!("../../setups/balanced.toml");
const SLICE_SECS: u32 = 1;

struct Side<'a> {
    name: &'a str,
    bench: &'a Bench<'a>,
    proxy: Proxy,
    cell: Cell,
    load: Load,
    /// Valkey's process, if it has one.
    store: Option<u32>,
    /// Microseconds per request in the control plane, and in the store.
    others: [Series; 2],
}

impl<'a> Side<'a> {
    fn start(bench: &'a Bench, name: &'a str, config: &str) -> Result<Self> {
        let setup = if config.contains("waf_profile") {
            &BALANCED
        } else {
            &PLAIN
        };
        let (proxy, cell) = (bench.redan(config)?, Cell::new(&GET, setup));
        check::verify(&cell, proxy.address, bench.origin)?;
        let (load, store, others) = (Load::new(16)?, None, Default::default());
        Ok(Self {
            name,
            bench,
            proxy,
            cell,
            load,
            store,
            others,
        })
    }

    fn expect_metric(&self, series: &str, least: u64) -> Result<()> {
        let found = self.proxy.metric(series)?;
        ensure!(found >= least, "{}: {series} is {found}", self.name);
        Ok(())
    }
}

impl Runner for Side<'_> {
    fn work(&mut self, _: Duration) -> Result<f64> {
        let pids = [Some(self.proxy.id()), self.store];
        let times = || pids.map(|pid| pid.and_then(|pid| process::coarse_cpu_time(pid).ok()));
        let before = times();
        let sample = self
            .load
            .run(&self.cell, &self.proxy, self.bench.origin, SLICE_SECS)?;
        for ((series, before), after) in self.others.iter_mut().zip(before).zip(times()) {
            let spent = after
                .unwrap_or_default()
                .saturating_sub(before.unwrap_or_default());
            series
                .0
                .push(spent.as_secs_f64() * 1e6 / (sample.per_second * f64::from(SLICE_SECS)));
        }
        Ok(sample.micros)
    }
}

/// The first side is the baseline.
fn table<const N: usize>(title: &str, sides: &mut [Side<'_>; N]) -> Result<(String, [Series; N])> {
    let pace = |runs| Pace {
        runs,
        slice: Duration::ZERO,
        patience: Duration::MAX,
    };
    let runs = sides[0].bench.options.runs;
    race(
        pace(1),
        sides.each_mut().map(|side| side as &mut dyn Runner),
    )?;
    let times = race(
        pace(runs),
        sides.each_mut().map(|side| side as &mut dyn Runner),
    )?;
    let ratios = times.each_ref().map(|own| own.over(&times[0]));
    let mut text = format!(
        "### {title}\n\n| Set-up | Envoy, µs | Ratio | Control plane, µs | Store, µs | Envoy's RSS | Control plane's |\n\
         |---|--:|--:|--:|--:|--:|--:|\n"
    );
    for ((side, time), ratio) in sides.iter().zip(&times).zip(&ratios) {
        let [own, store] = side.others.each_ref().map(Series::median);
        let (envoy, redan) = (
            side.proxy.resident_kib()?,
            process::resident_kib(side.proxy.id())?,
        );
        text += &format!(
            "| {} | {time} | {ratio:.3} | {own:.1} | {store:.1} | {} MiB | {} MiB |\n",
            side.name,
            envoy / 1024,
            redan / 1024,
        );
    }
    Ok((text, ratios))
}

pub fn bans(bench: &Bench) -> Result<String> {
    let strangers = strangers();
    let listed = format!(
        "{PLAIN_ROUTE}[bans]\nlist_paths = ['{}']\n",
        bench.list(&strangers)?
    );
    let mut sides = [
        Side::start(bench, "No bans", PLAIN_ROUTE)?,
        Side::start(bench, "100,000 in a block list", &listed)?,
        Side::start(bench, "100,000 bans with 50 ends", PLAIN_ROUTE)?,
    ];
    for (hours, addresses) in (1..).zip(strangers.chunks(MANY / 50)) {
        let ban =
            json!({"addresses": addresses, "duration_secs": hours * 3600, "timeout_secs": 50});
        client::post(sides[2].proxy.admin()?, "/bans", &ban)?;
    }
    // A few addresses are drawn twice.
    sides[1].expect_metric(r#"redan_bans{source="list"}"#, MANY as u64 - 10)?;
    sides[2].expect_metric(r#"redan_bans{source="operator"}"#, MANY as u64 - 10)?;
    let (text, ratios) = table("Bans", &mut sides)?;
    let is_met = ratios.iter().all(|ratio| ratio.median() <= 1.05);
    Ok(format!(
        "{text}\nAt most 1.05: {}\n",
        report::verdict(is_met)
    ))
}

pub fn limits(bench: &Bench) -> Result<String> {
    let valkey = bench.valkey()?;
    let local = format!("{PLAIN_ROUTE}rate_limit_rps = 1000000\n");
    let global = format!("{local}rate_limit_scope = 'global'\nrate_limit_on_failure = 'closed'\n");
    let mut tagged = strangers();
    tagged.push("127.0.0.0/8".to_owned());
    let origins = format!(
        "{PLAIN_ROUTE}[origins]\ntags = {{ known = '{}' }}\n",
        bench.list(&tagged)?
    );
    let mut sides = [
        Side::start(bench, "A plain route", PLAIN_ROUTE)?,
        Side::start(bench, "A local limit", &local)?,
        Side::start(bench, "A global limit", &global)?,
        Side::start(
            bench,
            "A global limit in Valkey",
            &(global.clone() + &valkey.table()),
        )?,
        Side::start(bench, "A tag among 100,000 networks", &origins)?,
        Side::start(bench, "A tarpit", &format!("{PLAIN_ROUTE}[tarpit]\n"))?,
    ];
    sides[3].store = Some(valkey.process.0.id());
    let (text, _) = table("Limits, tags and the tarpit", &mut sides)?;
    for side in &sides[2..4] {
        side.expect_metric(r#"redan_global_limit_checks_total{result="allowed"}"#, 1000)?;
    }
    sides[4].expect_metric(r#"redan_origin_requests_total{tag="known"}"#, 1000)?;
    Ok(text)
}

pub fn waf(bench: &Bench) -> Result<String> {
    let mut sides = [
        Side::start(bench, "The balanced WAF", WAF_ROUTE)?,
        Side::start(
            bench,
            "With reputation",
            &format!("{WAF_ROUTE}[reputation]\n"),
        )?,
        Side::start(
            bench,
            "On a node that takes part in a roll-out",
            &format!("{WAF_ROUTE}[rollout]\nmanual = true\n"),
        )?,
    ];
    let file = sides[2].proxy.rule_file().with_file_name("redan.toml");
    let edited = fs::read_to_string(&file)?.replace(
        "entropy_check",
        "deny_patterns = ['no-such-word']\nentropy_check",
    );
    fs::write(file, edited)?;
    sleep(Duration::from_secs(4));
    let (text, _) = table("Reputation and roll-outs", &mut sides)?;
    sides[2].expect_metric(r#"redan_waf_compared_total{blocked_by="neither"}"#, 1000)?;

    let (proxy, blocks) = (&sides[1].proxy, 20_000);
    let (mut connection, attack) = (Connection::open(proxy.address)?, GET.attack(0).to_bytes());
    let cost = |proxy: &Proxy, connection: &mut Connection| {
        let before = process::coarse_cpu_time(proxy.id())?;
        for _ in 0..blocks {
            connection.exchange(&attack)?;
        }
        sleep(Duration::from_secs(1));
        anyhow::Ok(
            (process::coarse_cpu_time(proxy.id())? - before).as_secs_f64() * 1e6 / blocks as f64,
        )
    };
    let with = cost(proxy, &mut connection)?;
    // `redan run` also passes each audit record on, with or without reputation.
    let without = cost(
        &sides[0].proxy,
        &mut Connection::open(sides[0].proxy.address)?,
    )?;
    sides[1].expect_metric(r#"redan_reputation_blocks_total{result="counted"}"#, blocks)?;
    Ok(format!(
        "{text}\nA block costs the control plane {with:.1} µs with reputation, and {without:.1} µs without.\n"
    ))
}
