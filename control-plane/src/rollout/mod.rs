//! Takes each change of the WAF's policy through stages: in shadow on a share of the nodes, enforced
//! on that share, and enforced on all.
//!
//! No replica leads. Each posts what it sees, judges the sum, and commits the next step unless another
//! has done so first. `state` holds the steps, `verdict` decides on them, `staging` makes the nodes'
//! configurations, and `steering` is where files and operators come in.

mod release;
mod seen;
mod staging;
mod state;
mod steering;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redan_compiler::staged::Tally;
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::config::Config;
use crate::config::fleet::Rollout;
use crate::reload::Publisher;
use crate::store::{Board, Store, Unavailable, Write};
use crate::xds::Feed;
use crate::{clock, locked};
use release::Release;
use seen::Seen;
use staging::Stager;
pub use staging::Staging;
pub use state::{Event, Stage};
use state::{State, Step, Trial};
pub use steering::Command;
use verdict::{Sight, Verdict};

const PERIOD: Duration = Duration::from_millis(250);

/// A version of the file that has `[rollout]`.
pub struct Edition {
    config: Arc<Config>,
    settings: Rollout,
    release: Release,
    id: String,
}

impl Edition {
    pub fn of(config: &Arc<Config>) -> anyhow::Result<Option<Arc<Self>>> {
        config
            .fleet
            .rollout
            .map(|settings| Self::new(config, settings))
            .transpose()
    }

    fn new(config: &Arc<Config>, settings: Rollout) -> anyhow::Result<Arc<Self>> {
        let (config, release) = (config.clone(), Release::of(config)?);
        let id = release.content.id()?;
        Ok(Arc::new(Self {
            config,
            settings,
            release,
            id,
        }))
    }
}

pub struct Rollouts {
    store: Arc<Store>,
    board: Board<Sight>,
    stager: Stager,
    file: Mutex<steering::File>,
    seen: Mutex<Seen>,
}

/// For `redan rollout`.
pub struct Overview {
    pub live: Option<String>,
    pub file: Option<String>,
    pub trial: Option<(Trial, Sight, Option<String>)>,
    pub history: Vec<Event>,
    /// Of the releases that are kept.
    pub policy_versions: BTreeMap<String, Vec<String>>,
}

impl Rollouts {
    pub fn new(store: Arc<Store>) -> Self {
        let (board, (stager, file, seen)) = (Board::new(store.clone()), Default::default());
        Self {
            store,
            board,
            stager,
            file,
            seen,
        }
    }

    fn state(&self) -> anyhow::Result<State> {
        Ok(self.store.get(state::NAME)?.unwrap_or_default())
    }

    /// Blocks while it compiles.
    pub fn staging(&self, file: &Edition) -> anyhow::Result<Staging> {
        let mut state = self.state()?;
        (state.trial).take_if(|trial| locked(&self.seen).refuses(trial));
        let staging = self.stager.stage(&state, file, &self.store)?;
        locked(&self.seen).changed.clone_from(&staging.changed);
        Ok(staging)
    }

    /// The stage under way, and whether a rollback keeps the newest file's policy from the nodes.
    pub fn standing(&self) -> (Option<Stage>, bool) {
        let state = self.state().unwrap_or_default();
        let offered = state
            .offered
            .filter(|_| state.live.is_some() && state.trial.is_none());
        (
            state.trial.map(|trial| trial.stage),
            offered.is_some() && offered != state.live,
        )
    }

    pub fn overview(&self) -> anyhow::Result<Overview> {
        let (state, file) = (self.state()?, locked(&self.file).newest.clone());
        let versions = |id: &String| {
            Some((
                id.clone(),
                self.store.get::<Release>(id).ok()??.policy_versions,
            ))
        };
        let policy_versions = state.releases().filter_map(versions).collect();
        let (file, seen) = (
            file.map(|file| self.id_among(&state, &file)),
            locked(&self.seen),
        );
        Ok(Overview {
            live: state.live,
            file,
            trial: state
                .trial
                .map(|trial| match seen.sum.token == trial.token {
                    true => (trial, seen.sum.clone(), seen.waits_for.clone()),
                    false => (trial, Sight::default(), None),
                }),
            history: state.history,
            policy_versions,
        })
    }

    pub fn note_tallies(&self, feed: &Feed, tallies: impl Iterator<Item = Tally>) {
        let mut seen = locked(&self.seen);
        tallies.for_each(|tally| seen.add(feed, &tally));
    }

    pub fn note_trap(&self, feed: &Feed, rank: u32, node: &str) {
        locked(&self.seen).note_trap(feed, rank, node);
    }

