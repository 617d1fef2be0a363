//! `/rollout`, which `redan rollout` and `redan rollback` call.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use redan_compiler::staged::Tally;
use redan_fleet::rollout::{Command, Stage};
use serde::{Deserialize, Serialize};

use super::Admin;
use super::delivery::{Refusal, attempt};

#[derive(Serialize, Deserialize)]
pub struct Status {
    /// Whether the file has `[rollout]`.
    pub enabled: bool,
    pub live: Option<String>,
    /// The release of this replica's file.
    pub file: Option<String>,
    pub trial: Option<Trial>,
    /// The oldest first.
    pub history: Vec<Event>,
    /// For each release that is kept, the `policy_version`s of its audit records.
    pub releases: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub release: String,
    pub stage: Stage,
    pub since: u64,
    pub paused: bool,
    /// Over all replicas.
    pub nodes: u64,
    pub nodes_on_trial: u64,
    pub compared: Compared,
    pub waits_for: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    pub at: u64,
    pub release: String,
    pub became: String,
    pub cause: String,
    pub compared: Option<Compared>,
}

#[derive(Serialize, Deserialize)]
pub struct Compared {
    pub requests: u64,
    pub blocked_by_both: u64,
    pub blocked_by_old_only: u64,
    pub blocked_by_new_only: u64,
}

impl From<Tally> for Compared {
    fn from(tally: Tally) -> Self {
        Self {
            requests: tally.requests,
            blocked_by_both: tally.blocked_by_both,
            blocked_by_old_only: tally.blocked_by_old_only,
            blocked_by_new_only: tally.blocked_by_new_only,
        }
    }
}

pub(super) async fn show(State(admin): State<Arc<Admin>>) -> Result<Json<Status>, Refusal> {
    let overview = attempt(|| admin.fleet.rollouts.overview())?;
    let history = overview.history.into_iter().map(|event| Event {
        at: event.at,
        release: event.release,
        became: event.became,
        cause: event.cause,
        compared: event.compared.map(Compared::from),
    });
    Ok(Json(Status {
        enabled: overview.file.is_some(),
        live: overview.live,
        file: overview.file,
        trial: overview.trial.map(|(trial, report, waits_for)| Trial {
            release: trial.release,
            stage: trial.stage,
            since: trial.since,
            paused: trial.paused,
            nodes: report.sum(|audience_report| audience_report.ranks.len() as u64),
            nodes_on_trial: report.sum(|audience_report| audience_report.running),
            compared: report.tally().into(),
            waits_for,
        }),
        history: history.collect(),
        releases: overview.policy_versions,
    }))
}

pub(super) async fn steer(
    State(admin): State<Arc<Admin>>,
    Json(command): Json<Command>,
) -> Result<Json<Status>, Refusal> {
    attempt(|| admin.fleet.rollouts.obey(&command))?;
    show(State(admin)).await
}
