//! `redan purge`.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{ArgGroup, Args};
use redan_cache_core::Purge as Target;

use super::Output;
use super::instance::Instance;
use crate::admin::purge::{DEFAULT_TIMEOUT_SECS, Report, Request};
use crate::config::printable;

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["urls", "tag", "all"]).required(true).multiple(true)))]
pub struct Purge {
    /// A URL, which stands for both schemes, or a path, which stands for every host
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// Purge everything that starts with one of the URLs
    #[arg(long, requires = "urls", overrides_with = "prefix")]
    prefix: bool,
    /// Purge the responses with this tag in Surrogate-Key or Cache-Tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Purge everything
    #[arg(long, conflicts_with_all = ["urls", "tag", "prefix"])]
    all: bool,
    #[command(flatten)]
    instance: Instance,
    /// How long to wait for every Envoy to acknowledge
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECS, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
    #[command(flatten)]
    output: Output,
}

impl Purge {
    pub async fn run(self) -> anyhow::Result<()> {
        let purges = self.targets();
        purges.iter().try_for_each(Target::check)?;
        let found = self.instance.find().await?;
        ensure!(
            !found.runs_another_file,
            "the instance on {0} was not started with this file; \
             to purge it nevertheless, use --admin {0}",
            found.client.endpoint,
        );
        let request = Request {
            purges,
            timeout_secs: Some(self.timeout),
        };
        let wait = Duration::from_secs(self.timeout.into());
        let answer = found.client.post_json("/purge", &request, wait).await;
        let (status, body) = answer.context("the purge may not have been made")?;
        let Ok(report) = serde_json::from_str::<Report>(&body) else {
            bail!(
                "the purge was refused ({status}): {}",
                printable(body.trim())
            );
        };
        self.show(&report)
    }

    fn targets(&self) -> Vec<Target> {
        let by_url = if self.prefix {
            Target::Prefix
        } else {
            Target::Url
        };
        let trimmed = |text: &String| text.trim().to_owned();
        (self.urls.iter().map(trimmed).map(by_url))
            .chain(self.tag.iter().map(trimmed).map(Target::Tag))
            .chain(self.all.then_some(Target::All))
            .collect()
    }

    fn show(&self, report: &Report) -> anyhow::Result<()> {
        let done = report.acknowledged.len();
        self.output.print(
            report,
            &match done + report.unacknowledged.len() {
                0 => "No Envoy is connected. Each gets the purge when it connects.".to_owned(),
                1 => format!("Purged on {done} of 1 Envoy."),
                all => format!("Purged on {done} of {all} Envoys."),
            },
        )?;
        ensure!(
            report.unacknowledged.is_empty(),
            "no acknowledgement within {} s from {}; the purge stays queued, and \
             `redan status` shows each node's state",
            self.timeout,
            printable(&report.unacknowledged.join(", ")),
        );
        Ok(())
    }
}
