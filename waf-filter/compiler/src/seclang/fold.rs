//! Works out at compile time what does not depend on the request.
//!
//! Much of the CRS sets defaults and skips the rules of other paranoia levels. This pass follows the
//! rules in the order in which they run, with what is known of each `TX` slot. A rule that cannot
//! match is dropped, and one that must match and only sets slots becomes an assignment.

use std::collections::BTreeSet;
use std::sync::Arc;

use redan_engine::seclang::{
    Action, CAPTURES, Control, Disruption, Link, Operator, Part, Place, Removal, Rule, Source,
    Target, Text, Value, Variable,
};

use super::Compiler;

/// A rule of one phase, with the position in that phase at which it goes on if it skips.
pub struct Placed {
    pub rule: Rule,
    pub skip_to: Option<usize>,
}

pub enum Fate {
    Dropped,
    Assigns(Vec<(u32, Value)>),
    Kept(Foresight),
}

/// What is known of a rule that has to run.
#[derive(Default)]
pub struct Foresight {
    pub always_matches: bool,
    pub is_removable: bool,
    /// That of its second link.
    pub second_operand: Option<Value>,
}

/// What holds on every way to a point in the rules.
#[derive(Clone)]
struct Knowledge {
    slots: Vec<Option<Value>>,
    /// The point is reached only if one of these removals has switched off a rule that skips it.
    only_after: Option<BTreeSet<usize>>,
}

/// Joins another way to a point. `None` is a point that nothing reaches.
fn join(point: &mut Option<Knowledge>, other: Option<&Knowledge>) {
    let (Some(own), Some(other)) = (point.as_mut(), other) else {
        *point = point.take().or_else(|| other.cloned());
        return;
    };
    for (own, other) in own.slots.iter_mut().zip(&other.slots) {
        own.take_if(|own| other.as_ref() != Some(own));
    }
    let both = own.only_after.as_ref().zip(other.only_after.as_ref());
    own.only_after = both.map(|(own, other)| own | other);
}

pub struct ConstantFolder<'a, 'f> {
    pub compiler: &'a Compiler<'f>,
    /// Whether a rule can have a response body.
    pub has_response_body: bool,
    /// Whether an exclusion of the profile may void a rule's match on `TX`.
    pub is_excludable: &'a dyn Fn(&Rule) -> bool,
    /// The `ctl` removals of the rules that were kept so far.
    pub removals: Vec<Arc<Removal>>,
}

impl ConstantFolder<'_, '_> {
    pub fn fold(mut self, phases: &[Vec<Placed>; 5]) -> Vec<Vec<Fate>> {
        let slots = vec![Some(Value::Unset); self.compiler.slots.len()];
        let mut entry = Some(Knowledge {
            slots,
            only_after: None,
        });
        let (mut ends, mut refusals) = (None, None);
        let mut fates = Vec::new();
        for (phase, rules) in (1..).zip(phases) {
            // An upstream may answer before the body has ended.
            if let (2, Some(known), [_, _, third, fourth, _]) = (phase, entry.as_mut(), phases) {
                (third.iter().chain(fourth))
                    .for_each(|early| self.note_effects(&early.rule, known));
            }
            if phase == 5 {
                join(&mut entry, refusals.as_ref());
            }
            let (own, end) = self.phase(phase, rules, entry, &mut refusals);
            fates.push(own);
            // A response can come, and a request end, before the phases between have run.
            join(&mut ends, end.as_ref());
            entry = ends.clone();
        }
        fates
    }

