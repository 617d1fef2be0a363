//! `SecRuleRemoveBy…` and `SecRuleUpdate…`. As in ModSecurity 3, they reach the rules after them too.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use redan_engine::matching::Pattern;

use super::load::{Item, RuleList};
use super::syntax::{self, Directive, TargetWords, Word};
use super::words::{RuleWords, id_ranges, number};
use super::{Compiler, removes_scoring};
use crate::Problem;

/// Which rules a directive changes.
enum Selection {
    Ids(Vec<RangeInclusive<u64>>),
    /// An action's name and value. The value counts as a regular expression if no rule has it as it is.
    Text(&'static str, String, Option<Pattern>),
}

/// The rules of a profile while directives change them.
struct Amending<'a> {
    loaded: &'a mut RuleList,
    /// Positions in its items.
    removed: BTreeSet<usize>,
    /// How many items come before the current directive.
    position: usize,
}

impl Compiler<'_> {
    pub(super) fn amend(&mut self, loaded: &mut RuleList) -> Result<(), Problem> {
        let amendments = std::mem::take(&mut loaded.amendments);
        let mut rules = Amending {
            loaded,
            removed: BTreeSet::new(),
            position: 0,
        };
        for (position, directive) in &amendments {
            rules.position = *position;
            match directive
                .name
                .text()
                .to_ascii_lowercase()
                .starts_with("secruleremove")
            {
                true => self.remove(&mut rules, directive)?,
                false => self.update(&mut rules, directive)?,
            }
        }
        let mut positions = 0..;
        let is_kept = |_: &Item| {
            positions
                .next()
                .is_some_and(|at| !rules.removed.contains(&at))
        };
        rules.loaded.items.retain(is_kept);
        Ok(())
    }

    fn remove(&mut self, rules: &mut Amending<'_>, directive: &Directive) -> Result<(), Problem> {
        if directive.arguments.is_empty() {
            return Err(directive.name.problem("this names no rule"));
        }
        for word in &directive.arguments {
            let (selection, selected) = self.select(rules, &directive.name, word)?;
            let mut following = selected.iter().filter(|&&index| index >= rules.position);
            if selected
                .first()
                .is_some_and(|&first| first < rules.position)
                && let Some(rule) = following.find_map(|&index| rules.rule(index))
            {
                let message = format!("this also removes rule {}, which comes after it", rule.id);
                self.warn(word.problem(message));
            }
            for &index in &selected {
                if let Some(id) = rules
                    .rule(index)
                    .filter(|rule| rule.acts_on_score())
                    .map(|r| r.id)
                {
                    self.warn(word.problem(removes_scoring(id)));
                    rules.loaded.is_score_ignored |= selection.names(id);
                }
            }
            rules.removed.extend(selected);
        }
        Ok(())
    }

    fn update(&mut self, rules: &mut Amending<'_>, directive: &Directive) -> Result<(), Problem> {
        let name = &directive.name;
        let (which, change, replaced) = match directive.arguments.as_slice() {
            [which, change] => (which, change, None),
            [which, change, replaced] => (which, change, Some(syntax::targets(replaced)?)),
            _ => return Err(name.problem("this takes the rules to change, and the change")),
        };
        let changes_actions = name.is("SecRuleUpdateActionById");
        let (which, offset) = match changes_actions {
            true => which.split_once(|c| c == ':'),
            false => (which.clone(), None),
        };
        let offset: usize = offset.as_ref().map_or(Ok(0), number)?;
        let (selection, selected) = self.select(rules, name, &which)?;
        for &index in &selected {
            let Some(Item::Rule(rule)) = rules.loaded.items.get_mut(index) else {
                continue;
            };
            let (id, acted_on_score) = (rule.id, rule.acts_on_score());
            let link = [&mut rule.head]
                .into_iter()
                .chain(&mut rule.chain)
                .nth(offset);
            let link = link.ok_or_else(|| which.problem("the rule's chain is not that long"))?;
            if changes_actions {
                let actions = syntax::actions(change)?;
                if let Some(fixed) = actions
                    .iter()
                    .find(|a| ["id", "phase", "chain"].iter().any(|name| a.name.is(name)))
                {
                    return Err(fixed
                        .name
                        .problem("a rule's id, phase and chain cannot be updated"));
                }
                if acted_on_score && actions.iter().any(|action| action.name.is("pass")) {
                    self.warn(which.problem(removes_scoring(id)));
                    rules.loaded.is_score_ignored |= selection.names(id);
                }
                link.actions.extend(actions);
            } else if let Some((targets, _)) = &mut link.test {
                targets.retain(|own| !replaced.iter().flatten().any(|old| old.is_same(own)));
                targets.extend(syntax::targets(change)?);
            }
        }
        if !changes_actions {
            let read: Vec<_> = (selected.iter().filter_map(|&index| rules.rule(index)))
                .flat_map(|rule| &rule.head.test)
                .flat_map(|(targets, _)| targets)
                .collect();
            self.check_exceptions(&syntax::targets(change)?, &read);
        }
        Ok(())
    }

    /// What `word` selects, and the positions of those rules.
    fn select(
        &mut self,
        rules: &Amending<'_>,
        directive: &Word,
        word: &Word,
    ) -> Result<(Selection, Vec<usize>), Problem> {
        let name = directive.text().to_ascii_lowercase();
        let name = name.trim_start_matches("secrule");
        let mut selection = match name {
            "removebyid" | "updatetargetbyid" | "updateactionbyid" => {
                Selection::Ids(id_ranges(word)?)
            }
            "removebytag" | "updatetargetbytag" => Selection::Text("tag", word.unescaped(), None),
            "removebymsg" | "updatetargetbymsg" => Selection::Text("msg", word.unescaped(), None),
            _ => return Err(super::settings::unknown(directive)),
        };
        let mut selected = rules.selected_by(&selection);
        if selected.is_empty()
            && let Selection::Text(_, text, regex) = &mut selection
        {
            *regex = Pattern::from_pcre(text.as_bytes()).ok();
            selected = rules.selected_by(&selection);
        }
        if selected.is_empty() {
            self.warn(word.problem("no rule matches, so this has no effect"));
        }
        Ok((selection, selected))
    }
}

