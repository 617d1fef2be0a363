//! `redan explain`, `redan replay` and `redan tune`, which need no Envoy.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use redan_offline::explain::{Explanation, RequestArgs};
use redan_offline::replay::{self, Report};
use redan_offline::simulator::{GatewayModel, Scope};
use redan_offline::terminal::{show, show_json};
use redan_offline::{Verdict, tune};

use super::ConfigFile;

#[derive(Args)]
struct Common {
    #[command(flatten)]
    config: ConfigFile,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: Scope,
}

impl Common {
    fn load(&self) -> anyhow::Result<GatewayModel> {
        GatewayModel::load(&self.config.config, &self.scope)
    }

    fn print(&self, result: &(impl serde::Serialize + ToString)) -> anyhow::Result<()> {
        if self.json {
            show_json(result)
        } else {
            show(&result.to_string())
        }
    }
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    given: RequestArgs,
    #[command(flatten)]
    common: Common,
}

impl Explain {
    pub fn run(self) -> anyhow::Result<()> {
        let subject = self.given.subject()?;
        self.common
            .print(&Explanation::of(&subject, &self.common.load()?)?)
    }
}

#[derive(Args)]
pub struct Replay {
    /// HAR files and access logs, plain or gzip; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The configuration to compare with, such as the one that is live
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// Also write the report as one page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// What makes the exit status 1 [default: changes with --against, else blocks]
    #[arg(long, value_name = "WHAT", value_delimiter = ',', requires_ifs([("changes", "against"), ("new-blocks", "against")]))]
    fail_on: Vec<Failure>,
    /// How many such requests are tolerated
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    tolerate: u64,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Failure {
    /// Requests that the WAF would block, in shadow mode too
    Blocks,
    /// Requests whose verdict changes in any way
    Changes,
    /// Requests whose verdict gets stricter
    NewBlocks,
    /// Lines that cannot be read
    Unreadable,
    Never,
}

impl Replay {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let old = (self.against.as_ref()).map(|path| GatewayModel::load(path, &self.common.scope));
        let (policy, mut old) = (self.common.load()?, old.transpose()?);
        if let Some(old) = &mut old {
            old.host.clone_from(&policy.host);
        }
        // `--html a.log b.log` forgets the page's name, and must not cost the first log.
        let is_page = |path: &PathBuf| {
            path.extension()
                .is_some_and(|end| end == "html" || end == "htm")
        };
        ensure!(
            self.html
                .as_ref()
                .is_none_or(|path| is_page(path) || !path.is_file()),
            "--html takes the name of the page to write, and would overwrite a file that is none"
        );
        let report = replay::run(&policy, old.as_ref(), &self.files)?;
        self.common.print(&report)?;
        if let Some(path) = &self.html {
            fs::write(path, report.html())
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        ensure!(report.requests > 0, "the files hold no request");
        ensure!(
            report.unreadable.cut_files == 0,
            "a file could not be read to its end"
        );
        ensure!(
            report.count(Verdict::Refuse) < report.requests,
            "no request reaches a route; is --host right?"
        );
        let default = [if old.is_some() {
            Failure::Changes
        } else {
            Failure::Blocks
        }];
        let mut failures = if self.fail_on.is_empty() {
            default.iter()
        } else {
            self.fail_on.iter()
        };
        Ok(
            match failures.any(|failure| failure.count(&report) > self.tolerate) {
                true => ExitCode::FAILURE,
                false => ExitCode::SUCCESS,
            },
        )
    }
}

impl Failure {
    fn count(self, report: &Report) -> u64 {
        let changes = |counts: fn(Verdict, Verdict) -> bool| {
            let those = report
                .changes
                .iter()
                .filter(|change| counts(change.from, change.to));
            those.map(|change| change.requests).sum()
        };
        match self {
            Self::Blocks => report.blocked(),
            Self::Changes => changes(|_, _| true),
            Self::NewBlocks => changes(|from, to| from < Verdict::Block && to > from),
            Self::Unreadable => report.unreadable.count,
            Self::Never => 0,
        }
    }
}

#[derive(Args)]
pub struct Tune {
    /// Traffic that is known to be good, or audit records of it; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
}

impl Tune {
    pub fn run(self) -> anyhow::Result<()> {
        let advice = tune::run(&self.common.load()?, &self.files)?;
        self.common.print(&advice)?;
        ensure!(
            advice.requests + advice.events > 0,
            "the files hold no request that reaches the WAF"
        );
        Ok(())
    }
}
