//! `/bans` and `/unban`, which `redan ban`, `redan unban` and `redan bans` call.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use axum::Json;
use axum::extract::{Path, State};
use http::StatusCode;
use ipnet::IpNet;
use redan_config::networks::{self, EXAMPLES, shown};
use redan_config::text::printable;
use redan_fleet::bans::{Ban, Source, TOPIC};
use redan_fleet::clock;
use serde::{Deserialize, Serialize};

use super::Admin;
use super::delivery::{Refusal, Report, acknowledgements, attempt};

/// Room for the most bans that there may be.
pub const MAX_BODY: usize = 16 << 20;
/// Each of a request's bans stores it.
const MAX_REASON: usize = 200;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Addition {
    pub addresses: Vec<String>,
    /// Without it, the bans have no end.
    pub duration_secs: Option<u32>,
    #[serde(default)]
    pub reason: String,
    pub timeout_secs: Option<u16>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Removal {
    pub addresses: Vec<String>,
    pub timeout_secs: Option<u16>,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// How many bans were made or removed.
    pub changed: usize,
    pub until: Option<u64>,
    /// After a removal, the entries that keep one of its addresses out nevertheless.
    pub still_banned_by: Vec<Entry>,
    /// Connected Envoys that have no filters for bans.
    pub unwired: Vec<String>,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub bans: Vec<Entry>,
    pub block_list_entries: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub address: String,
    /// `operator`, `reputation` or `list`.
    pub source: String,
    pub since: Option<u64>,
    pub until: Option<u64>,
    pub reason: String,
}

impl Outcome {
    async fn once_delivered(
        admin: &Admin,
        changed: usize,
        serial: u64,
        timeout_secs: Option<u16>,
    ) -> Self {
        Self {
            report: acknowledgements(&admin.hub, TOPIC, serial, timeout_secs).await,
            changed,
            until: None,
            still_banned_by: Vec::new(),
            unwired: admin.hub.not_following(TOPIC),
        }
    }
}

impl Entry {
    fn of((network, ban): (IpNet, Option<Ban>)) -> Self {
        let source = ban.as_ref().map_or("list", |ban| match ban.source {
            Source::Operator => "operator",
            Source::Reputation => "reputation",
        });
        Self {
            address: shown(network),
            source: source.to_owned(),
            since: ban.as_ref().map(|ban| ban.since),
            until: ban.as_ref().and_then(|ban| ban.until),
            reason: ban.map(|ban| ban.reason).unwrap_or_default(),
        }
    }
}

type Answer = Result<(StatusCode, Json<Outcome>), Refusal>;

pub(super) async fn add(State(admin): State<Arc<Admin>>, Json(request): Json<Addition>) -> Answer {
    let reason = request.reason.trim().to_owned();
    let ban = Ban::starting_now(request.duration_secs, reason, Source::Operator);
    let networks = attempt(|| parse(&request.addresses))?;
    let serial = attempt(|| {
        ensure!(request.duration_secs != Some(0), "a ban lasts at least 1 s");
        ensure!(
            ban.reason.len() <= MAX_REASON,
            "a reason may have {MAX_REASON} bytes"
        );
        admin.fleet.bans.add(&networks, &ban)
    })?;
    let end = ban.until.map_or("further notice".to_owned(), clock::date);
    tracing::info!(
        "banned {} until {end}: {}",
        named(&networks),
        printable(&format!("{:?}", ban.reason))
    );
    let mut outcome =
        Outcome::once_delivered(&admin, networks.len(), serial, request.timeout_secs).await;
    outcome.until = ban.until;
    Ok((outcome.report.status(), Json(outcome)))
}

pub(super) async fn remove(
    State(admin): State<Arc<Admin>>,
    Json(request): Json<Removal>,
) -> Answer {
    let (bans, networks) = (&admin.fleet.bans, attempt(|| parse(&request.addresses))?);
    let (removed, serial) = attempt(|| bans.remove(&networks))?;
    if !removed.is_empty() {
        tracing::info!("unbanned {}", named(&removed));
    }
    let covering = networks.iter().flat_map(|network| bans.covering(*network));
    let still_banned_by = attempt(|| Ok(covering.take(100).map(Entry::of).collect()))?;
    let mut outcome =
        Outcome::once_delivered(&admin, removed.len(), serial, request.timeout_secs).await;
    outcome.still_banned_by = still_banned_by;
    Ok((outcome.report.status(), Json(outcome)))
}

pub(super) async fn list(
    State(admin): State<Arc<Admin>>,
    address: Option<Path<String>>,
) -> Result<Json<Listing>, Refusal> {
    let bans = &admin.fleet.bans;
    attempt(|| {
        let found = match address {
            Some(Path(address)) => bans.covering(parse(&[address])?[0]),
            None => Vec::from_iter(
                bans.all()
                    .into_iter()
                    .map(|(network, ban)| (network, Some(ban))),
            ),
        };
        Ok(Json(Listing {
            bans: found.into_iter().map(Entry::of).collect(),
            block_list_entries: bans.listed(),
        }))
    })
}

/// At least one, and each once.
fn parse(addresses: &[String]) -> anyhow::Result<Vec<IpNet>> {
    ensure!(!addresses.is_empty(), "there is no address");
    let parsed = addresses
        .iter()
        .map(|text| networks::parse(text).map(networks::canonical));
    let parsed: Result<BTreeSet<_>, _> = parsed.collect();
    Ok(Vec::from_iter(
        parsed.map_err(|cause| anyhow!("{cause}; {EXAMPLES}"))?,
    ))
}

fn named(networks: &[IpNet]) -> String {
    match networks {
        [only] => shown(*only),
        _ => format!("{} addresses and networks", networks.len()),
    }
}
