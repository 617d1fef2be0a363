//! How soon a ban holds, and how exactly a global limit does, with two Envoys on two replicas.

use std::net::SocketAddr;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Bench, strangers};
use crate::client::{self, Connection};
use crate::proxy::Proxy;
use crate::race::Series;
use crate::race::verdict;
use crate::workload::GET;

const ROUTE: &str = include_str!("../../setups/plain.toml");
const GIVE_UP: Duration = Duration::from_secs(30);

pub fn delay(bench: &Bench) -> Result<String> {
    let valkey = bench.valkey()?;
    let config = format!("{ROUTE}{}", valkey.table());
    let [asked, other] = [bench.redan(&config)?, bench.redan(&config)?];
    let mut text = "### From asking for a ban to the first 403, in ms\n\n\
                    | Other bans | The replica that was asked | The other | Within 1 s |\n|--:|--:|--:|---|\n"
        .to_owned();
    let mut loading = 0.0;
    for others in [Vec::new(), strangers()] {
        if !others.is_empty() {
            let started = Instant::now();
            client::post(
                asked.admin()?,
                "/bans",
                &json!({"addresses": others, "timeout_secs": 50}),
            )?;
            loading = started.elapsed().as_secs_f64();
            sleep(Duration::from_secs(10));
        }
        let mut times = [Series::default(), Series::default()];
        for run in 0..9 {
            // Out of step with the replicas' polling.
            sleep(Duration::from_millis(200 + 37 * run));
            for (series, millis) in times.iter_mut().zip(change(&asked, &other, "/bans", 403)?) {
                series.0.push(millis);
            }
            change(&asked, &other, "/unban", 200)?;
        }
        let is_met = verdict(times.iter().all(|series| series.most() <= 1000.0));
        text += &format!(
            "| {} | {:.0} | {:.0} | {is_met} |\n",
            others.len(),
            times[0],
            times[1]
        );
    }
    let started = Instant::now();
    client::post(
        asked.admin()?,
        "/unban",
        &json!({"addresses": [strangers()[0]], "timeout_secs": 50}),
    )?;
    let lifting = started.elapsed().as_secs_f64();
    Ok(format!(
        "{text}\nTo store those and load them took {loading:.1} s, and to lift one {lifting:.1} s.\n"
    ))
}

/// The milliseconds until each Envoy gives this machine the status.
fn change(asked: &Proxy, other: &Proxy, path: &str, status: u16) -> Result<[f64; 2]> {
    let started = Instant::now();
    let watch = |address| {
        let (mut connection, request) = (Connection::open(address)?, GET.request(0).to_bytes());
        while connection.exchange(&request)?.status != status {
            ensure!(started.elapsed() < GIVE_UP, "the change did not arrive");
            sleep(Duration::from_millis(2));
        }
        Ok(started.elapsed().as_secs_f64() * 1000.0)
    };
    scope(|scope| {
        let [first, second] =
            [asked.address, other.address].map(|at| scope.spawn(move || watch(at)));
        client::post(asked.admin()?, path, &json!({"addresses": ["127.0.0.1"]}))?;
        Ok([
            first.join().expect("no panic")?,
            second.join().expect("no panic")?,
        ])
    })
}

pub fn accuracy(bench: &Bench) -> Result<String> {
    let length = Duration::from_secs(10);
    let mut text = "### A global limit under a flood of 10 s\n\n\
                    | Limit | Sent | Served | Served, of what the limit allows | Within 5% |\n|--:|--:|--:|--:|---|\n"
        .to_owned();
    for rate in [20, 500] {
        let valkey = bench.valkey()?;
        let config = format!(
            "{ROUTE}rate_limit_rps = {rate}\nrate_limit_scope = 'global'\n{}",
            valkey.table()
        );
        let proxies = [bench.redan(&config)?, bench.redan(&config)?];
        // The budget fills again after the check that they serve.
        sleep(Duration::from_secs(2));
        let until = Instant::now() + length;
        let counts = scope(|scope| {
            let addresses = proxies.iter().flat_map(|proxy| [proxy.address; 4]);
            let floods = Vec::from_iter(addresses.map(|at| scope.spawn(move || flood(at, until))));
            floods
                .into_iter()
                .map(|flood| flood.join().expect("no panic"))
                .collect::<Result<Vec<_>>>()
        })?;
        let [sent, served] = [0, 1].map(|index| counts.iter().map(|pair| pair[index]).sum::<u64>());
        // One window at once, and then the rate.
        let share = served as f64 / (f64::from(rate) * (1.0 + length.as_secs_f64()));
        ensure!(sent > 2 * served, "{sent} requests are no flood");
        let is_met = verdict((share - 1.0).abs() <= 0.05);
        text += &format!(
            "| {rate}/s | {sent} | {served} | {:.1}% | {is_met} |\n",
            share * 100.0
        );
    }
    Ok(text)
}

/// How many were sent, and how many served.
fn flood(address: SocketAddr, until: Instant) -> Result<[u64; 2]> {
    let (mut connection, request) = (Connection::open(address)?, GET.request(0).to_bytes());
    let (mut sent, mut served) = (0, 0);
    while Instant::now() < until {
        let status = connection.exchange(&request)?.status;
        ensure!(matches!(status, 200 | 429), "a request got {status}");
        (sent, served) = (sent + 1, served + u64::from(status == 200));
    }
    Ok([sent, served])
}
