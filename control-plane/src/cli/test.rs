//! `redan test`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use redan_offline::rule_tests::{self, InProcess, Waf};
use redan_offline::terminal::{show_json, warn};

use super::{ConfigFile, Envoy, Output};
use crate::test_envoy::ThroughEnvoy;

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    file: ConfigFile,
    /// The [waf_profile] to test [default: the file's only one]
    #[arg(short, long, value_name = "NAME")]
    profile: Option<String>,
    /// Send the requests through a real Envoy, on loopback
    #[arg(long)]
    through_envoy: bool,
    #[command(flatten)]
    envoy: Envoy,
    /// Test files, and folders to search for .yaml and .yml files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Test {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let profile = self.profile.as_deref();
        let (bundle, warnings) =
            redan_config::load_profile(&self.file.config, profile, rule_tests::ROUTE)?;
        warnings.iter().for_each(warn);
        let mut waf: Box<dyn Waf> = match self.through_envoy {
            true => Box::new(ThroughEnvoy::start(&self.envoy.find()?, &bundle).await?),
            false => Box::new(InProcess::new(&bundle)?),
        };
        let progress: &mut dyn io::Write = match self.output.json {
            true => &mut io::sink(),
            false => &mut io::stdout(),
        };
        let tally = rule_tests::run(&self.paths, waf.as_mut(), progress)?;
        if self.output.json {
            show_json(&tally)?;
        }
        Ok(match (tally.passed, tally.failed) {
            (1.., 0) => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        })
    }
}
