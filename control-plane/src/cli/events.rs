//! `redan events`, and how other commands get a running instance's events.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use http::StatusCode;
use redan_config::text::{ascii_json, counted, printable};
use redan_fleet::events::Listing;
use redan_offline::events::{self, Filter};
use redan_offline::recording::Event;
use redan_offline::simulator::{GatewayModel, Scope};
use redan_offline::terminal::{tell, warn};

use super::cluster;
use super::instance::{self, Instance};
use super::page::PageFile;
use crate::admin::client::AdminClient;

const USUAL_LIMIT: usize = 50;
const POLL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Events {
    #[command(flatten)]
    filter: Filter,
    /// Show so many of the latest [default: 50, or all with --json and --html]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Go on showing new ones
    #[arg(short, long)]
    follow: bool,
    /// Print the audit records, one on each line
    #[arg(long)]
    json: bool,
    /// Write a page that groups them by rule and field, with the exclusion for each group
    #[arg(long, value_name = "FILE", conflicts_with_all = ["follow", "json"])]
    html: Option<PathBuf>,
    /// For that page, in a file without listeners, take the policies of this [nodes.GROUP]
    #[arg(long, value_name = "GROUP", requires = "html")]
    nodes: Option<String>,
    #[command(flatten)]
    instance: Instance,
}

/// Events with their records, and the `after` with which to ask for newer ones.
pub struct Fetched {
    pub events: Vec<(Event, String)>,
    last: u64,
}

impl Fetched {
    pub fn into_events(self) -> Vec<Event> {
        self.events.into_iter().map(|(event, _)| event).collect()
    }
}

pub async fn fetch(client: &AdminClient, query: &str) -> anyhow::Result<Fetched> {
    let address = &client.endpoint;
    let (code, body) = instance::get(client, &format!("/events?{query}")).await?;
    ensure!(
        code == StatusCode::OK,
        "{address} gives no events ({code}): {:.200}",
        printable(body.trim())
    );
    let Listing { events, last } = serde_json::from_str(&body)
        .with_context(|| format!("what answers on {address} is not Redan's admin port"))?;
    let parsed = events
        .iter()
        .map(|record| Ok((serde_json::from_str(record.get())?, record.get().to_owned())));
    Ok(Fetched {
        events: parsed
            .collect::<anyhow::Result<_>>()
            .context("an event is malformed")?,
        last,
    })
}

impl Events {
    pub async fn run(self) -> anyhow::Result<()> {
        let found = self.instance.find_own().await?;
        let mut fetched = fetch(&found.client, "").await?;
        fetched
            .events
            .retain(|(event, _)| self.filter.admits(event));
        let (all, is_for_people) = (fetched.events.len(), !self.json && self.html.is_none());
        let limit = self
            .limit
            .or(is_for_people.then_some(USUAL_LIMIT))
            .unwrap_or(all);
        fetched.events.drain(..all.saturating_sub(limit));
        if let Some(path) = &self.html {
            let page = PageFile::new(path)?;
            let scope = Scope::of_group(self.nodes);
            let gateway = match found.status.kubernetes {
                true => cluster::model(&found, None, &scope).await?,
                false => {
                    let config = (self.instance.config().map(PathBuf::from))
                        .or(found.status.config_path.map(PathBuf::from))
                        .context(
                            "the page needs the instance's file for its exclusions; give --config",
                        )?;
                    GatewayModel::load(&config, &scope)?
                }
            };
            let events = fetched.into_events();
            page.write(&events::page(&events, &gateway))?;
            tell(format_args!(
                "Wrote {} to {}.",
                counted(events.len() as u64, "event"),
                path.display()
            ));
            return Ok(());
        }
        if all == 0 && !self.follow {
            tell("No event matches.");
        } else if all > limit && self.limit.is_none() {
            tell(format_args!(
                "The latest {limit} of {all}; --limit shows more."
            ));
        }
        while self.print(&fetched)? && self.follow {
            fetched = newer(&found.client, fetched.last).await;
            fetched
                .events
                .retain(|(event, _)| self.filter.admits(event));
        }
        Ok(())
    }

    /// False once the reader has left.
    fn print(&self, fetched: &Fetched) -> io::Result<bool> {
        let mut out = anstream::stdout();
        let printed = fetched
            .events
            .iter()
            .try_for_each(|(event, record)| match self.json {
                true => writeln!(out, "{}", ascii_json(record)),
                false => writeln!(out, "{}", event.line()),
            });
        match printed {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            printed => printed.map(|()| true),
        }
    }
}

/// Outlasts a restart of the instance.
async fn newer(client: &AdminClient, after: u64) -> Fetched {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(POLL).await;
        match fetch(client, &format!("after={after}")).await {
            Ok(fetched) => return fetched,
            Err(_) if has_warned => {}
            Err(error) => warn(format_args!("{error:#}; trying again")),
        }
        has_warned = true;
    }
}
