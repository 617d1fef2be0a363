//! `redan ban`, `redan unban` and `redan bans`.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use ipnet::IpNet;
use redan_config::Inputs;
use redan_config::networks::{self, EXAMPLES};
use redan_config::text::{self, counted, number, printable, visible};
use redan_fleet::clock;

use super::Output;
use super::change::{AckTimeout, Target};
use super::instance::Instance;
use crate::admin::bans::{Addition, Entry, Listing, Outcome, Removal};

#[derive(Args)]
#[group(required = true, multiple = true)]
struct Addresses {
    /// An address, or a network such as 192.0.2.0/24
    #[arg(value_name = "ADDRESS", value_parser = parse_address)]
    addresses: Vec<IpNet>,
    /// A file with one on each line
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Ban {
    #[command(flatten)]
    addresses: Addresses,
    /// How long the ban lasts, such as 90s, 15m, 12h or 7d [default: until `redan unban`]
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    duration: Option<u32>,
    /// Why, for `redan bans` to show
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    instance: Instance,
    #[command(flatten)]
    patience: AckTimeout,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Unban {
    #[command(flatten)]
    addresses: Addresses,
    #[command(flatten)]
    instance: Instance,
    #[command(flatten)]
    patience: AckTimeout,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Bans {
    /// Show only what keeps this address out, block lists included
    #[arg(value_name = "ADDRESS", value_parser = parse_address)]
    address: Option<IpNet>,
    #[command(flatten)]
    instance: Instance,
    #[command(flatten)]
    output: Output,
}

impl Addresses {
    fn all(self) -> anyhow::Result<Vec<String>> {
        let mut all = self.addresses;
        if let Some(path) = self.file {
            let shown = printable(&path.to_string_lossy());
            let text = Inputs::default()
                .read(&path)
                .with_context(|| format!("cannot read {shown}"))?;
            let listed = networks::parse_list(&text)
                .map_err(|bad| anyhow!("{shown}:{}: {}", bad.number, printable(&bad.cause)))?;
            all.extend(listed);
            ensure!(!all.is_empty(), "{shown} has no address");
        }
        Ok(all.into_iter().map(networks::shown).collect())
    }
}

impl Ban {
    pub async fn run(self) -> anyhow::Result<()> {
        let timeout = self.patience.timeout;
        let request = Addition {
            addresses: self.addresses.all()?,
            duration_secs: self.duration,
            reason: self.reason.unwrap_or_default(),
            timeout_secs: Some(timeout),
        };
        let target = Target::find(&self.instance, "use").await?;
        let outcome: Outcome = target.post("/bans", &request, "ban", timeout).await?;
        let what = match &request.addresses[..] {
            [only] => only.clone(),
            _ => format!("{} addresses and networks", number(outcome.changed as u64)),
        };
        let end = outcome
            .until
            .map_or("`redan unban`".to_owned(), clock::date);
        let reach = target.reach(&outcome.report, "In force", "ban");
        (self.output).print(&outcome, &format!("Banned {what} until {end}.\n{reach}"))?;
        ensure!(
            outcome.unwired.is_empty(),
            "these nodes enforce no bans until you apply `redan export --live` again: {}",
            printable(&format!("{:.1000}", outcome.unwired.join(", "))),
        );
        self.patience.expect_all(&outcome.report, "ban")
    }
}

impl Unban {
    pub async fn run(self) -> anyhow::Result<()> {
        let timeout = self.patience.timeout;
        let request = Removal {
            addresses: self.addresses.all()?,
            timeout_secs: Some(timeout),
        };
        let target = Target::find(&self.instance, "use").await?;
        let outcome: Outcome = target.post("/unban", &request, "change", timeout).await?;
        let text = match outcome.changed {
            0 => "There was no such ban.".to_owned(),
            count => {
                let reach = target.reach(&outcome.report, "Lifted", "change");
                format!("Removed {}.\n{reach}", counted(count as u64, "ban"))
            }
        };
        self.output.print(&outcome, &text)?;
        let cause = |entry: &Entry| match entry.source.as_str() {
            "list" => format!("{} in a block list", visible(&entry.address)),
            _ => format!("the ban of {}", visible(&entry.address)),
        };
        ensure!(
            outcome.still_banned_by.is_empty(),
            "still kept out by {}; remove that, or add the address to `allow` in [bans]",
            Vec::from_iter(outcome.still_banned_by.iter().map(cause)).join(", "),
        );
        self.patience.expect_all(&outcome.report, "change")
    }
}

impl Bans {
    pub async fn run(self) -> anyhow::Result<()> {
        let path = self
            .address
            .map_or("/bans".to_owned(), |address| format!("/bans/{address}"));
        let listing: Listing = Target::find(&self.instance, "ask")
            .await?
            .get(&path)
            .await?;
        let mut rows = vec![["ADDRESS", "BY", "SINCE", "UNTIL", "REASON"].map(str::to_owned)];
        rows.extend(listing.bans.iter().map(|entry| {
            let [since, until] =
                [entry.since, entry.until].map(|time| time.map_or("-".into(), clock::date));
            let reason = printable(&entry.reason);
            [
                visible(&entry.address),
                visible(&entry.source),
                since,
                until,
                reason,
            ]
        }));
        let mut text = match (listing.bans.is_empty(), self.address) {
            (true, Some(address)) => format!("{} is not banned.", networks::shown(address)),
            (true, None) => "There are no bans.".to_owned(),
            (false, _) => text::table(&rows),
        };
        if self.address.is_none() && listing.block_list_entries > 0 {
            text += &format!(
                "\nIn block lists: {}.",
                number(listing.block_list_entries as u64)
            );
        }
        self.output.print(&listing, &text)
    }
}

fn parse_address(text: &str) -> Result<IpNet, String> {
    (networks::parse(text).map(networks::canonical)).map_err(|_| EXAMPLES.to_owned())
}

fn parse_duration(text: &str) -> Result<u32, String> {
    let text = text.trim().to_ascii_lowercase();
    let units = [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1), ("", 1)];
    let seconds = units.into_iter().find_map(|(unit, length)| {
        text.strip_suffix(unit)?
            .trim()
            .parse::<u32>()
            .ok()?
            .checked_mul(length)
    });
    (seconds.filter(|seconds| *seconds > 0))
        .ok_or_else(|| "write a whole number with a unit, such as 90s, 15m, 12h or 7d".to_owned())
}