    fn phase(
        &mut self,
        phase: u8,
        rules: &[Placed],
        mut here: Option<Knowledge>,
        refusals: &mut Option<Knowledge>,
    ) -> (Vec<Fate>, Option<Knowledge>) {
        let mut jumps: Vec<Option<Knowledge>> = vec![None; rules.len() + 1];
        let mut fates = Vec::new();
        for (position, Placed { rule, skip_to }) in rules.iter().enumerate() {
            join(
                &mut here,
                jumps.get_mut(position).and_then(Option::take).as_ref(),
            );
            let removed_by = self.removed_by(rule);
            let can_run = |known: &&mut Knowledge| {
                known
                    .only_after
                    .as_ref()
                    .is_none_or(|any| !any.is_subset(&removed_by))
            };
            let Some(known) = here.as_mut().filter(can_run) else {
                fates.push(Fate::Dropped);
                continue;
            };
            let outcome = self.outcome(rule, phase, known);
            if outcome == Some(false) {
                fates.push(Fate::Dropped);
                continue;
            }
            let is_certain = outcome == Some(true) && removed_by.is_empty();
            let assigned = (is_certain && skip_to.is_none())
                .then(|| assignments(rule, known))
                .flatten();
            if let Some(assigned) = assigned {
                for (slot, value) in &assigned {
                    known
                        .slots
                        .get_mut(*slot as usize)
                        .map(|own| own.replace(value.clone()));
                }
                fates.push(Fate::Assigns(assigned));
                continue;
            }

            self.note_effects(rule, known);
            let second = (rule.links.get(1))
                .and_then(|link| self.compiler.operators.get(link.operator as usize));
            let foresight = Foresight {
                always_matches: outcome == Some(true),
                is_removable: !removed_by.is_empty(),
                second_operand: second.and_then(|own| expand(own.operator.operand()?, known)),
            };
            let exit = match rule.disruption {
                Disruption::Pass => None,
                Disruption::Allow { .. } => jumps.last_mut(),
                Disruption::Deny(_) | Disruption::Redirect(..) => Some(&mut *refusals),
            };
            exit.into_iter().for_each(|exit| join(exit, Some(known)));
            if let Some(jump) = skip_to.and_then(|position| jumps.get_mut(position)) {
                join(jump, Some(known));
                if outcome == Some(true) {
                    known.only_after = Some(removed_by);
                }
            }
            here.take_if(|known| known.only_after.as_ref().is_some_and(BTreeSet::is_empty));
            fates.push(Fate::Kept(foresight));
        }
        join(&mut here, jumps.pop().flatten().as_ref());
        (fates, here)
    }

    fn note_effects(&mut self, rule: &Rule, known: &mut Knowledge) {
        rule.links.iter().for_each(|link| self.forget(link, known));
        for control in rule.links.iter().flat_map(|link| &link.controls) {
            if let Control::Remove(removal) = control {
                self.removals.push(Arc::clone(removal));
            }
        }
    }

    fn removed_by(&self, rule: &Rule) -> BTreeSet<usize> {
        let removals = self.removals.iter().enumerate();
        removals
            .filter(|(_, r)| r.target.is_none() && r.rules.contains(rule))
            .map(|(index, _)| index)
            .collect()
    }

    /// `true` if the rule matches whenever it runs, and `false` if it never has any effect.
    fn outcome(&self, rule: &Rule, phase: u8, known: &Knowledge) -> Option<bool> {
        let loses_slots = |removal: &Arc<Removal>| {
            let name = removal.target.as_ref().map(|(name, _)| name.as_str());
            matches!(name, Some("TX" | "ENV")) && removal.rules.contains(rule)
        };
        (self.links_outcome(rule, phase, known))
            .filter(|_| !(self.is_excludable)(rule) && !self.removals.iter().any(loses_slots))
    }

    fn links_outcome(&self, rule: &Rule, phase: u8, known: &Knowledge) -> Option<bool> {
        let mut all = Some(true);
        for (position, link) in rule.links.iter().enumerate() {
            match self.link_outcome(link, phase, known) {
                Some(false) => return Some(false),
                Some(true) => {}
                None => all = None,
            }
            // What this link changes, the later ones would see.
            if has_effect(link) && position + 1 < rule.links.len() {
                return None;
            }
        }
        all
    }

