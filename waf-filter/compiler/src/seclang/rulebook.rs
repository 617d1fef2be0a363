//! Puts the programs together, with the operators and screens that they share.

use redan_engine::seclang::{Control, Key, Operator, Rule, Rulebook, Variable};

use super::{Compiler, targets};
use crate::Problem;
use crate::screen::ScreenBuilder;

impl Compiler<'_> {
    /// Checks the regular expressions of a rule that is kept, so that a plan holds none that fails.
    pub(super) fn use_operators(&mut self, rule: &Rule) -> Result<(), Problem> {
        let controls = rule.links.iter().flat_map(|link| &link.controls);
        let removed = controls.filter_map(|control| match control {
            Control::Remove(removal) => removal.target.as_ref().map(|(_, key)| key),
            _ => None,
        });
        let keys = (self.reads(rule)).flat_map(|target| target.except.iter().chain([&target.key]));
        let of_keys = keys.chain(removed).filter_map(|key| match key {
            Key::Regex(index) => Some(*index),
            _ => None,
        });
        let all = rule.links.iter().map(|link| link.operator).chain(of_keys);
        for index in Vec::from_iter(all.filter(|index| !self.used.contains(index))) {
            if let Some(pooled) = self.operators.get(index as usize)
                && let Operator::Regex(pattern) | Operator::Verify(_, pattern) = &pooled.operator
            {
                let blame = |error| {
                    pooled
                        .word
                        .problem(format!("bad regular expression: {error}"))
                };
                pattern.validate().map_err(blame)?;
            }
            self.used.insert(index);
        }
        Ok(())
    }

    pub fn rulebook(&self) -> Result<Rulebook, Problem> {
        let mut book = self.book.clone();
        for operators in &self.screened {
            let mut screen = ScreenBuilder::default();
            for &index in operators {
                if let Some(pooled) = self.operators.get(index as usize) {
                    screen.add(index, &pooled.requirement);
                }
            }
            book.screens.push(screen.build()?);
        }
        let mut used = self.used.clone();
        let probes = book.lenses.iter().flat_map(|lens| &lens.probes);
        used.extend(probes.map(|probe| probe.operator));
        for (index, pooled) in (0..).zip(&self.operators) {
            book.operators.push(match used.contains(&index) {
                true => pooled.operator.clone(),
                false => Operator::Never,
            });
        }
        book.slots_by_name = self.slots.values().copied().collect();
        let mut names = Vec::from_iter(&self.slots);
        names.sort_by_key(|&(_, slot)| slot);
        book.slots = names.into_iter().map(|(name, _)| name.clone()).collect();
        list_selected_slots(&mut book);
        Ok(book)
    }
}

/// Only now are the names of all `TX` variables known.
fn list_selected_slots(book: &mut Rulebook) {
    let mut rules = std::mem::take(&mut book.rules);
    let links = rules.iter_mut().flat_map(|rule| &mut rule.links);
    for target in links.flat_map(|link| &mut link.targets) {
        if let Variable::Slots(slots) = &mut target.variable {
            let selected = (0..).zip(&book.slots).filter(|(_, name)| {
                !name.starts_with(targets::ENV_PREFIX) && target.key.selects(name.as_bytes(), book)
            });
            slots.extend(selected.map(|(slot, _)| slot));
        }
    }
    book.rules = rules;
}
