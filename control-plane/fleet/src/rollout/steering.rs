//! What starts and steers a roll-out: a changed file, or the operator.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use redan_config::Config;
use serde::{Deserialize, Serialize};

use super::release::{Release, bundles};
use super::state::{State, Transition};
use super::{FileRelease, Rollouts};

/// By then, every replica that is alive has posted which file it has.
const ROLL_CALL: Duration = Duration::from_secs(5);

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
#[derive(Clone, Default)]
pub(super) struct File {
    /// None without `[rollout]`.
    pub(super) newest: Option<Arc<FileRelease>>,
    /// Until the store has taken note of it.
    change: Option<FileChange>,
}

#[derive(Clone)]
enum FileChange {
    /// The process has started with it, so it may be older than other replicas' files.
    Start(Instant),
    /// With what nodes enforced until now, if this edit has added `[rollout]`.
    Edit(Option<Arc<FileRelease>>),
}

impl Rollouts {
    /// Blocks. `before` is the version of the file that this one follows. If the store is down, the
    /// live release stays, and the file waits.
    pub fn take_file(
        &self,
        config: &Arc<Config>,
        before: Option<&Arc<Config>>,
    ) -> anyhow::Result<()> {
        let newest = FileRelease::of(config)?;
        let mut file = self.file.lock();
        let change = match (before, &file.newest, &newest) {
            (None, ..) => Some(FileChange::Start(Instant::now())),
            (Some(before), None, Some(new)) => Some(FileChange::Edit(Some(FileRelease::new(
                before,
                new.settings,
            )?))),
            (_, None, None) => None,
            (_, Some(old), Some(new)) if old.id == new.id => None,
            _ => Some(FileChange::Edit(None)),
        };
        let change = change.or(file.change.clone());
        let mut next = File { newest, change };
        if let Err(error) = self.settle(&mut next) {
            // With no release to hold on to, the file's policy would go to every node.
            if next.newest.is_some() && self.state()?.live.is_none() {
                return Err(error.context("[rollout] needs the store"));
            }
            tracing::error!("the file's policy waits for its roll-out: {error:#}");
        }
        *file = next;
        Ok(())
    }

    pub(super) fn offer_file(&self) -> anyhow::Result<()> {
        self.settle(&mut self.file.lock())
    }

    /// Tells the store of the file, unless that has to wait.
    fn settle(&self, own: &mut File) -> anyhow::Result<()> {
        let Some(change) = &own.change else {
            return Ok(());
        };
        let state = self.state()?;
        match (&own.newest, change) {
            (None, _) if state.live.is_none() => {}
            (newest, FileChange::Start(since))
                if self.may_be_stale(&state, newest.as_deref(), *since) =>
            {
                return Ok(());
            }
            (None, _) => self.change("the file has no [rollout]", None, |state, transition| {
                state.switch_off(transition);
                Ok(())
            })?,
            (Some(file), change) => {
                let first = match change {
                    FileChange::Edit(Some(before)) => before,
                    _ => file,
                };
                self.change("roll-outs began", Some(first), |state, transition| {
                    if state.live.is_none() {
                        state.make_live(&first.id, transition);
                        state.offered = Some(first.id.clone());
                    }
                    Ok(())
                })?;
                self.change("the file changed", Some(file), |state, transition| {
                    self.offer(file, state, transition)
                })?;
            }
        }
        own.change = None;
        Ok(())
    }

    /// A replica that starts with an earlier file speaks for the fleet only once all others have it too.
    fn may_be_stale(&self, state: &State, file: Option<&FileRelease>, since: Instant) -> bool {
        let id = file.map(|file| &file.id);
        let is_new = id.is_some_and(|id| state.releases().all(|known| known != id));
        let all_agree = || {
            self.reports
                .others()
                .iter()
                .all(|other| Some(&other.file) == id)
        };
        let is_last = id.is_some() && state.offered.as_ref() == id;
        let is_current = is_new || is_last || (since.elapsed() > ROLL_CALL && all_agree());
        self.store.is_shared() && !is_current
    }

    fn offer(
        &self,
        file: &FileRelease,
        state: &mut State,
        transition: &Transition<'_>,
    ) -> anyhow::Result<()> {
        let id = self.id_among(state, file);
        if state.offered.replace(id.clone()).as_ref() == Some(&id) {
            return Ok(());
        }
        let amounts_to_file = |release: &String| self.amounts_to(release, file);
        if state.live.as_ref() == Some(&id) {
            state.withdraw(transition);
        } else if state.live.as_ref().is_some_and(amounts_to_file) {
            state.rename_live(&id, transition);
        } else if let Some(trial) = state.trial.as_mut().filter(|t| amounts_to_file(&t.release)) {
            trial.release = id;
        } else if state.rolled_back.iter().any(amounts_to_file) {
            tracing::warn!(
                "the file's policy was rolled back; `redan rollout start` tries it again"
            );
        } else {
            state.start(&id, &file.settings, transition);
        }
        Ok(())
    }

    fn amounts_to(&self, release: &str, file: &FileRelease) -> bool {
        let feeds = Vec::from_iter(bundles(&file.config).map(|(feed, _)| feed));
        let release = self.store.get::<Release>(release).ok().flatten();
        release.is_some_and(|release| release.content.amounts_to(&file.release.content, &feeds))
    }

    /// Another version of Redan may have written the same policies in another way.
    pub(super) fn id_among(&self, state: &State, file: &FileRelease) -> String {
        let is_same = |id: &&String| matches!(self.store.get::<Release>(id), Ok(Some(kept)) if kept.content == file.release.content);
        let known = state.releases().find(|id| **id == file.id);
        known
            .or_else(|| state.releases().find(is_same))
            .unwrap_or(&file.id)
            .clone()
    }

    /// Blocks.
    pub fn obey(&self, command: &Command) -> anyhow::Result<()> {
        let file = self.file.lock().newest.clone();
        let file = file.context("the file has no [rollout], so every change is live at once")?;
        self.change(
            "by the operator",
            Some(&file),
            |state, transition| match command {
                Command::Start => {
                    let id = self.id_among(state, &file);
                    ensure!(
                        !state
                            .live
                            .as_ref()
                            .is_some_and(|live| self.amounts_to(live, &file)),
                        "the file's policy is live already"
                    );
                    state.start(&id, &file.settings, transition);
                    state.offered = Some(id);
                    Ok(())
                }
                Command::Advance => state.advance(&file.settings, transition),
                Command::Finish => state.finish(transition),
                Command::Pause => state.pause(true, transition),
                Command::Resume => state.pause(false, transition),
                Command::Rollback { to } => state.roll_back(to.as_deref(), transition),
            },
        )
    }
}
