//! Ten times the usual body, rule set, route table and cache, under a memory cap. The run fails if a
//! cost grows faster than its job.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use redan_differential::Crs;
use tempfile::TempDir;

use crate::check::{self, Duty};
use crate::origin::Origin;
use crate::parts;
use crate::peers::crs_route;
use crate::process::{cap_memory, coarse_cpu_time, peak_resident_kib};
use crate::proxy::{Proxy, Stage};
use crate::race::{Pace, figure, race};
use crate::through::{CONNECTIONS, Rotation, Through};
use crate::workload::{GET, Shape, Workload};

/// Ten times, and half as much again for the machine's drift and its processor's caches.
const MOST_GROWTH: f64 = 15.0;
/// For each process, beside a cache's budget.
const CAP_MIB: usize = 1536;
const PLAIN: &str = include_str!("../setups/plain.toml");
const PACE: Pace = Pace {
    runs: 15,
    slice: Duration::from_millis(150),
    patience: Duration::from_secs(20),
};

#[derive(Args)]
pub struct Options {
    /// What to scale [default: all]
    parts: Vec<Part>,
    /// Version 4 of the Core Rule Set, for the part body
    #[arg(long, value_name = "FOLDER", env = "REDAN_CRS_DIR")]
    crs: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    Body,
    Rules,
    Routes,
    Cache,
}

/// One side of a comparison.
struct Job {
    config: String,
    workload: Workload,
    duty: Duty,
    cap_mib: usize,
}

pub fn run(options: &Options, stage: &Stage, origin: &Origin) -> Result<()> {
    let (crs, folder) = (Crs::version_4(&options.crs)?, TempDir::new()?);
    let compare = |title, jobs| compare(title, jobs, stage, origin);
    parts::run(&options.parts, |part| match part {
        Part::Body => {
            let built_in = include_str!("../setups/balanced.toml");
            compare(
                "0.9 and 9 MB of JSON, built-in WAF",
                [900, 9000].map(|kb| body(built_in, kb)),
            )?;
            compare(
                "0.9 and 9 MB of JSON, CRS",
                [900, 9000].map(|kb| body(&crs_route(&crs), kb)),
            )
        }
        Part::Rules => compare(
            "700 and 7,000 rules",
            [rules(700, &folder)?, rules(7000, &folder)?],
        ),
        Part::Routes => compare(
            "1,000 and 10,000 routes, of which the last matches",
            [1000, 10_000].map(routes),
        ),
        Part::Cache => compare(
            "256 and 2,560 MiB of cache, half full of 64 KB files",
            [256, 2560].map(cache),
        ),
    })
}

fn job(config: String, workload: Workload, duty: Duty) -> Job {
    Job {
        config,
        workload,
        duty,
        cap_mib: CAP_MIB,
    }
}

fn body(config: &str, kb: usize) -> Job {
    let shape = Shape::Order { bytes: kb * 1000 };
    job(
        config.into(),
        Workload::new("", shape, 4, 1024),
        Duty::Inspect,
    )
}

/// Each rule has a pattern of its own, and the last one finds the injection.
fn rules(count: usize, folder: &TempDir) -> Result<Job> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = "SecRuleEngine On\n".to_owned();
    for id in 1..count {
        let [a, b] = [(); 2].map(|()| String::from_iter((0..6).map(|_| rng.lowercase())));
        let rule =
            format!(r#""@rx \b{a}\W+(?:{b}|\d{{3}})" "id:{id},deny,t:urlDecodeUni,t:lowercase""#);
        writeln!(text, "SecRule ARGS|REQUEST_COOKIES|REQUEST_HEADERS {rule}")?;
    }
    writeln!(text, r#"SecRule ARGS "@detectSQLi" "id:{count},deny""#)?;
    let path = folder.path().join(format!("{count}.conf"));
    fs::write(&path, text)?;
    let profile = format!(
        "[waf_profile.own]\nmode = 'off'\nrules = '{}'",
        path.display()
    );
    Ok(job(
        format!("{PLAIN}waf_profile = 'own'\n{profile}\n"),
        GET,
        Duty::Inspect,
    ))
}

fn routes(count: usize) -> Job {
    let route = |path: &str| {
        format!("[[route]]\npath = '{path}'\nupstream = 'origin'\nwaf_profile = 'site'\n")
    };
    let others =
        String::from_iter((1..count).map(|number| route(&format!("/s{number}/{{*rest}}"))));
    job(
        others + include_str!("../setups/balanced.toml"),
        GET,
        Duty::Inspect,
    )
}

fn cache(budget_mib: usize) -> Job {
    let config = format!(
        "[cache]\nmax_memory_mb = {budget_mib}\n{}",
        include_str!("../setups/cache.toml")
    );
    let files = Workload::new("", Shape::Asset("js"), budget_mib * 8, 64 << 10);
    Job {
        cap_mib: CAP_MIB + budget_mib,
        ..job(config, files, Duty::ServeHits)
    }
}

fn compare(title: &str, jobs: [Job; 2], stage: &Stage, origin: &Origin) -> Result<()> {
    let [usual, large] = jobs.each_ref().map(|job| -> Result<_> {
        let proxy = Proxy::redan(stage, stage.cores.on_proxy_core(), &job.config)?;
        for pid in [proxy.id(), proxy.workers[0]] {
            cap_memory(pid, job.cap_mib as u64)?;
        }
        let start = coarse_cpu_time(proxy.id())? + coarse_cpu_time(proxy.workers[0])?;
        check::verify(&job.workload, job.duty, &proxy, origin)?;
        Ok((proxy, start.as_secs_f64()))
    });
    let (usual, large) = (
        usual.context("the usual size")?,
        large.context("ten times the size")?,
    );
    let side = |proxy, job: &Job| {
        let connections = CONNECTIONS.min(job.workload.distinct / 4);
        Through::new(
            proxy,
            origin,
            connections,
            Rotation::new(&job.workload, job.duty),
        )
    };
    let micros = race(
        PACE,
        [
            &mut side(&usual.0, &jobs[0])?,
            &mut side(&large.0, &jobs[1])?,
        ],
    )?;
    let peak = |pid| Ok::<_, anyhow::Error>(peak_resident_kib(pid)? as f64 / 1024.0);
    let costs = [
        (
            "µs of CPU per request",
            micros.map(|series| series.median()),
        ),
        ("Seconds of CPU to start", [usual.1, large.1]),
        (
            "Envoy's peak RSS, MiB",
            [peak(usual.0.workers[0])?, peak(large.0.workers[0])?],
        ),
        (
            "The control plane's",
            [peak(usual.0.id())?, peak(large.0.id())?],
        ),
    ];
    println!("| {title} | Usual | Ten times | Growth |\n|---|--:|--:|--:|");
    for (name, [usual, large]) in costs {
        println!(
            "| {name} | {} | {} | {:.1} |",
            figure(usual),
            figure(large),
            large / usual
        );
    }
    let has_outgrown = costs
        .iter()
        .any(|(_, [usual, large])| large / usual > MOST_GROWTH);
    ensure!(!has_outgrown, "a cost grew more than {MOST_GROWTH} times");
    Ok(())
}
