//! Which release is live, which is on trial, and how it came to that. One record in the store.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use redan_compiler::staged::Tally;
use redan_config::fleet::Rollout;
use serde::{Deserialize, Serialize};

use crate::store::Record;

pub const NAME: &str = "state";

/// How many earlier releases are kept, and how many that were rolled back.
const KEPT: usize = 10;
const MAX_EVENTS: usize = 200;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// None while no file has `[rollout]`.
    pub live: Option<String>,
    pub trial: Option<Trial>,
    /// The release that a file last brought.
    pub offered: Option<String>,
    /// Those that were live before, the latest last.
    pub earlier: Vec<String>,
    /// No file brings these back by itself.
    pub rolled_back: Vec<String>,
    pub history: Vec<Event>,
}

impl Record for State {
    const KIND: &str = "rollout";
    const VERSION: u32 = 1;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub release: String,
    pub stage: Stage,
    pub since: u64,
    /// New for each stage. Tallies carry it, and it keeps Envoy from taking a second attempt for the
    /// configuration that it once rejected.
    pub token: u64,
    pub paused: bool,
    /// For each audience, the highest rank that takes part before the last stage.
    pub cutoffs: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Shadow,
    Share,
    Watch,
}

impl Stage {
    pub const ALL: [Self; 3] = [Self::Shadow, Self::Share, Self::Watch];

    pub fn name(self) -> &'static str {
        match self {
            Self::Shadow => "shadow",
            Self::Share => "share",
            Self::Watch => "watch",
        }
    }

    pub fn secs(self, settings: &Rollout) -> u64 {
        u64::from(match self {
            Self::Shadow => settings.shadow_secs,
            Self::Share => settings.share_secs,
            Self::Watch => settings.watch_secs,
        })
    }

    /// The last is never skipped, so that a rejection can still roll back.
    pub fn first_after(done: Option<Self>, settings: &Rollout) -> Option<Self> {
        let mut later = Self::ALL.into_iter().filter(|stage| Some(*stage) > done);
        later.find(|stage| *stage == Self::Watch || stage.secs(settings) > 0)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: u64,
    pub release: String,
    /// `live`, a stage, `rolled back`, `withdrawn`, `paused`, `resumed` or `off`.
    pub became: String,
    pub cause: String,
    /// Of the stage that this ended.
    pub compared: Option<Tally>,
}

/// What all transitions of one change have in common.
pub struct Transition<'a> {
    pub now: u64,
    pub cause: &'a str,
    pub token: u64,
    pub tally: Tally,
}

impl State {
    /// The releases that must stay in the store.
    pub fn releases(&self) -> impl Iterator<Item = &String> {
        let trial = self.trial.iter().map(|trial| &trial.release);
        (self.live.iter().chain(trial))
            .chain(&self.earlier)
            .chain(&self.rolled_back)
    }

    pub fn start(&mut self, release: &str, settings: &Rollout, transition: &Transition<'_>) {
        match &self.trial {
            // Every node enforces it. To go back for the length of a trial would undo it for nothing.
            Some(trial) if trial.stage == Stage::Watch && trial.release != release => {
                self.make_live(&trial.release.clone(), transition);
            }
            _ => self.withdraw(transition),
        }
        self.rolled_back.retain(|id| id != release);
        self.enter(release, Stage::first_after(None, settings), transition);
    }

    pub fn advance(
        &mut self,
        settings: &Rollout,
        transition: &Transition<'_>,
    ) -> anyhow::Result<()> {
        let trial = self.running()?.clone();
        self.enter(
            &trial.release,
            Stage::first_after(Some(trial.stage), settings),
            transition,
        );
        Ok(())
    }

    pub fn finish(&mut self, transition: &Transition<'_>) -> anyhow::Result<()> {
        let release = self.running()?.release.clone();
        self.make_live(&release, transition);
        Ok(())
    }

    pub fn pause(&mut self, paused: bool, transition: &Transition<'_>) -> anyhow::Result<()> {
        let trial = self.running()?;
        if std::mem::replace(&mut trial.paused, paused) != paused {
            let release = trial.release.clone();
            self.record(
                &release,
                if paused { "paused" } else { "resumed" },
                transition,
            );
        }
        Ok(())
    }

