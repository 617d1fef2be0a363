//! Measures Redan in a real Envoy, beside its peers. `peers` is the suite that runs by default.

mod cache;
mod check;
mod client;
mod defence;
mod fleet;
mod growth;
mod load;
mod origin;
mod parts;
mod peers;
mod process;
mod proxy;
mod race;
mod rules;
mod scale;
mod through;
mod tls;
mod workload;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::origin::Origin;
use crate::process::Cores;
use crate::proxy::{Runtime, Stage};

/// Measures Redan beside Envoy, nginx, ModSecurity, HAProxy and Varnish.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    suite: Option<Suite>,
    /// The redan binary
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        default_value = "target/release/redan"
    )]
    redan: PathBuf,
    /// The runtime of Redan's filters, in the suites that do not run both
    #[arg(long, global = true, default_value = "wasm")]
    runtime: Runtime,
    #[command(flatten)]
    peers: peers::Options,
}

#[derive(Subcommand)]
enum Suite {
    /// Measures the Core Rule Set in Redan against ModSecurity
    Rules(rules::Options),
    /// Measures the cache and static sites against Envoy's own cache, nginx, Varnish and LRU
    Cache(cache::Options),
    /// Measures how fast a rule change reaches many xDS clients, and the control plane's memory
    Fleet(fleet::Options),
    /// Measures bans, global limits, reputation, origin tags and roll-outs
    Defence(defence::Options),
    /// Checks that ten times the body, the rules, the routes or the cache cost at most ten times more
    Scale(scale::Options),
    /// Measures a request among many routes or workers, and a change among many hosts and certificates
    Growth(growth::Options),
}

fn main() -> Result<()> {
    let options = Arguments::parse();
    process::allow_many_files()?;
    let cores = Cores::claim()?;
    let origin = Origin::start()?;
    eprintln!(
        "Proxy on core {}; the load and the origin on core {}",
        cores.proxy, cores.load
    );
    let stage = Stage {
        redan: &options.redan,
        origin: origin.address,
        cores,
        workers: 1,
        tls: None,
        runtime: options.runtime,
    };
    match &options.suite {
        Some(Suite::Rules(options)) => rules::run(options, &stage, &origin),
        Some(Suite::Cache(options)) => cache::run(options, &stage, &origin),
        Some(Suite::Fleet(options)) => fleet::run(options, &stage),
        Some(Suite::Defence(options)) => defence::run(options, &stage, &origin),
        Some(Suite::Scale(options)) => scale::run(options, &stage, &origin),
        Some(Suite::Growth(options)) => growth::run(options, &stage, &origin),
        None => peers::run(&options.peers, &stage, &origin),
    }
}
