//! The Core Rule Set in Redan and in ModSecurity. Each part prints one Markdown table.

mod bodies;
mod hostile;
mod library;
mod memory;
mod proxies;
mod reload;
mod replay;
mod runner;
mod waiting;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use redan_differential::Crs;

use crate::origin::Origin;
use crate::parts;
use crate::proxy::{RULE_FILE, Stage};
use crate::race::Pace;

#[derive(Args)]
pub struct Options {
    /// What to measure [default: all]
    parts: Vec<Part>,
    /// Version 4 of the Core Rule Set: the folder with crs-setup.conf.example and rules/
    #[arg(long, value_name = "FOLDER", env = "REDAN_CRS_DIR")]
    crs: PathBuf,
    /// Timed runs of each row. Rows that take seconds stop after three
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// How long each side works in a run
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 150)]
    slice: u64,
    /// Only the rows whose name contains this, in the parts library, proxies, hostile and waiting
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    rows: String,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// The engine against libmodsecurity, both in this process
    Library,
    /// Envoy with Redan against nginx with ModSecurity
    Proxies,
    /// Bodies built to defeat the screens, from 10 KB to 1 MB
    Hostile,
    /// How long a small request waits beside the largest bodies, on one worker
    Waiting,
    /// A worker's memory with forty profiles
    Memory,
    /// A worker's pause when new rules arrive, and the time from saving to enforcement
    Reload,
    /// The time and the memory of `redan replay`, for up to a million lines
    Replay,
}

/// What the parts share.
struct Bench<'a> {
    options: &'a Options,
    crs: Crs,
    stage: &'a Stage<'a>,
    origin: &'a Origin,
}

pub fn run(options: &Options, stage: &Stage, origin: &Origin) -> Result<()> {
    let bench = Bench {
        options,
        crs: Crs::version_4(&options.crs)?,
        stage,
        origin,
    };
    parts::run(&options.parts, |part| match part {
        Part::Library => library::measure(&bench),
        Part::Proxies => proxies::measure(&bench),
        Part::Hostile => hostile::measure(&bench),
        Part::Waiting => waiting::measure(&bench),
        Part::Memory => memory::measure(&bench),
        Part::Reload => reload::measure(&bench),
        Part::Replay => replay::measure(&bench),
    })
}

impl Bench<'_> {
    fn wants(&self, row: &str) -> bool {
        row.contains(&self.options.rows)
    }

    fn slice(&self) -> Duration {
        Duration::from_millis(self.options.slice)
    }

    fn pace(&self) -> Pace {
        Pace {
            runs: self.options.runs,
            slice: self.slice(),
            patience: Duration::from_secs(8),
        }
    }

    /// `redan.toml` for this many blocking profiles, which differ in paranoia and threshold. The
    /// first has the rule set's defaults and serves every host that [`host`] does not name.
    fn profiles(&self, count: u32) -> String {
        let mut rules = self.crs.paths();
        rules.push(RULE_FILE.to_owned());
        let rules = serde_json::Value::from(rules);
        let profile = |index| {
            let hosts = match index {
                0 => String::new(),
                _ => format!("hosts = [\"{}\"]\n", host(index)),
            };
            format!(
                "[waf_profile.p{index}]\nmode = \"off\"\nrules = {rules}\n\
                 paranoia_level = {}\ninbound_anomaly_threshold = {}\n\n\
                 [[route]]\n{hosts}path = \"/{{*rest}}\"\nupstream = \"origin\"\n\
                 waf_profile = \"p{index}\"\n\n",
                paranoia(index),
                5 + index / 4,
            )
        };
        (0..count).map(profile).collect()
    }
}

fn paranoia(profile: u32) -> u32 {
    1 + profile % 4
}

fn host(profile: u32) -> String {
    format!("store{profile}.example.com")
}
