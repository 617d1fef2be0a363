//! Envoy with Redan against nginx with ModSecurity.

use anyhow::{Context, Result};
use redan_differential::Settings;

use super::Bench;
use super::runner::{Expect, blocks_injection, through};
use crate::process::coarse_cpu_time;
use crate::proxy::{Proxy, Runtime, Stage};
use crate::race::{Runner, figure, race, verdict};
use crate::workload::{GET, GET_VARIED, JSON_1K, JSON_100K, Workload};

/// For Wasm, and for the native runtime.
static TARGETS: [(&Workload, [f64; 2]); 4] = [
    (&GET, [18.0, 22.0]),
    (&GET_VARIED, [18.0, 22.0]),
    (&JSON_1K, [40.0, 55.0]),
    (&JSON_100K, [40.0, 55.0]),
];

pub fn measure(bench: &Bench) -> Result<()> {
    let stage = bench.stage;
    let redan = |runtime| {
        let command = stage.cores.on_proxy_core();
        Proxy::redan(&Stage { runtime, ..*stage }, command, &bench.profiles(1))
    };
    let nginx = Proxy::modsecurity(stage, &bench.crs.seclang(Settings::blocking(1)));
    let proxies = [
        nginx
            .context("starting nginx (Debian's packages: nginx, libnginx-mod-http-modsecurity)")?,
        redan(Runtime::Wasm)?,
        redan(Runtime::Native)?,
    ];
    println!(
        "### Seconds of CPU from start to serving\n\n| Runtime | Redan | Envoy |\n|---|--:|--:|"
    );
    for (runtime, proxy) in ["Wasm", "Native"].iter().zip(&proxies[1..]) {
        let [own, envoy] = [proxy.id(), proxy.workers[0]].map(coarse_cpu_time);
        let [own, envoy] = [own?, envoy?].map(|time| time.as_secs_f64());
        println!("| {runtime} | {own:.2} | {envoy:.2} |");
    }
    println!(
        "\n### In the proxy: paranoia 1, µs of CPU per request\n\n\
         | Requests | nginx + ModSecurity | Wasm | Times less | Target | Native | Times less | Target |\n\
         |---|--:|--:|--:|---|--:|--:|---|"
    );
    for (workload, targets) in TARGETS {
        if bench.wants(workload.name) {
            let cells = row(bench, &proxies, workload, targets).context(workload.name)?;
            println!("| {} | {cells} |", workload.name);
        }
    }
    Ok(())
}

fn row(
    bench: &Bench,
    proxies: &[Proxy; 3],
    workload: &Workload,
    targets: [f64; 2],
) -> Result<String> {
    let requests: Vec<_> = (0..workload.distinct)
        .map(|index| workload.request(index).to_bytes())
        .collect();
    let [nginx, wasm, native] = proxies.each_ref().map(|proxy| -> Result<_> {
        blocks_injection(proxy, bench.origin, &workload.attack(0))?;
        let mut side = through(proxy, bench.origin, &requests, Expect::Pass)?;
        side.work(bench.slice())?;
        Ok(side)
    });
    let [nginx, ours @ ..] = race(bench.pace(), [&mut nginx?, &mut wasm?, &mut native?])?;
    let mut cells = figure(nginx.median());
    for (own, target) in ours.iter().zip(targets) {
        let ratio = nginx.over(own);
        let verdict = verdict(ratio.median() >= target);
        cells += &format!(
            " | {} | {ratio} | {target}: {verdict}",
            figure(own.median())
        );
    }
    Ok(cells)
}