    /// Never ends.
    pub async fn follow(self: Arc<Self>, publisher: Arc<Publisher>) -> anyhow::Result<()> {
        let (follower, mut last_error) = (self.store.follow::<State>(), String::new());
        loop {
            tokio::select! {
                () = follower.changed() => {}
                () = sleep(PERIOD) => {}
            }
            let outcome = block_in_place(|| {
                let has_changed = !follower.take().is_empty();
                // Before any node gets the stage, so that none of its tallies is lost.
                let trial = self.state()?.trial;
                locked(&self.seen).follow(trial);
                if has_changed {
                    publisher.revise()?;
                }
                self.round(&publisher)
            });
            // The store reports its own failures.
            let error = outcome.err().filter(|error| !error.is::<Unavailable>());
            let error = error.map(|error| format!("{error:#}")).unwrap_or_default();
            if !error.is_empty() && error != last_error {
                tracing::error!("the roll-out is stuck: {error}");
            }
            last_error = error;
        }
    }

    fn round(&self, publisher: &Publisher) -> anyhow::Result<()> {
        let offered = self.offer_file();
        let Some(file) = locked(&self.file).newest.clone() else {
            return offered;
        };
        let (nodes, mut seen) = (publisher.hub.candidates(), locked(&self.seen));
        let mut sum = Sight {
            file: file.id.clone(),
            ..seen.look(nodes)
        };
        let (trial, fault, changed) =
            (seen.trial.clone(), seen.fault.clone(), seen.changed.clone());
        drop(seen);
        if fault.is_some() {
            publisher.revise()?;
        }
        self.board.post(sum.clone());
        let Some(trial) = trial else {
            return offered;
        };
        self.board
            .others()
            .into_iter()
            .for_each(|other| sum.add(other));
        let cutoffs = sum.cutoffs(&trial, &file.settings);
        let verdict = fault.map_or_else(
            || sum.verdict(&trial, &changed, &file.settings, clock::now()),
            Verdict::RollBack,
        );
        let mut seen = locked(&self.seen);
        (seen.sum, seen.waits_for) = (sum, None);
        let cause = match &verdict {
            Verdict::Wait(condition) => seen.waits_for.insert(condition.clone()).clone(),
            Verdict::Advance => format!("it passed the {} stage", trial.stage.name()),
            Verdict::RollBack(cause) => seen.fault.insert(cause.clone()).clone(),
        };
        drop(seen);
        if matches!(verdict, Verdict::Wait(_)) && cutoffs == trial.cutoffs {
            return offered;
        }
        self.change(&cause, None, |state, step| {
            match (&mut state.trial, &verdict) {
                (Some(now), Verdict::RollBack(_)) if now.token == trial.token => {
                    state.roll_back(None, step)
                }
                (Some(now), Verdict::Advance) if *now == trial => {
                    state.advance(&file.settings, step)
                }
                (Some(now), Verdict::Wait(_)) if *now == trial => {
                    now.cutoffs.clone_from(&cutoffs);
                    Ok(())
                }
                _ => Ok(()),
            }
        })
    }

    /// Commits what `edit` makes of the state, with the file's release if the state then needs it.
    fn change(
        &self,
        cause: &str,
        file: Option<&Edition>,
        edit: impl Fn(&mut State, &Step<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let step = Step {
            now: clock::exact().round() as u64,
            cause,
            token: RandomState::new().hash_one(()) >> 16 | 1,
            tally: locked(&self.seen).sum.tally(),
        };
        let mut events = Vec::new();
        self.store.update(|| {
            let before = self.state()?;
            let mut after = before.clone();
            edit(&mut after, &step)?;
            let is_new = |event: &&Event| Some(*event) != before.history.last();
            events = after
                .history
                .iter()
                .rev()
                .take_while(is_new)
                .cloned()
                .collect();
            if after == before {
                return Ok(Vec::new());
            }
            let stored = self.store.names::<Release>();
            let is_needed = |id: &String| after.releases().any(|needed| needed == id);
            let new = file.filter(|file| is_needed(&file.id) && !stored.contains(&file.id));
            let unneeded = stored.iter().filter(|id| !is_needed(id));
            let mut writes = Vec::from_iter(unneeded.map(|id| Write::remove::<Release>(id)));
            writes.extend(new.map(|file| Write::put(&file.id, &file.release)));
            writes.push(Write::put(state::NAME, &after));
            Ok(writes)
        })?;
        for Event {
            release,
            became,
            cause,
            ..
        } in events.iter().rev()
        {
            match became.as_str() {
                "rolled back" => tracing::error!("release {release}: {became}: {cause}"),
                _ => tracing::info!("release {release}: {became}: {cause}"),
            }
        }
        Ok(())
    }
}
