//! From one phase's rules and their fates to its instructions.

use redan_engine::seclang::{
    Action, Change, Instruction, Part, Place, Rule, Text, Update, Value, Variable,
};

use super::fold::{Fate, Foresight, Placed, is_quiet};
use super::probes::{Placement, is_entries};
use super::{Compiler, Strategy};
use crate::Problem;

/// What the phases of a program share.
pub struct Layout<'r> {
    pub kept: Vec<&'r Rule>,
    pub shares_captures: bool,
    /// The probes of the instructions so far.
    pub placements: Vec<Placement<'r>>,
}

impl Compiler<'_> {
    pub(super) fn instructions<'r>(
        &mut self,
        rules: &'r [Placed],
        fates: Vec<Fate>,
        layout: &mut Layout<'r>,
    ) -> Result<Vec<Instruction>, Problem> {
        // For each position, and for the end, the first instruction at or after it.
        let (mut steps, mut step_at) = (Vec::new(), Vec::new());
        let (mut skip_ends, mut may_merge) = (Vec::new(), false);
        for (position, (Placed { rule, skip_to }, fate)) in rules.iter().zip(fates).enumerate() {
            step_at.push(steps.len() as u32);
            may_merge &= skip_ends.extract_if(.., |end| *end == position).count() == 0;
            let (updates, removable) = match fate {
                Fate::Dropped => continue,
                Fate::Assigns(values) => {
                    let update = |(slot, value)| (slot, self.constant(value));
                    (values.into_iter().map(update).collect(), None)
                }
                Fate::Kept(foresight) => {
                    let is_plain = foresight.always_matches && skip_to.is_none() && is_quiet(rule);
                    let Some(updates) = is_plain.then(|| self.updates(rule)).flatten() else {
                        skip_ends.extend(*skip_to);
                        steps.push(Instruction::Rule {
                            rule: self.intern(rule)?,
                            gate: self.place_probes(rule, &foresight, layout)?,
                            skip_to: skip_to.map(|position| position as u32),
                        });
                        continue;
                    };
                    (
                        updates,
                        foresight
                            .is_removable
                            .then(|| self.intern(rule))
                            .transpose()?,
                    )
                }
            };
            match (steps.last_mut(), removable) {
                (
                    Some(Instruction::Assign {
                        updates: earlier,
                        removable: None,
                    }),
                    None,
                ) if may_merge => {
                    *earlier = [earlier.as_ref(), updates.as_slice()].concat().into();
                }
                _ => steps.push(Instruction::Assign {
                    updates: updates.into(),
                    removable,
                }),
            }
            may_merge = true;
        }
        step_at.push(steps.len() as u32);
        for step in &mut steps {
            if let Instruction::Rule { skip_to, .. } = step {
                *skip_to = skip_to.and_then(|position| step_at.get(position as usize).copied());
            }
        }
        Ok(steps)
    }

    /// Returns the rule's gate.
    fn place_probes<'r>(
        &mut self,
        rule: &'r Rule,
        foresight: &Foresight,
        layout: &mut Layout<'r>,
    ) -> Result<Option<u32>, Problem> {
        if self.strategy == Strategy::Plain {
            return Ok(None);
        }
        let links = rule
            .links
            .iter()
            .filter(|link| link.targets.iter().any(is_entries));
        layout
            .placements
            .extend(links.filter_map(Placement::of_link));
        let mut gate = match foresight
            .second_operand
            .as_ref()
            .filter(|_| !layout.shares_captures)
        {
            Some(operand) => self.filing_gate(rule, operand, &layout.kept)?,
            None => None,
        };
        if gate.is_none() {
            gate = self.gate(rule)?;
        }
        Ok(gate.map(|gate| layout.placements.push_mut(gate).probe.id))
    }

    /// The rule's actions, if each only sets a slot or adds one to another.
    fn updates(&mut self, rule: &Rule) -> Option<Vec<(u32, Update)>> {
        let actions = rule.links.iter().flat_map(|link| &link.actions);
        let update = |action: &Action| {
            let Action::Set(Place::Slot(slot), change) = action else {
                return None;
            };
            let other = |text: &Text| match text.0.as_slice() {
                [Part::Macro(target)] => match target.variable {
                    Variable::Slot(other) if other != *slot => Some(other),
                    _ => None,
                },
                _ => None,
            };
            let update = match change {
                Change::To(text) if text.macros().next().is_none() => {
                    self.constant(text.without_macros())
                }
                Change::To(text) => Update::Copy(other(text)?),
                Change::Add(text) => Update::Add(other(text)?),
                Change::Subtract(_) | Change::Remove => return None,
            };
            Some((*slot, update))
        };
        actions.map(update).collect()
    }

    fn constant(&mut self, value: Value) -> Update {
        let constants = &mut self.book.constants;
        Update::Constant(
            *self
                .constant_indexes
                .entry(value)
                .or_insert_with_key(|value| {
                    constants.push(value.clone());
                    constants.len() as u32 - 1
                }),
        )
    }

    /// Profiles that load the same rule share one copy.
    fn intern(&mut self, rule: &Rule) -> Result<u32, Problem> {
        let bytes = postcard::to_stdvec(rule).map_err(Problem::general)?;
        Ok(*self.rule_indexes.entry(bytes).or_insert_with(|| {
            self.book.rules.push(rule.clone());
            self.book.rules.len() as u32 - 1
        }))
    }
}