    fn link_outcome(&self, link: &Link, phase: u8, known: &Knowledge) -> Option<bool> {
        let operator = &self
            .compiler
            .operators
            .get(link.operator as usize)?
            .operator;
        let target = match link.targets.as_slice() {
            [] => return Some(true),
            _ if matches!(operator, Operator::Never) && !link.negated => return Some(false),
            all if all.iter().all(|target| self.is_empty(target, phase)) => return Some(false),
            [only] if only.except.is_empty() && !link.multi_match => only,
            _ => return None,
        };
        let value = match value_of(target, known)? {
            value if target.count => Value::Number(value.is_set().into()),
            Value::Unset => return Some(false),
            value => value,
        };
        let operand = operator
            .operand()
            .map_or(Some(Value::Unset), |text| expand(text, known))?;
        let mut reading = value.bytes().into_owned();
        for transform in &link.transforms {
            transform.apply(&reading.clone(), &mut reading);
        }
        Some(operator.decide(&reading, &operand)? != link.negated)
    }

    fn is_empty(&self, target: &Target, phase: u8) -> bool {
        let is_absent = |source: &Source| {
            source.first_phase() > phase
                || (*source == Source::ResponseBody && !self.has_response_body)
        };
        !target.count
            && match &target.variable {
                Variable::Table(sources, _) => sources.iter().all(is_absent),
                variable => matches!(variable, Variable::Absent),
            }
    }

    /// Forgets the slots that a link may change.
    fn forget(&self, link: &Link, known: &mut Knowledge) {
        let mut forget = |slot: u32| known.slots.get_mut(slot as usize).map(Option::take);
        if link.capture {
            (0..CAPTURES as u32).for_each(|slot| drop(forget(slot)));
        }
        for action in &link.actions {
            match action {
                Action::Set(Place::Slot(slot), _) => drop(forget(*slot)),
                Action::Set(Place::Named(name), _) => {
                    let start = match name.0.first() {
                        Some(Part::Literal(start)) => start.bytes().to_ascii_lowercase(),
                        _ => Vec::new(),
                    };
                    let slots = self
                        .compiler
                        .slots
                        .iter()
                        .filter(|(name, _)| name.as_bytes().starts_with(&start));
                    slots.for_each(|(_, &slot)| drop(forget(slot)));
                }
                _ => {}
            }
        }
    }
}

pub fn has_effect(link: &Link) -> bool {
    link.capture && !link.negated || !link.actions.is_empty()
}

/// Whether a match leaves no trace but what its links' actions and its skip do.
pub fn is_quiet(rule: &Rule) -> bool {
    let has_no_controls = rule
        .links
        .iter()
        .all(|link| link.controls.is_empty() && !link.capture);
    !rule.logs
        && rule.severity.is_none()
        && matches!(rule.disruption, Disruption::Pass)
        && has_no_controls
}

/// All that a rule which matches does, if that is to give slots known values.
fn assignments(rule: &Rule, known: &Knowledge) -> Option<Vec<(u32, Value)>> {
    let mut known = is_quiet(rule).then(|| known.clone())?;
    let mut assigned = Vec::new();
    for action in rule.links.iter().flat_map(|link| &link.actions) {
        let Action::Set(Place::Slot(slot), change) = action else {
            return None;
        };
        let operand = change
            .operand()
            .map_or(Some(Value::Unset), |text| expand(text, &known))?;
        let own = known.slots.get_mut(*slot as usize)?;
        let value = change.apply(own.as_ref()?, operand);
        *own = Some(value.clone());
        assigned.push((*slot, value));
    }
    Some(assigned)
}

fn value_of(target: &Target, known: &Knowledge) -> Option<Value> {
    match target.variable {
        Variable::Slot(slot) => known.slots.get(slot as usize)?.clone(),
        _ => None,
    }
}

fn expand(text: &Text, known: &Knowledge) -> Option<Value> {
    let is_known = text
        .macros()
        .all(|target| value_of(target, known).is_some());
    is_known.then(|| {
        text.expand(Text::MAX_LEN, |target| {
            value_of(target, known).unwrap_or_default()
        })
    })
}
