//! The variables through which one rule affects another.

use std::collections::BTreeSet;

use redan_engine::seclang::{
    Action, CAPTURES, Change, Collection, Disruption, Key, Place, Rule, Target, Text, Value,
    Variable,
};

use super::Compiler;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Slot(u32),
    /// The `TX` variables whose names have macros.
    Named,
    Collection(Collection),
}

pub type Stores = BTreeSet<Store>;

/// What a rule does to variables.
#[derive(Default)]
pub struct Writes {
    /// Doing this twice is the same as doing it once.
    pub assigned: Stores,
    pub added_to: Stores,
}

impl Writes {
    pub fn of(rule: &Rule) -> Self {
        let mut writes = Self::default();
        for action in rule.links.iter().flat_map(|link| &link.actions) {
            let store = match action {
                Action::Set(Place::Slot(slot), _) => Store::Slot(*slot),
                Action::Set(Place::Named(_), _) => Store::Named,
                Action::Set(Place::Stored(collection, _), _)
                | Action::Expire(collection, ..)
                | Action::Open(collection, _) => Store::Collection(*collection),
            };
            match action {
                Action::Set(_, Change::Add(_) | Change::Subtract(_)) => &mut writes.added_to,
                _ => &mut writes.assigned,
            }
            .insert(store);
        }
        if captures(rule) {
            writes
                .assigned
                .extend((0..CAPTURES as u32).map(Store::Slot));
        }
        writes
    }

    pub fn all(&self) -> impl Iterator<Item = &Store> {
        self.assigned.iter().chain(&self.added_to)
    }
}

pub fn refuses(rule: &Rule) -> bool {
    matches!(
        rule.disruption,
        Disruption::Deny(_) | Disruption::Redirect(..)
    )
}

fn captures(rule: &Rule) -> bool {
    rule.links.iter().any(|link| link.capture)
}

impl Compiler<'_> {
    /// What a rule reads that other rules may have set.
    pub(super) fn stores_read(&self, rule: &Rule) -> Stores {
        self.stores(rule, self.reads(rule))
    }

    /// Those of them on which it depends whether the rule matches.
    pub(super) fn stores_tested(&self, rule: &Rule) -> Stores {
        let operators =
            (rule.links.iter()).filter_map(|link| self.operators.get(link.operator as usize));
        let operands = operators.filter_map(|pooled| pooled.operator.operand());
        let targets = rule.links.iter().flat_map(|link| &link.targets);
        self.stores(rule, targets.chain(operands.flat_map(Text::macros)))
    }

    fn stores<'t>(&self, rule: &Rule, targets: impl Iterator<Item = &'t Target>) -> Stores {
        let mut stores = Stores::new();
        for target in targets {
            match target.variable {
                _ if target.is_capture() && captures(rule) => {}
                Variable::Slot(slot) => drop(stores.insert(Store::Slot(slot))),
                Variable::Stored(collection) => drop(stores.insert(Store::Collection(collection))),
                Variable::Slots(_) => {
                    let selected = self
                        .slots
                        .iter()
                        .filter(|(name, _)| self.selects(target, name));
                    stores.extend(selected.map(|(_, &slot)| Store::Slot(slot)));
                    stores.insert(Store::Named);
                }
                _ => {}
            }
        }
        stores
    }

    fn selects(&self, target: &Target, name: &str) -> bool {
        let Key::Regex(index) = target.key else {
            return true;
        };
        let pooled = self.operators.get(index as usize);
        pooled.is_some_and(|p| p.operator.decide(name.as_bytes(), &Value::Unset) != Some(false))
    }
}
