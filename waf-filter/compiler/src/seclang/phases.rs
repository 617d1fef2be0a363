//! Compiles the rules, sorts them by phase, and finds where each skip ends.

use std::collections::BTreeMap;

use super::Compiler;
use super::actions::{Draft, Skip};
use super::fold::Placed;
use super::load::{Item, RuleList};
use super::syntax::Word;
use super::unphased::Drafts;
use crate::Problem;

/// A phase while its rules are added.
#[derive(Default)]
struct Phase {
    rules: Vec<Placed>,
    /// The positions of the rules whose skip has not ended, and what is left of it.
    skipping: Vec<(usize, Skip)>,
}

impl Compiler<'_> {
    pub(super) fn place_rules(&mut self, loaded: &RuleList) -> Result<[Vec<Placed>; 5], Problem> {
        let mut compiled = self.drafts(loaded)?;
        self.choose_phases(&mut compiled);
        let (mut compiled, mut phases) = (compiled.into_iter(), <[Phase; 5]>::default());
        for item in &loaded.items {
            let label = match item {
                Item::Marker(name) => name.clone(),
                Item::Rule(words) => {
                    let drafts = match compiled.next() {
                        Some(Drafts::Phased(draft)) => vec![(draft.phase, Some(draft))],
                        Some(Drafts::Unphased { early, late }) => vec![(1, early), (2, late)],
                        None => Vec::new(),
                    };
                    for (phase, draft) in drafts {
                        if let Some(phase) = phases.get_mut(usize::from(phase) - 1) {
                            phase.add(draft);
                        }
                    }
                    words.id.to_string()
                }
            };
            for phase in &mut phases {
                phase.end_skips(|skip| matches!(skip, Skip::After(marker) if marker.is(&label)));
            }
        }
        Ok(phases.map(|mut phase| {
            for (_, skip) in &phase.skipping {
                if let Skip::After(marker) = skip {
                    self.warn(
                        marker
                            .problem("no such marker follows, so this skips the rest of its phase"),
                    );
                }
            }
            phase.end_skips(|_| true);
            phase.rules
        }))
    }

    fn drafts(&mut self, loaded: &RuleList) -> Result<Vec<Drafts>, Problem> {
        let (mut compiled, mut ids) = (Vec::new(), BTreeMap::<u64, &Word>::new());
        for words in loaded.rules() {
            let place = words
                .head
                .values("id")
                .last()
                .unwrap_or(&words.head.directive);
            if let Some(first) = ids.insert(words.id, place) {
                let first = first.location();
                return Err(place.problem(format!(
                    "this id is taken, in {} on line {}",
                    first.file, first.line
                )));
            }
            compiled.push(match words.phase {
                Some(phase) => Drafts::Phased(self.rule(words, phase)?),
                None => Drafts::Unphased {
                    early: Some(self.rule(words, 1)?),
                    late: Some(self.rule(words, 2)?),
                },
            });
        }
        Ok(compiled)
    }
}

impl Phase {
    /// `None` is a rule without a phase that need not run in this one. `skip` counts it all the same.
    fn add(&mut self, draft: Option<Draft>) {
        for (_, skip) in &mut self.skipping {
            if let Skip::Rules(left) = skip {
                *left = left.saturating_sub(1);
            }
        }
        if let Some(Draft { rule, skip, .. }) = draft {
            self.skipping
                .extend(skip.map(|skip| (self.rules.len(), skip)));
            self.rules.push(Placed {
                rule,
                skip_to: None,
            });
        }
        self.end_skips(|skip| matches!(skip, Skip::Rules(0)));
    }

    fn end_skips(&mut self, ends: impl Fn(&Skip) -> bool) {
        let here = self.rules.len();
        for (position, _) in self.skipping.extract_if(.., |(_, skip)| ends(skip)) {
            if let Some(placed) = self.rules.get_mut(position) {
                placed.skip_to = Some(here);
            }
        }
    }
}
