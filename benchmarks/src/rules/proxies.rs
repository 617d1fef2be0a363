//! Envoy with Redan against nginx with ModSecurity.

use anyhow::{Context, Result};
use redan_differential::Settings;

use super::Bench;
use super::runner::{Expect, blocks_injection, through};
use crate::proxy::Proxy;
use crate::race::verdict;
use crate::race::{Runner, figure, race};
use crate::workload::Workload;
use crate::workload::{GET, JSON_1K, JSON_100K};

static TARGETS: [(&Workload, f64); 3] = [(&GET, 12.0), (&JSON_1K, 25.0), (&JSON_100K, 40.0)];

pub fn measure(bench: &Bench) -> Result<()> {
    let stage = bench.stage;
    let redan = |routes: &str| Proxy::redan(stage, stage.cores.on_proxy_core(), routes);
    let nginx = Proxy::modsecurity(stage, &bench.crs.seclang(Settings::blocking(1)));
    let proxies = [
        nginx
            .context("starting nginx (Debian's packages: nginx, libnginx-mod-http-modsecurity)")?,
        redan(&bench.profiles(1))?,
        redan(include_str!("../../setups/no-rules.toml"))?,
        redan(include_str!("../../setups/plain.toml"))?,
    ];
    println!(
        "### In the proxy: paranoia 1, µs of CPU per request\n\n\
         | Requests | nginx + ModSecurity | Envoy + Redan | Times less | Target \
         | Redan without rules | Envoy alone |\n\
         |---|--:|--:|--:|---|--:|--:|"
    );
    for (workload, target) in TARGETS {
        if bench.wants(workload.name) {
            let cells = row(bench, &proxies, workload, target).context(workload.name)?;
            println!("| {} | {cells} |", workload.name);
        }
    }
    Ok(())
}

fn row(bench: &Bench, proxies: &[Proxy; 4], workload: &Workload, target: f64) -> Result<String> {
    for proxy in &proxies[..2] {
        blocks_injection(proxy, bench.origin, &workload.attack(0))?;
    }
    let requests: Vec<_> = (0..workload.distinct)
        .map(|index| workload.request(index).to_bytes())
        .collect();
    let [nginx, redan, floor, plain] = proxies.each_ref().map(|proxy| -> Result<_> {
        let mut side = through(proxy, bench.origin, &requests, Expect::Pass)?;
        side.work(bench.slice())?;
        Ok(side)
    });

    let series = race(
        bench.pace(),
        [&mut nginx?, &mut redan?, &mut floor?, &mut plain?],
    )?;
    let ratio = series[0].over(&series[1]);
    let [nginx, redan, floor, plain] = series.map(|series| figure(series.median()));
    let verdict = verdict(ratio.median() >= target);
    Ok(format!(
        "{nginx} | {redan} | {ratio} | {target}: {verdict} | {floor} | {plain}"
    ))
}
