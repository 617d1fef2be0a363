//! The cache and static sites, against their peers. Each part prints one Markdown table.

mod assets;
mod content;
mod cost;
mod lru;
mod memory;
mod ratio;
mod site;
mod trace;
mod workers;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};

use crate::origin::Origin;
use crate::parts;
use crate::proxy::{Proxy, Stage};
use crate::race::Pace;

const CACHED_ROUTE: &str = include_str!("../../setups/cache-profile.toml");
const DEFAULT_BUDGET_MIB: u32 = 256;
const NEEDS_NGINX: &str = "starting nginx (Debian's package: nginx-light)";

#[derive(Args)]
pub struct Options {
    /// What to measure [default: all]
    parts: Vec<Part>,
    /// Timed runs of each row. The part workers makes a third as many, of a second each
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// How long each side works in a run, in the parts cost and site
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 150)]
    slice: u64,
    /// The length of each trace in the part ratio
    #[arg(long, default_value_t = 60_000, value_parser = value_parser!(u32).range(1000..))]
    requests: u32,
    /// Chooses the traces of the part ratio
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Distinct URLs in the part memory
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1000..))]
    urls: u32,
    /// The cache's budget in the parts ratio and memory [default: 16 and 256]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    budget: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// CPU time for a hit, against Envoy's own cache, nginx and Varnish, and for a miss
    Cost,
    /// Hits with two workers against one
    Workers,
    /// The hit ratio against an exact LRU with the same bytes
    Ratio,
    /// Envoy's RSS over a million distinct URLs
    Memory,
    /// A static site against nginx
    Site,
}

/// What the parts share.
struct Bench<'a> {
    options: &'a Options,
    stage: &'a Stage<'a>,
    origin: &'a Origin,
}

pub fn run(options: &Options, stage: &Stage, origin: &Origin) -> Result<()> {
    let bench = Bench {
        options,
        stage,
        origin,
    };
    parts::run(&options.parts, |part| match part {
        Part::Cost => cost::measure(&bench),
        Part::Workers => workers::measure(&bench),
        Part::Ratio => ratio::measure(&bench),
        Part::Memory => memory::measure(&bench),
        Part::Site => site::measure(&bench),
    })
}

impl Bench<'_> {
    fn pace(&self) -> Pace {
        Pace {
            runs: self.options.runs,
            slice: Duration::from_millis(self.options.slice),
            patience: Duration::MAX,
        }
    }

    fn redan(&self, routes: &str) -> Result<Proxy> {
        let command = self.stage.cores.on_proxy_core();
        Proxy::redan(self.stage, command, routes).context("starting Redan")
    }
}

/// `redan.toml` for one route with an empty cache profile.
fn cached_route(budget_mib: u32) -> String {
    format!("[cache]\nmax_memory_mb = {budget_mib}\n\n{CACHED_ROUTE}")
}
