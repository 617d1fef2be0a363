//! CPU time per request with each feature, against the same route without it.

use std::borrow::Cow;
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Bench, MANY, strangers};
use crate::check;
use crate::client::{self, Connection, Response};
use crate::process;
use crate::proxy::Proxy;
use crate::race::{Pace, Runner, Series, race};
use crate::through::{CONNECTIONS, Script, Source, Through};
use crate::workload::GET;

const PLAIN_ROUTE: &str = include_str!("../../setups/plain.toml");
const WAF_ROUTE: &str = include_str!("../../setups/balanced.toml");
/// Short, since a few percent are to be told apart on a machine whose speed drifts.
const SLICE: Duration = Duration::from_millis(40);

struct Side<'a> {
    name: &'a str,
    proxy: Proxy,
    /// Valkey's process, if it has one.
    store: Option<u32>,
}

impl<'a> Side<'a> {
    fn start(bench: &Bench, name: &'a str, config: &str) -> Result<Self> {
        let duty = if config.contains("waf_profile") {
            check::Duty::Inspect
        } else {
            check::Duty::Forward
        };
        let (proxy, store) = (bench.redan(config)?, None);
        check::verify(&GET, duty, &proxy, bench.origin)?;
        Ok(Self { name, proxy, store })
    }

    fn expect_metric(&self, series: &str, least: u64) -> Result<()> {
        let found = self.proxy.metric(series)?;
        ensure!(found >= least, "{}: {series} is {found}", self.name);
        Ok(())
    }

    /// The microseconds that the control plane and the store have spent.
    fn others(&self) -> Result<[f64; 2]> {
        let store = self.store.map(process::coarse_cpu_time).transpose()?;
        let times = [
            process::coarse_cpu_time(self.proxy.id())?,
            store.unwrap_or_default(),
        ];
        Ok(times.map(|time| time.as_secs_f64() * 1e6))
    }
}

struct Searches<'a>(&'a [Vec<u8>]);

impl Script for Searches<'_> {
    fn request(&self, index: usize) -> Cow<'_, [u8]> {
        self.0[index % self.0.len()].as_slice().into()
    }

    fn check(&self, _: usize, response: &Response) -> Result<Source> {
        check::is_page(response, GET.response_bytes).map(|()| Source::Origin)
    }
}

/// The first side is the baseline.
fn table<const N: usize>(
    bench: &Bench,
    title: &str,
    sides: &[Side<'_>; N],
) -> Result<(String, [Series; N])> {
    let requests = Vec::from_iter((0..GET.distinct).map(|index| GET.request(index).to_bytes()));
    let mut runners = Vec::new();
    for side in sides {
        let mut runner = Through::new(&side.proxy, bench.origin, CONNECTIONS, Searches(&requests))?;
        runner.advance_to(requests.len())?;
        runners.push(runner);
    }
    let mut each = runners.iter_mut();
    let lanes = std::array::from_fn(|_| each.next().expect("one for each side") as &mut dyn Runner);
    let pace = Pace {
        runs: bench.options.runs,
        slice: SLICE,
        patience: Duration::MAX,
    };
    let times: [Series; N] = race(pace, lanes)?;
    let ratios = times.each_ref().map(|own| own.over(&times[0]));
    let mut text = format!(
        "### {title}\n\n| Set-up | Envoy, µs | Ratio (95%) | Control plane, µs | Store, µs | Envoy's RSS | Control plane's |\n\
         |---|--:|--:|--:|--:|--:|--:|\n"
    );
    for (index, (side, runner)) in sides.iter().zip(&mut runners).enumerate() {
        // In one stretch, or the time of the others' turns would count as idle work.
        let (before, count) = (side.others()?, 20_000);
        runner.advance_to(runner.position() + count)?;
        let after = side.others()?;
        let [own, store] = [0, 1].map(|part| (after[part] - before[part]) / count as f64);
        let [ratio, least, most] = ratios[index].estimate();
        text += &format!(
            "| {} | {:.0} | {ratio:.3} ({least:.3}–{most:.3}) | {own:.1} | {store:.1} | {} MiB | {} MiB |\n",
            side.name,
            times[index].median(),
            side.proxy.resident_kib()? / 1024,
            process::resident_kib(side.proxy.id())? / 1024,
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
    let sides = [
        Side::start(bench, "No bans", PLAIN_ROUTE)?,
        Side::start(bench, "100,000 in a block list", &listed)?,
        Side::start(bench, "100,000 bans with 50 ends", PLAIN_ROUTE)?,
        Side::start(bench, "No bans again, to show the noise", PLAIN_ROUTE)?,
    ];
    for (hours, addresses) in (1..).zip(strangers.chunks(MANY / 50)) {
        let ban =
            json!({"addresses": addresses, "duration_secs": hours * 3600, "timeout_secs": 50});
        client::post(sides[2].proxy.admin()?, "/bans", &ban)?;
    }
    // A few addresses are drawn twice.
    sides[1].expect_metric(r#"redan_bans{source="list"}"#, MANY as u64 - 10)?;
    sides[2].expect_metric(r#"redan_bans{source="operator"}"#, MANY as u64 - 10)?;
    let (text, ratios) = table(bench, "Bans", &sides)?;
    let is_met = ratios.iter().all(|ratio| ratio.median() <= 1.05);
    Ok(format!(
        "{text}\nAt most 1.05: {}\n",
        crate::race::verdict(is_met)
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
    let (text, _) = table(bench, "Limits, tags and the tarpit", &sides)?;
    for side in &sides[2..4] {
        side.expect_metric(r#"redan_global_limit_checks_total{result="allowed"}"#, 1000)?;
    }
    sides[4].expect_metric(r#"redan_origin_requests_total{tag="known"}"#, 1000)?;
    Ok(text)
}

pub fn waf(bench: &Bench) -> Result<String> {
    let sides = [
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
    let (text, _) = table(bench, "Reputation and roll-outs", &sides)?;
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
