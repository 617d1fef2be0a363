//! What starts and steers a roll-out: a changed file, or the operator.

use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::release::{Release, bundles};
use super::state::State;
use super::{Edition, Rollouts};
use crate::config::Config;
use crate::locked;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Command {
    Start,
    Advance,
    Finish,
    Pause,
    Resume,
    Rollback { to: Option<String> },
}

/// This replica's file.
#[derive(Default)]
pub struct File {
    /// None without `[rollout]`.
    pub newest: Option<Arc<Edition>>,
    /// Until the store has taken note of it.
    arrival: Option<Arrival>,
}

#[derive(Clone)]
enum Arrival {
    /// The process has started with it, so it may be older than other replicas' files.
    Start,
    /// With what nodes enforced until now, if this edit has added `[rollout]`.
    Edit(Option<Arc<Edition>>),
}

impl Rollouts {
    /// Blocks. `before` is the version of the file that this one follows. If the store is down, the
    /// live release stays, and the file waits.
    pub fn take_file(
        &self,
        newest: Option<Arc<Edition>>,
        before: Option<&Arc<Config>>,
    ) -> anyhow::Result<()> {
        let mut file = locked(&self.file);
        let arrival = match (before, &file.newest, &newest) {
            (None, ..) => Some(Arrival::Start),
            (Some(before), None, Some(new)) => {
                Some(Arrival::Edit(Some(Edition::new(before, new.settings)?)))
            }
            (_, None, None) => None,
            (_, Some(old), Some(new)) if old.id == new.id => None,
            _ => Some(Arrival::Edit(None)),
        };
        *file = File {
            newest,
            arrival: arrival.or(file.arrival.take()),
        };
        drop(file);
        if let Err(error) = self.offer_file() {
            tracing::error!("the file's policy waits for its roll-out: {error:#}");
        }
        Ok(())
    }

    pub(super) fn offer_file(&self) -> anyhow::Result<()> {
        let mut own = locked(&self.file);
        match (&own.arrival, &own.newest) {
            (None, _) => {}
            // Replicas whose files have [rollout] may be in the middle of one.
            (Some(Arrival::Start), None) if self.store.is_shared() => {}
            (Some(_), None) if self.state()?.live.is_none() => {}
            (Some(_), None) => self.change("the file has no [rollout]", None, |state, step| {
                state.switch_off(step);
                Ok(())
            })?,
            (Some(arrival), Some(file)) => self.offer(file, arrival)?,
        }
        own.arrival = None;
        Ok(())
    }

    fn offer(&self, file: &Edition, arrival: &Arrival) -> anyhow::Result<()> {
        let first = match arrival {
            Arrival::Edit(Some(before)) => before,
            _ => file,
        };
        self.change("roll-outs began", Some(first), |state, step| {
            if state.live.is_none() {
                state.make_live(&first.id, step);
                state.offered = Some(first.id.clone());
            }
            Ok(())
        })?;
        self.change("the file changed", Some(file), |state, step| {
            let id = self.id_among(state, file);
            let is_known = state.releases().any(|known| *known == id);
            let is_stale = matches!(arrival, Arrival::Start) && is_known && self.store.is_shared();
            if is_stale || state.offered.replace(id.clone()).as_ref() == Some(&id) {
                return Ok(());
            }
            let live = state.live.clone().unwrap_or_default();
            let feeds = Vec::from_iter(bundles(&file.config).map(|(feed, _)| feed));
            let amounts_to_file = |id: &str| {
                let release = self.store.get::<Release>(id)?;
                anyhow::Ok(
                    release.is_some_and(|r| r.content.amounts_to(&file.release.content, &feeds)),
                )
            };
            let on_trial = state.trial.as_ref().map(|trial| trial.release.as_str());
            if id == live {
                state.withdraw(step);
            } else if amounts_to_file(&live)? {
                state.make_live(&id, step);
            } else if on_trial == Some(&id) {
                // Another replica had the file first.
            } else if state
                .rolled_back
                .iter()
                .any(|bad| amounts_to_file(bad).unwrap_or(false))
            {
                tracing::warn!(
                    "the file's policy was rolled back; `redan rollout start` tries it again"
                );
            } else {
                state.start(&id, &file.settings, step);
            }
            Ok(())
        })
    }

    /// Another version of Redan may have written the same policies in another way.
    pub(super) fn id_among(&self, state: &State, file: &Edition) -> String {
        let is_same = |id: &&String| matches!(self.store.get::<Release>(id), Ok(Some(kept)) if kept.content == file.release.content);
        let known = state.releases().find(|id| **id == file.id);
        known
            .or_else(|| state.releases().find(is_same))
            .unwrap_or(&file.id)
            .clone()
    }

    /// Blocks.
    pub fn obey(&self, command: &Command) -> anyhow::Result<()> {
        let file = locked(&self.file).newest.clone();
        let file = file.context("the file has no [rollout], so every change is live at once")?;
        self.change(
            "by the operator",
            Some(&file),
            |state, step| match command {
                Command::Start => {
                    let id = self.id_among(state, &file);
                    ensure!(
                        state.live.as_ref() != Some(&id),
                        "the file's policy is live already"
                    );
                    state.start(&id, &file.settings, step);
                    state.offered = Some(id);
                    Ok(())
                }
                Command::Advance => state.advance(&file.settings, step),
                Command::Finish => state.finish(step),
                Command::Pause => state.pause(true, step),
                Command::Resume => state.pause(false, step),
                Command::Rollback { to } => state.roll_back(to.as_deref(), step),
            },
        )
    }
}