    /// Ends the trial. Without one, or with `to`, also goes back to an earlier release.
    pub fn roll_back(
        &mut self,
        to: Option<&str>,
        transition: &Transition<'_>,
    ) -> anyhow::Result<()> {
        let target = match to {
            Some(start) => Some(self.find(start)?),
            None if self.trial.is_some() => None,
            None => Some(
                self.earlier
                    .last()
                    .context("no earlier release is kept")?
                    .clone(),
            ),
        };
        let trial = self.trial.as_ref().map(|trial| trial.release.clone());
        let target = target.filter(|target| Some(target) != self.live.as_ref());
        ensure!(
            trial.is_some() || target.is_some(),
            "that release is live already"
        );
        let live = self.live.take_if(|_| target.is_some());
        for release in trial.into_iter().chain(live) {
            self.record(&release, "rolled back", transition);
            self.trial = None;
            keep(&mut self.rolled_back, release);
        }
        target
            .iter()
            .for_each(|target| self.make_live(target, transition));
        Ok(())
    }

    pub fn make_live(&mut self, release: &str, transition: &Transition<'_>) {
        if self
            .trial
            .as_ref()
            .is_some_and(|trial| trial.release != release)
        {
            self.withdraw(transition);
        }
        self.record(release, "live", transition);
        self.trial = None;
        if let Some(before) = self.live.replace(release.to_owned()) {
            keep(&mut self.earlier, before);
        }
        self.earlier.retain(|id| id != release);
        self.rolled_back.retain(|id| id != release);
    }

    /// For a release that judges every request as the live one does. To go back to that one would
    /// change nothing, so it is not kept.
    pub fn rename_live(&mut self, release: &str, transition: &Transition<'_>) {
        self.live = None;
        self.make_live(release, transition);
    }

    pub fn withdraw(&mut self, transition: &Transition<'_>) {
        if let Some(trial) = self.trial.clone() {
            self.record(&trial.release, "withdrawn", transition);
            self.trial = None;
        }
    }

    pub fn switch_off(&mut self, transition: &Transition<'_>) {
        self.withdraw(transition);
        if let Some(live) = self.live.take() {
            self.record(&live, "off", transition);
            keep(&mut self.earlier, live);
        }
    }

    fn enter(&mut self, release: &str, stage: Option<Stage>, transition: &Transition<'_>) {
        let Some(stage) = stage else {
            return self.make_live(release, transition);
        };
        self.record(release, stage.name(), transition);
        let before = self.trial.take();
        self.trial = Some(Trial {
            release: release.to_owned(),
            stage,
            since: transition.now,
            token: transition.token,
            paused: before.as_ref().is_some_and(|before| before.paused),
            cutoffs: before.map(|before| before.cutoffs).unwrap_or_default(),
        });
    }

    fn running(&mut self) -> anyhow::Result<&mut Trial> {
        self.trial.as_mut().context("no roll-out is under way")
    }

    fn find(&self, start: &str) -> anyhow::Result<String> {
        let start = start.trim().to_ascii_lowercase();
        let mut found = self.releases().filter(|id| id.starts_with(&start));
        let first = found
            .next()
            .with_context(|| format!("no release {start:?} is kept"))?;
        ensure!(
            found.all(|other| other == first),
            "several releases start with {start:?}"
        );
        Ok(first.clone())
    }

    fn record(&mut self, release: &str, became: &str, transition: &Transition<'_>) {
        let is_current =
            |trial: &Trial| trial.token == transition.tally.token && trial.release == release;
        self.history.push(Event {
            at: transition.now,
            release: release.to_owned(),
            became: became.to_owned(),
            cause: transition.cause.to_owned(),
            compared: self
                .trial
                .as_ref()
                .is_some_and(is_current)
                .then_some(transition.tally),
        });
        self.history
            .drain(..self.history.len().saturating_sub(MAX_EVENTS));
    }
}

fn keep(list: &mut Vec<String>, release: String) {
    list.retain(|id| *id != release);
    list.push(release);
    list.drain(..list.len().saturating_sub(KEPT));
}
