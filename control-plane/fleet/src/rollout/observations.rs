//! What this replica has seen of the current stage.

use std::collections::BTreeSet;

use redan_compiler::staged::Tally;
use redan_config::text::printable;
use redan_translate::Feed;
use redan_xds::{Progress, Subscriber};

use super::decision::StageReport;
use super::release::audience;
use super::state::{Stage, Trial};

#[derive(Default)]
pub struct Observations {
    pub trial: Option<Trial>,
    /// The audiences for which it changes something.
    pub changed: BTreeSet<String>,
    tallies: StageReport,
    /// Why the trial must end. This replica then stops serving it, even if the store is down.
    pub fault: Option<String>,
    /// By all replicas, at the last round.
    pub sum: StageReport,
    pub waits_for: Option<String>,
}

impl Observations {
    /// Takes the trial as the store has it now.
    pub fn follow(&mut self, trial: Option<Trial>) {
        let token = trial.as_ref().map_or(0, |trial| trial.token);
        if token != self.tallies.token {
            // Another replica may have advanced before this one could roll back.
            let goes_on = self.is_earlier_stage_of(trial.as_ref());
            self.fault.take_if(|_| !goes_on);
            self.tallies = StageReport {
                token,
                ..StageReport::default()
            };
            (self.sum, self.waits_for) = (self.tallies.clone(), None);
        }
        self.trial = trial;
    }

    /// Whether this replica has found a fault with that trial.
    pub fn refuses(&self, trial: &Trial) -> bool {
        self.fault.is_some()
            && (trial.token == self.tallies.token || self.is_earlier_stage_of(Some(trial)))
    }

    fn is_earlier_stage_of(&self, next: Option<&Trial>) -> bool {
        let both = self.trial.as_ref().zip(next);
        both.is_some_and(|(own, next)| own.release == next.release && own.stage < next.stage)
    }

    pub fn add(&mut self, feed: &Feed, tally: &Tally) {
        self.tallies.part(audience(feed)).tally.add(tally);
    }

    /// The node's xDS stream may be with another replica, so its rank tells whether it takes part.
    pub fn note_trap(&mut self, feed: &Feed, rank: u32, node: &str) {
        let audience = audience(feed);
        let takes_part = |trial: &Trial| {
            trial.stage == Stage::Watch || trial.cutoffs.get(&audience) >= Some(&rank)
        };
        if self.changed.contains(&audience) && self.trial.as_ref().is_some_and(takes_part) {
            (self.fault).get_or_insert_with(|| format!("a filter trapped on node {node}"));
        }
    }

    /// The tallies, with what this replica's nodes have made of the stage.
    pub fn look(&mut self, nodes: Vec<Subscriber>) -> StageReport {
        let mut report = self.tallies.clone();
        for node in nodes {
            let part = report.part(audience(&node.feed));
            part.ranks.insert(node.rank);
            match node.trial {
                Some((token, _)) if token != self.tallies.token => part.loading += 1,
                Some((_, Progress::Accepted)) => part.running += 1,
                Some((_, Progress::Updating)) => part.loading += 1,
                Some((_, Progress::Rejected { message, .. })) => {
                    let message = printable(&format!("{:.300}", message.trim()));
                    (self.fault).get_or_insert(format!("node {} rejected it: {message}", node.id));
                }
                None => {}
            }
        }
        report
    }
}
