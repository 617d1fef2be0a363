//! What the replicas have seen of a stage, and what follows from it.

use std::collections::{BTreeMap, BTreeSet};

use redan_compiler::staged::Tally;
use serde::{Deserialize, Serialize};

use super::state::{Stage, Trial};
use crate::config::fleet::Rollout;
use crate::store::Record;
use crate::terminal::counted;

/// A stray request or two must not decide, however few there have been.
const MIN_NEW_BLOCKS: u64 = 5;

/// One replica's, or the sum of them all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sight {
    /// Of the connected nodes, by audience.
    pub ranks: BTreeMap<String, BTreeSet<u32>>,
    pub tally: Tally,
    /// The nodes of the tally's stage that run its policy, and those that have yet to.
    pub running: u64,
    pub loading: u64,
}

impl Record for Sight {
    const KIND: &str = "replicas/rollout";
    const VERSION: u32 = 1;
}

pub enum Verdict {
    Wait(String),
    Advance,
    RollBack(String),
}

impl Sight {
    pub fn add(&mut self, other: Self) {
        if other.tally.token == self.tally.token {
            self.tally.add(&other.tally);
            (self.running, self.loading) =
                (self.running + other.running, self.loading + other.loading);
        } else {
            // That replica has not heard of this stage yet.
            self.loading += u64::from(!other.ranks.is_empty());
        }
        for (audience, ranks) in other.ranks {
            self.ranks.entry(audience).or_default().extend(ranks);
        }
    }

    /// A cutoff only ever falls. If it rose when its nodes went away, a policy that kills nodes would
    /// be passed on from one to the next.
    pub fn cutoffs(&self, trial: &Trial, settings: &Rollout) -> BTreeMap<String, u32> {
        let mut cutoffs = trial.cutoffs.clone();
        for (audience, ranks) in &self.ranks {
            let share = (ranks.len() as f64 * settings.share_percent / 100.0).ceil() as usize;
            let count = share.min(ranks.len().saturating_sub(1)).max(1);
            if let Some(&rank) = ranks.iter().nth(count - 1) {
                let cutoff = cutoffs.entry(audience.clone()).or_insert(rank);
                *cutoff = rank.min(*cutoff);
            }
        }
        cutoffs
    }

    pub fn verdict(&self, trial: &Trial, settings: &Rollout, now: u64) -> Verdict {
        let (requests, new) = (self.tally.requests, self.tally.blocked_by_new_only);
        let lacking = u64::from(settings.min_requests).saturating_sub(requests);
        let percent = 100.0 * new as f64 / requests.max(1) as f64;
        if lacking == 0 && new >= MIN_NEW_BLOCKS && percent > settings.max_new_blocks_percent {
            return Verdict::RollBack(format!(
                "it blocks {new} of {requests} requests ({percent:.1}%) that the live policy lets pass"
            ));
        }
        let left = (trial.since + trial.stage.secs(settings)).saturating_sub(now);
        let is_early = trial.stage != Stage::Watch;
        Verdict::Wait(match () {
            () if trial.paused => "`redan rollout resume`".to_owned(),
            () if self.loading > 0 => format!("{} to load it", counted(self.loading, "node")),
            () if is_early && self.running == 0 => "a node to try it on".to_owned(),
            () if left > 0 => format!("{left} s more"),
            () if is_early && lacking > 0 => counted(lacking, "more request"),
            () if is_early && settings.manual => "`redan rollout advance`".to_owned(),
            () => return Verdict::Advance,
        })
    }
}
