//! What the commands that change a running instance have in common.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use redan_config::text::{counted, printable};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::instance::{Found, Instance, get};
use crate::admin::delivery::{DEFAULT_TIMEOUT_SECS, Report};

#[derive(Args)]
pub struct AckTimeout {
    /// How long to wait for every Envoy to acknowledge
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECS, value_parser = clap::value_parser!(u16).range(1..))]
    pub timeout: u16,
}

/// An instance that is known to be the one that was meant.
pub struct Target(Found);

impl Target {
    /// `verb` is what the command does to it.
    pub async fn find(instance: &Instance, verb: &str) -> anyhow::Result<Self> {
        let found = instance.find().await?;
        ensure!(
            !found.runs_another_file,
            "the instance on {0} was not started with this file; \
             to {verb} it nevertheless, use --admin {0}",
            found.client.endpoint,
        );
        Ok(Self(found))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        let (status, body) = get(&self.0.client, path).await?;
        serde_json::from_str(&body).map_err(|_| anyhow!("{} ({status})", printable(body.trim())))
    }

    /// `noun` names the change, and `wait_secs` is how long the instance may take on purpose.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        request: &impl Serialize,
        noun: &str,
        wait_secs: u16,
    ) -> anyhow::Result<T> {
        // The store may take as long again, and a long list longer.
        let wait = Duration::from_secs(u64::from(wait_secs) + 30);
        let answer = self.0.client.post_json(path, request, wait).await;
        let (status, body) =
            answer.with_context(|| format!("the {noun} may not have been made"))?;
        serde_json::from_str(&body).map_err(|_| {
            anyhow!(
                "the {noun} was refused ({status}): {}",
                printable(body.trim())
            )
        })
    }

    /// Such as `Purged on 2 of 3 Envoys.`
    pub fn reach(&self, report: &Report, done: &str, noun: &str) -> String {
        let count = report.acknowledged.len();
        let own = match count + report.unacknowledged.len() {
            0 => format!("No Envoy is connected. Each gets the {noun} when it connects."),
            all => format!("{done} on {count} of {}.", counted(all as u64, "Envoy")),
        };
        match self.0.status.shared_store {
            true => format!("{own} Other replicas pass it on to theirs."),
            false => own,
        }
    }
}

impl AckTimeout {
    pub fn expect_all(&self, report: &Report, noun: &str) -> anyhow::Result<()> {
        ensure!(
            report.unacknowledged.is_empty(),
            "no acknowledgement within {} s from {}; the {noun} stays queued, and \
             `redan status` shows each node's state",
            self.timeout,
            printable(&report.unacknowledged.join(", ")),
        );
        Ok(())
    }
}
