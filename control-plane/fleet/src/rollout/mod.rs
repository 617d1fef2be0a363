//! Takes each change of the WAF's policy through stages: in shadow on a share of the nodes, enforced
//! on that share, and enforced on all.
//!
//! No replica leads. Each posts what it sees, judges the sum, and commits the next step unless another
//! has done so first. `state` holds the steps, `decision` decides on them, `staging` makes the nodes'
//! configurations, and `steering` is where files and operators come in.

mod decision;
mod observations;
mod release;
mod staging;
mod state;
mod steering;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redan_compiler::staged::Tally;
use redan_config::Config;
use redan_config::fleet::Rollout;
use redan_translate::{Feed, Staging};
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::store::{ReplicaReports, Store, Unavailable, Write};
use crate::{Gateways, clock};
use observations::Observations;
use release::Release;
use staging::Stager;
use state::{State, Transition};

pub use decision::{Decision, StageReport};
pub use state::{Event, Stage, Trial};
pub use steering::Command;

const PERIOD: Duration = Duration::from_millis(250);

/// A version of the file that has `[rollout]`.
struct FileRelease {
    config: Arc<Config>,
    settings: Rollout,
    release: Release,
    id: String,
}

impl FileRelease {
    fn of(config: &Arc<Config>) -> anyhow::Result<Option<Arc<Self>>> {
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

/// This replica's part in roll-outs. Most methods read the store, and may block.
pub struct Rollouts {
    store: Arc<Store>,
    reports: ReplicaReports<StageReport>,
    stager: Stager,
    file: Mutex<steering::File>,
    observed: Mutex<Observations>,
}

/// For `redan rollout`.
pub struct Overview {
    pub live: Option<String>,
    pub file: Option<String>,
    pub trial: Option<(Trial, StageReport, Option<String>)>,
    pub history: Vec<Event>,
    /// Of the releases that are kept.
    pub policy_versions: BTreeMap<String, Vec<String>>,
}

impl Rollouts {
    pub fn new(store: Arc<Store>) -> Self {
        let (reports, (stager, file, observed)) =
            (ReplicaReports::new(store.clone()), Default::default());
        Self {
            store,
            reports,
            stager,
            file,
            observed,
        }
    }

    fn state(&self) -> anyhow::Result<State> {
        Ok(self.store.get(state::NAME)?.unwrap_or_default())
    }

    /// What nodes get in place of this file's policies. Blocks while it compiles.
    pub fn staging(&self, config: &Arc<Config>) -> anyhow::Result<Staging> {
        let newest = self.file.lock().newest.clone();
        let file = match newest.filter(|newest| Arc::ptr_eq(&newest.config, config)) {
            None => FileRelease::of(config)?,
            known => known,
        };
        let Some(file) = &file else {
            return Ok(Staging::default());
        };
        let mut state = self.state()?;
        (state.trial).take_if(|trial| self.observed.lock().refuses(trial));
        let staging = self.stager.stage(&state, file, &self.store)?;
        self.observed.lock().changed.clone_from(&staging.changed);
        Ok(staging)
    }

    /// The stage under way, and whether a rollback keeps the newest file's policy from the nodes.
    pub fn current_stage(&self) -> (Option<Stage>, bool) {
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
        let (state, file) = (self.state()?, self.file.lock().newest.clone());
        let versions = |id: &String| {
            Some((
                id.clone(),
                self.store.get::<Release>(id).ok()??.policy_versions,
            ))
        };
        let policy_versions = state.releases().filter_map(versions).collect();
        let (file, observed) = (
            file.map(|file| self.id_among(&state, &file)),
            self.observed.lock(),
        );
        Ok(Overview {
            live: state.live,
            file,
            trial: state
                .trial
                .map(|trial| match observed.sum.token == trial.token {
                    true => (trial, observed.sum.clone(), observed.waits_for.clone()),
                    false => (trial, StageReport::default(), None),
                }),
            history: state.history,
            policy_versions,
        })
    }

    pub fn note_tallies(&self, feed: &Feed, tallies: impl Iterator<Item = Tally>) {
        let mut observed = self.observed.lock();
        tallies.for_each(|tally| observed.add(feed, &tally));
    }

    pub fn note_trap(&self, feed: &Feed, rank: u32, node: &str) {
        self.observed.lock().note_trap(feed, rank, node);
    }

    /// Never ends.
    pub async fn follow(self: Arc<Self>, gateways: Gateways) -> anyhow::Result<()> {
        let (follower, mut last_error) = (self.store.follow::<State>(), String::new());
        loop {
            tokio::select! {
                () = follower.changed() => {}
                () = sleep(PERIOD) => {}
            }
            let has_changed = !follower.take().is_empty();
            let outcome = self.round(has_changed, &gateways).await;
            // The store reports its own failures.
            let error = outcome.err().filter(|error| !error.is::<Unavailable>());
            let error = error.map(|error| format!("{error:#}")).unwrap_or_default();
            if !error.is_empty() && error != last_error {
                tracing::error!("the roll-out is stuck: {error}");
            }
            last_error = error;
        }
    }

    async fn round(&self, has_changed: bool, gateways: &Gateways) -> anyhow::Result<()> {
        // Before any node gets the stage, so that none of its tallies is lost.
        let trial = block_in_place(|| self.state())?.trial;
        self.observed.lock().follow(trial);
        if has_changed {
            gateways.publish().await?;
        }
        let (offered, file) =
            block_in_place(|| (self.offer_file(), self.file.lock().newest.clone()));
        let Some(file) = file else {
            return offered;
        };
        let mut nodes = gateways.hub.subscribers();
        nodes.retain(|node| node.feed.has_waf());
        let (own, fault) = {
            let mut observed = self.observed.lock();
            (observed.look(nodes), observed.fault.clone())
        };
        if fault.is_some() {
            gateways.publish().await?;
        }
        block_in_place(|| self.decide(&file, own, fault))?;
        offered
    }

    /// Posts what this replica sees, and takes the step that all replicas' reports call for.
    fn decide(
        &self,
        file: &FileRelease,
        own: StageReport,
        fault: Option<String>,
    ) -> anyhow::Result<()> {
        let mut sum = StageReport {
            file: file.id.clone(),
            ..own
        };
        let observed = self.observed.lock();
        let (trial, changed) = (observed.trial.clone(), observed.changed.clone());
        drop(observed);
        self.reports.post(sum.clone());
        let Some(trial) = trial else {
            return Ok(());
        };
        self.reports
            .others()
            .into_iter()
            .for_each(|other| sum.add(other));
        let cutoffs = sum.cutoffs(&trial, &file.settings);
        let decision = fault.map_or_else(
            || sum.decision(&trial, &changed, &file.settings, clock::now()),
            Decision::RollBack,
        );
        let mut observed = self.observed.lock();
        (observed.sum, observed.waits_for) = (sum, None);
        let cause = match &decision {
            Decision::Wait(condition) => observed.waits_for.insert(condition.clone()).clone(),
            Decision::Advance => format!("it passed the {} stage", trial.stage.name()),
            Decision::RollBack(cause) => observed.fault.insert(cause.clone()).clone(),
        };
        drop(observed);
        if matches!(decision, Decision::Wait(_)) && cutoffs == trial.cutoffs {
            return Ok(());
        }
        self.change(&cause, None, |state, transition| {
            match (&mut state.trial, &decision) {
                (Some(now), Decision::RollBack(_)) if now.token == trial.token => {
                    state.roll_back(None, transition)
                }
                (Some(now), Decision::Advance) if *now == trial => {
                    state.advance(&file.settings, transition)
                }
                (Some(now), Decision::Wait(_)) if *now == trial => {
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
        file: Option<&FileRelease>,
        edit: impl Fn(&mut State, &Transition<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let transition = Transition {
            now: clock::exact().round() as u64,
            cause,
            token: RandomState::new().hash_one(()) >> 16 | 1,
            tally: self.observed.lock().sum.tally(),
        };
        let mut events = Vec::new();
        self.store.update(|| {
            let before = self.state()?;
            let mut after = before.clone();
            edit(&mut after, &transition)?;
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
