//! `redan top`.

use std::env;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use http::StatusCode;
use redan_config::text::printable;
use redan_offline::terminal::{show, show_json, tell};
use serde_json::Value;

use super::events;
use super::instance::{self, Instance};
use crate::admin::client::AdminClient;
use crate::admin::snapshot::{Snapshot, VERSION};
use crate::top;

#[derive(Args)]
#[command(mut_arg("admin", |admin| admin.visible_alias("url")))]
pub struct Top {
    #[command(flatten)]
    instance: Instance,
    /// The time between readings, such as 2, 0.5 or 500ms
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,
    /// Print one snapshot as JSON, and end
    #[arg(long, conflicts_with = "interval")]
    json: bool,
}

impl Top {
    pub async fn run(self) -> anyhow::Result<()> {
        let (client, _) = self.instance.locate()?;
        if self.json {
            return show_json(&fetch(&client).await?);
        }
        let read = async || snapshot(&client).await;
        if io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb") {
            return top::watch(client.endpoint.to_string(), read, self.interval).await;
        }
        show(&top::once(read, self.interval).await?)?;
        tell("note: one reading, since the output is no terminal; --json is for programs");
        Ok(())
    }
}

async fn fetch(client: &AdminClient) -> anyhow::Result<Value> {
    let address = &client.endpoint;
    let (code, body) = instance::get(client, "/snapshot.json").await?;
    if let StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN = code {
        let cause = printable(body.trim());
        bail!("{address} refused ({code}): {cause}; see --token-file, or --cert and --key");
    }
    let json = serde_json::from_str::<Value>(&body).ok();
    json.filter(|json| json["redan_version"].is_string())
        .with_context(|| {
            format!(
                "{address} has no snapshot ({code}): it is an older Redan, or not an admin port"
            )
        })
}

async fn snapshot(client: &AdminClient) -> anyhow::Result<Snapshot> {
    let (address, json) = (&client.endpoint, fetch(client).await?);
    ensure!(
        json["version"] == VERSION,
        "the snapshot of {address} has another version than {VERSION}; use that instance's `redan`",
    );
    let snapshot = serde_json::from_value(json)
        .with_context(|| format!("the snapshot of {address} is malformed"))?;
    // An instance may keep none.
    let latest = events::fetch(client, &format!("limit={}", top::LATEST_EVENTS)).await;
    Ok(Snapshot {
        latest_events: latest.map(events::Fetched::into_events).unwrap_or_default(),
        ..snapshot
    })
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let secs = match text.strip_suffix("ms") {
        Some(millis) => millis.parse().map(|millis: f64| millis / 1000.0),
        None => text.strip_suffix('s').unwrap_or(text).parse(),
    };
    match secs {
        Ok(secs @ 0.1..=3600.0) => Ok(Duration::from_secs_f64(secs)),
        _ => Err("give 0.1 to 3600 seconds, such as 2, 0.5 or 500ms".to_owned()),
    }
}
