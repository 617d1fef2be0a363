//! `redan explain`, `redan replay`, `redan tune` and `redan learn`, which need no Envoy.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use redan_config::text::{counted, visible};
use redan_offline::Verdict;
use redan_offline::explain::{Explanation, RequestArgs, Subject};
use redan_offline::learn;
use redan_offline::recording::Event;
use redan_offline::replay::{self, Report};
use redan_offline::simulator::{GatewayModel, Scope};
use redan_offline::terminal::{show, show_json, tell};
use redan_offline::tune::{self, Breadth};

use super::instance::{Access, Instance};
use super::page::PageFile;
use super::{ConfigFile, cluster, events};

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

    /// Those that the instance has which runs with the file.
    async fn events(&self, access: Access, query: &str) -> anyhow::Result<Vec<Event>> {
        let found = Instance::new(&self.config.config, access)
            .find_own()
            .await?;
        Ok(events::fetch(&found.client, query).await?.into_events())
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
    /// In Kubernetes: judge the request by this WafPolicy, as the controller has it
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with = "config")]
    policy: Option<String>,
    #[command(flatten, next_help_heading = "For a request id or --policy")]
    access: Access,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<()> {
        let (path, scope) = (&self.common.config.config, &self.common.scope);
        let instance = match self.policy.is_none() && path.exists() {
            true => Instance::new(path, self.access),
            false => Instance::without_file(self.access),
        };
        let (subject, gateway) = match (self.given.id(), self.policy.as_deref()) {
            (None, None) => (self.given.subject()?, self.common.load()?),
            (None, policy) => (
                self.given.subject()?,
                cluster::model(&instance.find().await?, policy, scope).await?,
            ),
            (Some(id), _) => {
                let found = instance.find_own().await?;
                let query = format!("limit=1&id={}", utf8_percent_encode(id, NON_ALPHANUMERIC));
                let event = events::fetch(&found.client, &query)
                    .await?
                    .into_events()
                    .pop();
                let event = event.with_context(|| {
                    format!(
                        "no recent event has the id `{}`: it is too old, another replica has it, or no \
                         rule matched; the access log has the ids of other errors",
                        visible(id)
                    )
                })?;
                let gateway = match found.status.kubernetes {
                    // A compared profile has more after its name, and the built-in one is no policy.
                    true => {
                        cluster::model(
                            &found,
                            event
                                .profile
                                .split(' ')
                                .next()
                                .filter(|own| own.contains('/')),
                            scope,
                        )
                        .await?
                    }
                    false => self.common.load()?,
                };
                (Subject::Event(event), gateway)
            }
        };
        self.common.print(&Explanation::of(&subject, &gateway)?)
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
        let page = self.html.as_deref().map(PageFile::new).transpose()?;
        let report = replay::run(&policy, old.as_ref(), &self.files)?;
        self.common.print(&report)?;
        if let Some(page) = page {
            page.write(&report.html())?;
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
    /// Traffic that is known to be good, or audit records of it; - is standard input [default: the
    /// running instance's events in shadow mode]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How much each exclusion covers
    #[arg(
        long = "scope",
        value_name = "SCOPE",
        default_value = "field",
        ignore_case = true
    )]
    breadth: Breadth,
    /// Add the exclusions to the configuration file
    #[arg(long)]
    write: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten, next_help_heading = "Without files")]
    access: Access,
}

impl Tune {
    pub async fn run(self) -> anyhow::Result<()> {
        let gateway = self.common.load()?;
        let advice = if self.files.is_empty() {
            let mut events = self.common.events(self.access, "").await?;
            // What a route in blocking mode has refused is not known to be good.
            events.retain(|event| event.verdict() == Verdict::Shadow);
            tune::of_events(&gateway, &events, self.breadth)
        } else {
            tune::run(&gateway, &self.files, self.breadth)?
        };
        self.common.print(&advice)?;
        ensure!(
            advice.requests + advice.events > 0 || self.files.is_empty(),
            "the files hold no request that reaches the WAF"
        );
        if self.write && !advice.proposals.is_empty() {
            let added = tune::write(&gateway.path, &advice.proposals)?;
            let added = counted(added as u64, "exclusion");
            tell(format_args!("Added {added} to {}.", gateway.path.display()));
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Learn {
    /// Good traffic, in any form that `replay` reads; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The WAF profile whose requests to learn from
    #[arg(long, value_name = "NAME")]
    profile: String,
    /// The model to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    common: Common,
}

impl Learn {
    pub fn run(self) -> anyhow::Result<()> {
        let is_model = |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "model")
                || fs::read_to_string(path)
                    .is_ok_and(|text| redan_compiler::model::read(&text).is_ok())
        };
        ensure!(
            !self.out.is_file() || is_model(&self.out),
            "--out takes the name of the model to write, and would overwrite a file that is none"
        );
        let learned = learn::run(&self.common.load()?, &self.profile, &self.files)?;
        let cut_files = learned.unreadable.cut_files;
        ensure!(cut_files == 0, "a file could not be read to its end");
        ensure!(
            learned.requests > 0,
            "the files hold no request that this profile lets pass; `redan replay` shows what becomes of them"
        );
        fs::write(&self.out, &learned.model)
            .with_context(|| format!("cannot write {}", self.out.display()))?;
        self.common.print(&learned)
    }
}
