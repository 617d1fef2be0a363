//! `redan purge`.

use clap::{ArgGroup, Args};
use redan_cache_core::Purge as Target;

use super::Output;
use super::change::{self, AckTimeout};
use super::instance::Instance;
use crate::admin::delivery::Report;
use crate::admin::purge::Request;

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
    #[command(flatten)]
    patience: AckTimeout,
    #[command(flatten)]
    output: Output,
}

impl Purge {
    pub async fn run(self) -> anyhow::Result<()> {
        let purges = self.targets();
        purges.iter().try_for_each(Target::check)?;
        let target = change::Target::find(&self.instance, "purge").await?;
        let timeout = self.patience.timeout;
        let request = Request {
            purges,
            timeout_secs: Some(timeout),
        };
        let report: Report = target.post("/purge", &request, "purge", timeout).await?;
        self.output
            .print(&report, &target.reach(&report, "Purged", "purge"))?;
        self.patience.expect_all(&report, "purge")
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
}