impl Amending<'_> {
    fn rule(&self, index: usize) -> Option<&RuleWords> {
        match self.loaded.items.get(index)? {
            Item::Rule(rule) => Some(rule),
            Item::Marker(_) => None,
        }
    }

    /// A rule that takes the id of a removed one replaces it, as in ModSecurity 2. So a directive
    /// between the two is about the first.
    fn selected_by(&self, selection: &Selection) -> Vec<usize> {
        let mut earlier_ids = BTreeSet::new();
        let is_selected = |&index: &usize| {
            let Some(rule) = self.rule(index).filter(|rule| selection.contains(rule)) else {
                return false;
            };
            if index < self.position {
                earlier_ids.insert(rule.id);
            }
            !self.removed.contains(&index)
                && (index < self.position || !earlier_ids.contains(&rule.id))
        };
        (0..self.loaded.items.len()).filter(is_selected).collect()
    }
}

impl Selection {
    fn contains(&self, rule: &RuleWords) -> bool {
        match self {
            Self::Ids(ranges) => ranges.iter().any(|range| range.contains(&rule.id)),
            Self::Text(action, text, regex) => rule.head.values(action).any(|value| {
                value.is(text)
                    || regex
                        .as_ref()
                        .is_some_and(|r| r.is_match(value.text().as_bytes()))
            }),
        }
    }

    /// Whether the user meant this very rule. A range or a tag can take one in by accident.
    fn names(&self, id: u64) -> bool {
        matches!(self, Self::Ids(ranges) if ranges.contains(&(id..=id)))
    }
}

impl TargetWords {
    fn is_same(&self, other: &Self) -> bool {
        let key = |target: &Self| {
            target
                .key
                .as_ref()
                .map(|key| key.text().to_ascii_lowercase())
        };
        self.name.is(other.name.text()) && key(self) == key(other)
    }
}
