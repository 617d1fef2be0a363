//! Redan and its peers on the same core, with the same origin and certificate.

mod cells;
mod chart;
mod connections;
mod latency;
mod model;
mod plan;
mod report;
mod setups;
mod summary;
mod sweep;
mod targets;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, value_parser};

use self::plan::{Part, Selection};
use self::report::Report;
use self::setups::Setups;
pub use self::setups::crs_route;
use crate::origin::Origin;
use crate::proxy::Stage;
use crate::tls::Tls;

#[derive(Args)]
pub struct Options {
    /// Parts (targets, cells, sweep, connections), cells (get/balanced), workloads (get) or set-ups
    /// (balanced) to measure [default: all]
    names: Vec<String>,
    /// One run of the main cells, and rough ratios for the targets, in under three minutes
    #[arg(long, conflicts_with = "runs")]
    quick: bool,
    /// Timed runs of each cell. A target's ratio has 40 slices for each
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Length of a timed run
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,
    /// Length of the untimed first run of each cell
    #[arg(long, value_name = "SECONDS", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    warm_up: u32,
    /// Keep-alive connections from wrk
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    connections: u16,
    /// Requests a second at which latency is taken, or half of what a set-up can serve if that is less
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// Another Wasm WAF to measure. FILE.json beside it, if there is one, is its configuration
    #[arg(long, value_name = "FILE")]
    wasm_waf: Vec<PathBuf>,
    /// Version 4 of the Core Rule Set. Without it, the set-ups that need it are left out
    #[arg(long, value_name = "FOLDER", env = "REDAN_CRS_DIR")]
    crs: Option<PathBuf>,
    /// Has redan_waf.wasm and redan_empty_filter.wasm
    #[arg(
        long,
        value_name = "FOLDER",
        default_value = "target/modules/wasm32-unknown-unknown/wasm"
    )]
    modules: PathBuf,
    /// Where the JSON and the charts go
    #[arg(long, value_name = "FOLDER", default_value = "target/bench")]
    out: PathBuf,
    /// Record one more, untimed run of each cell with perf, into this folder
    #[arg(long, value_name = "FOLDER")]
    perf: Option<PathBuf>,
}

/// What the parts share.
struct Bench<'a> {
    options: &'a Options,
    selection: Selection,
    setups: Setups,
    /// With TLS.
    stage: Stage<'a>,
    origin: &'a Origin,
}

pub fn run(options: &Options, stage: &Stage, origin: &Origin) -> Result<()> {
    let (tls, setups) = (Tls::new()?, Setups::new(options, stage.redan)?);
    let bench = Bench {
        options,
        selection: Selection::new(&options.names, options.quick, &setups.foreign())?,
        stage: Stage {
            tls: Some(&tls),
            ..*stage
        },
        setups,
        origin,
    };
    let mut report = Report::new(&bench)?;
    for part in bench.selection.parts() {
        match part {
            Part::Targets => report.targets = targets::measure(&bench)?,
            Part::Cells => report.cells = cells::measure(&bench)?,
            Part::Sweep => report.sweep = sweep::measure(&bench)?,
            Part::Connections => report.connections = connections::measure(&bench)?,
        }
        // A later part's failure does not take this one's figures with it.
        report.save(&options.out)?;
    }
    print!("{}", report.markdown());
    eprintln!("The JSON and the charts are in {}", options.out.display());
    Ok(())
}

impl Bench<'_> {
    fn runs(&self) -> u32 {
        if self.options.quick {
            1
        } else {
            self.options.runs
        }
    }
}
