//! What the replicas have seen of a stage, and what follows from it.

use std::collections::{BTreeMap, BTreeSet};

use redan_compiler::staged::Tally;
use redan_config::fleet::Rollout;
use redan_config::text::counted;
use serde::{Deserialize, Serialize};

use super::state::{Stage, Trial};
use crate::store::Record;

/// A stray request or two must not decide, however few there have been.
const MIN_NEW_BLOCKS: u64 = 5;
/// How long after its time a stage still waits for a node that neither accepts nor rejects.
const STRAGGLER_SECS: u64 = 120;

/// One replica's, or the sum of them all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StageReport {
    /// The release of the replica's file.
    pub file: String,
    /// The stage that the counts are of.
    pub token: u64,
    pub audiences: BTreeMap<String, AudienceReport>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AudienceReport {
    /// Of the connected nodes.
    pub ranks: BTreeSet<u32>,
    pub tally: Tally,
    /// The nodes that run the stage's policy, and those that have yet to.
    pub running: u64,
    pub loading: u64,
}

impl Record for StageReport {
    const KIND: &str = "replicas/rollout";
    const VERSION: u32 = 1;
}

pub enum Decision {
    Wait(String),
    Advance,
    RollBack(String),
}

impl StageReport {
    pub fn part(&mut self, audience: String) -> &mut AudienceReport {
        let tally = Tally::of(self.token);
        (self.audiences.entry(audience)).or_insert(AudienceReport {
            tally,
            ..AudienceReport::default()
        })
    }

    pub fn add(&mut self, other: Self) {
        let is_current = other.token == self.token;
        for (audience, theirs) in other.audiences {
            let own = self.part(audience);
            own.ranks.extend(theirs.ranks);
            own.tally.add(&theirs.tally);
            own.running += if is_current { theirs.running } else { 0 };
            own.loading += if is_current { theirs.loading } else { 1 };
        }
    }

    pub fn sum(&self, count: impl Fn(&AudienceReport) -> u64) -> u64 {
        self.audiences.values().map(count).sum()
    }

    pub fn tally(&self) -> Tally {
        let mut sum = Tally::of(self.token);
        self.audiences
            .values()
            .for_each(|part| sum.add(&part.tally));
        sum
    }

    /// A cutoff only ever falls. If it rose when its nodes went away, a policy that kills nodes would
    /// be passed on from one to the next.
    pub fn cutoffs(&self, trial: &Trial, settings: &Rollout) -> BTreeMap<String, u32> {
        let mut cutoffs = trial.cutoffs.clone();
        for (audience, AudienceReport { ranks, .. }) in &self.audiences {
            let share = (ranks.len() as f64 * settings.share_percent / 100.0).ceil() as usize;
            let count = share.min(ranks.len().saturating_sub(1)).max(1);
            if let Some(&rank) = ranks.iter().nth(count - 1) {
                let cutoff = cutoffs.entry(audience.clone()).or_insert(rank);
                *cutoff = rank.min(*cutoff);
            }
        }
        cutoffs
    }

    /// Each `changed` audience is judged by itself, or a large one's traffic would hide a small one's.
    pub fn decision(
        &self,
        trial: &Trial,
        changed: &BTreeSet<String>,
        settings: &Rollout,
        now: u64,
    ) -> Decision {
        let least = u64::from(settings.min_requests);
        for AudienceReport { tally, .. } in self.audiences.values() {
            let (requests, new) = (tally.requests, tally.blocked_by_new_only);
            let allowed = requests.max(least) as f64 * settings.max_new_blocks_percent / 100.0;
            if new >= MIN_NEW_BLOCKS && new as f64 > allowed {
                return Decision::RollBack(format!(
                    "it blocks {new} of {requests} requests that the live policy lets pass"
                ));
            }
        }
        let is_untried = |(audience, part): (&String, &AudienceReport)| {
            changed.contains(audience) && !part.ranks.is_empty() && part.running == 0
        };
        let lacks_nodes =
            self.sum(|part| part.running) == 0 || self.audiences.iter().any(is_untried);
        let (due, loading) = (
            trial.since + trial.stage.secs(settings),
            self.sum(|part| part.loading),
        );
        let lacking = least.saturating_sub(self.tally().requests);
        let is_early = trial.stage != Stage::Watch;
        Decision::Wait(match () {
            () if trial.paused => "`redan rollout resume`".to_owned(),
            () if loading > 0 && now < due + STRAGGLER_SECS => {
                format!("{} to load it", counted(loading, "node"))
            }
            () if lacks_nodes => "a node to try it on".to_owned(),
            () if now < due => format!("{} s more", due - now),
            () if is_early && lacking > 0 => counted(lacking, "more request"),
            () if is_early && settings.manual => "`redan rollout advance`".to_owned(),
            () => return Decision::Advance,
        })
    }
}
