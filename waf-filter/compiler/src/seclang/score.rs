//! Finds rules that add to an anomaly score on which no rule acts. Such a rule set loads and logs as
//! ever, and blocks nothing.

use std::collections::BTreeMap;

use redan_engine::seclang::{Control, Disruption, Mode, Rule, Variable};

use super::Compiler;
use super::fold::{Fate, Placed};
use super::load::RuleList;
use super::stores::{Store, Stores, Writes, refuses};
use super::words::RuleWords;

/// A rule that adds to a score, and whether a refusal can follow from that.
struct Scorer<'a> {
    words: &'a RuleWords,
    phase: usize,
    score: &'a str,
    counts: bool,
}

impl Compiler<'_> {
    pub(super) fn check_scores(
        &mut self,
        loaded: &RuleList,
        phases: &[Vec<Placed>; 5],
        fates: &[Vec<Fate>],
    ) {
        if loaded.is_score_ignored {
            return;
        }
        let words: BTreeMap<_, _> = loaded.rules().map(|rule| (rule.id, rule)).collect();
        let as_written = self.scorers(&words, phases, &|_, _| true);
        let is_left = |phase: usize, position: usize| {
            let fate = fates.get(phase).and_then(|own| own.get(position));
            !matches!(fate, Some(Fate::Dropped))
        };
        // Under the profile's settings, some rules are meant only to log, but not all of them.
        let mut as_set_up = self.scorers(&words, phases, &is_left);
        as_set_up.retain(|scorer| scorer.phase < 2);
        if as_set_up.iter().any(|scorer| scorer.counts) {
            as_set_up.clear();
        }
        let mut idle = Vec::from_iter(as_written.iter().filter(|scorer| !scorer.counts));
        if idle.is_empty() {
            idle.extend(&as_set_up);
        }
        let Some(Scorer { words, score, .. }) = idle.first() else {
            return;
        };
        let others = match idle.len() - 1 {
            0 => "this rule adds".to_owned(),
            count => format!("this rule and {count} more add"),
        };
        let cause = match loaded.empty_files.as_slice() {
            [] => "is a file missing, such as the CRS's blocking evaluation, or loaded too early?"
                .to_owned(),
            files => format!("empty: {}", files.join(", ")),
        };
        let problem = words.head.directive.problem(format!(
            "{others} to a score (tx.{score}) that no later rule acts on, so a match blocks nothing; {cause}"
        ));
        let links = phases
            .iter()
            .flatten()
            .flat_map(|placed| &placed.rule.links);
        let mut controls = links.flat_map(|link| &link.controls);
        let enforces = loaded.configured.settings.mode == Mode::On
            || controls.any(|control| matches!(control, Control::Mode(Mode::On)));
        match enforces {
            true => self.objections.push(problem),
            false => self.warn(problem),
        }
    }

    /// Follows the rules backwards, with the variables that a later refusal depends on.
    fn scorers<'a>(
        &'a self,
        words: &BTreeMap<u64, &'a RuleWords>,
        phases: &[Vec<Placed>; 5],
        runs: &dyn Fn(usize, usize) -> bool,
    ) -> Vec<Scorer<'a>> {
        let (mut decisive, mut logged, mut scorers) = (Stores::new(), Stores::new(), Vec::new());
        // A collection carries a score into the next request, which the second round sees.
        for _ in 0..2 {
            decisive.retain(|store| matches!(store, Store::Collection(_)));
            logged.clear();
            scorers.clear();
            for (phase, rules) in phases.iter().enumerate().rev() {
                let mut next_refusal = usize::MAX;
                for (position, Placed { rule, skip_to }) in rules.iter().enumerate().rev() {
                    if !runs(phase, position) {
                        continue;
                    }
                    let (reads, writes) = (self.stores_read(rule), Writes::of(rule));
                    let has_effect = |on: &Stores| writes.all().any(|store| on.contains(store));
                    if let Some(&words) = words.get(&rule.id)
                        && let Some(score) = self.score_of(words, rule, &writes)
                    {
                        let is_acted_on = |on: &Stores| !writes.added_to.is_disjoint(on);
                        let counts = is_acted_on(&decisive)
                            || (!words.head.has("block") && is_acted_on(&logged));
                        scorers.push(Scorer {
                            words,
                            phase,
                            score,
                            counts,
                        });
                    }
                    let acts = phase < 4 && !matches!(rule.disruption, Disruption::Pass);
                    if has_effect(&decisive) {
                        decisive.extend(&reads);
                    } else if acts || skip_to.is_some_and(|end| end > next_refusal) {
                        decisive.extend(self.stores_tested(rule));
                    }
                    if rule.logs || has_effect(&logged) {
                        logged.extend(reads);
                    }
                    if acts {
                        next_refusal = position;
                    }
                }
            }
        }
        scorers.reverse();
        scorers
    }

    /// The variable, if the rule looks at the request and leaves its refusal to a score.
    fn score_of(&self, words: &RuleWords, rule: &Rule, writes: &Writes) -> Option<&str> {
        let mut targets = rule.links.iter().flat_map(|link| &link.targets);
        let says_block = words.head.has("block");
        let detects = says_block || targets.any(|t| !matches!(t.variable, Variable::Slot(_)));
        if !detects || refuses(rule) || writes.added_to.is_empty() {
            return None;
        }
        let added =
            (self.slots.iter()).filter(|&(_, &slot)| writes.added_to.contains(&Store::Slot(slot)));
        let names = added.map(|(name, _)| name.as_str());
        let scores = names.filter(|name| says_block || name.contains("score"));
        scores.min_by_key(|name| !name.contains("anomaly"))
    }
}
