//! Compiles SecLang.
//!
//! Text becomes words (`syntax`), words become a list of rules (`load`, `amend`), each rule is compiled
//! (`actions`, `targets`, `operators`), what is constant is worked out (`fold`), and the rest
//! becomes a program (`program`, `instructions`) with the lenses through which it sees a request
//! (`probes`, `filing`, `lenses`).

mod actions;
mod amend;
mod defaults;
mod filing;
mod fold;
mod headers;
mod instructions;
mod lenses;
mod limits;
mod lint;
mod load;
mod operators;
mod phases;
mod probes;
mod program;
mod score;
mod sections;
mod settings;
mod stores;
mod syntax;
mod targets;
mod tuning;
mod unphased;
mod variables;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use redan_engine::plan;
use redan_engine::seclang::{CAPTURES, Control, Key, Operator, Rulebook, Value, Variable};

pub use self::headers::{HeaderUse, JOINED_HEADERS};
use crate::files::{Gathered, Texts};
use crate::problem::At;
use crate::screen::ScreenBuilder;
use crate::{Problem, Profile, crs};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    Fast,
    /// Every rule on every value, as the oracle for the other.
    Plain,
}

/// What a profile's exclusions and the catalogue need to know of a rule.
pub struct RuleFacts {
    pub id: String,
    pub tags: Vec<String>,
    pub runs: bool,
    pub acts_on_score: bool,
    pub keeps_score: bool,
    pub directive: syntax::Word,
}

impl RuleFacts {
    pub fn is_called(&self, name: &str) -> bool {
        self.id == name || self.tags.iter().any(|tag| tag == name)
    }
}

pub fn removes_scoring(id: impl std::fmt::Display) -> String {
    format!(
        "rule {id} is what turns the anomaly score into a block; without it, no rule of the set blocks"
    )
}

/// One for all profiles, so that they share what they have in common.
pub struct Compiler<'a> {
    files: Gathered<'a>,
    strategy: Strategy,
    /// Whether `GEO` has values.
    pub has_origins: bool,
    pub unmasked_audit: bool,
    warnings: Vec<Problem>,
    /// Faults with which the rules can run all the same.
    pub objections: Vec<Problem>,
    pub header_uses: Vec<HeaderUse>,
    parsed: BTreeMap<String, Rc<[syntax::Directive]>>,
    book: Rulebook,
    slots: BTreeMap<String, u32>,
    operators: Vec<operators::Pooled>,
    operator_indexes: BTreeMap<String, u32>,
    rule_indexes: BTreeMap<Vec<u8>, u32>,
    constant_indexes: BTreeMap<Value, u32>,
    lens_indexes: BTreeMap<(bool, lenses::Uses), u32>,
    /// The operators for each of the rulebook's screens.
    screened: [BTreeSet<u32>; lenses::SCREENS],
}

impl<'a> Compiler<'a> {
    pub fn new(files: Gathered<'a>, strategy: Strategy) -> Self {
        Self {
            files,
            strategy,
            has_origins: false,
            unmasked_audit: false,
            warnings: Vec::new(),
            objections: Vec::new(),
            header_uses: Vec::new(),
            parsed: BTreeMap::new(),
            book: Rulebook::default(),
            slots: (0..CAPTURES as u32)
                .map(|slot| (slot.to_string(), slot))
                .collect(),
            operators: Vec::new(),
            operator_indexes: BTreeMap::new(),
            rule_indexes: BTreeMap::new(),
            constant_indexes: BTreeMap::new(),
            lens_indexes: BTreeMap::new(),
            screened: Default::default(),
        }
    }

    /// Gives `compiled` the program for a profile's rules, and the limits that they set.
    pub fn add(
        &mut self,
        at: &At,
        profile: &Profile,
        compiled: &mut plan::Profile,
    ) -> Result<Vec<RuleFacts>, Problem> {
        let mut loaded = load::RuleList::default();
        let first = syntax::parse("", at, &tuning::first_rule(profile).unwrap_or_default())?;
        self.directives(&mut loaded, &first, (at, 0))?;
        let [before, after] = crs::includes(at, profile)?;
        let named = profile.rules.iter().enumerate();
        let named = named.map(|(index, pattern)| (pattern.clone(), at.then("rules").then(index)));
        for (pattern, at) in before.into_iter().chain(named) {
            self.include(&mut loaded, &pattern, (&at, 0), &|text| at.problem(text))?;
        }
        let own = at.then("directives");
        let name = format!("{} (directives)", compiled.name.replace('/', " "));
        self.directives(
            &mut loaded,
            &syntax::parse(&name, &own, &profile.directives.join("\n"))?,
            (&own, 0),
        )?;
        for (pattern, at) in after {
            self.include(&mut loaded, &pattern, (&at, 0), &|text| at.problem(text))?;
        }
        self.amend(&mut loaded)?;
        loaded.complete_defaults();
        tuning::override_setup(profile, &mut loaded);

        self.limit_requests(&loaded.configured, compiled);
        let (program, facts) = self.program(at, &loaded, profile)?;
        compiled.program = Some(self.book.programs.len());
        self.book.programs.push(program);
        Ok(facts)
    }

    fn warn(&mut self, warning: Problem) {
        // Users cannot mend the files that were installed.
        if (warning.source.as_ref()).is_some_and(|at| at.file.starts_with('@')) {
            return;
        }
        let is_same =
            |known: &Problem| known.message == warning.message && known.source == warning.source;
        if warning.source.is_none() || !self.warnings.iter().any(is_same) {
            self.warnings.push(warning);
        }
    }

    /// The rulebook, the warnings, and the text of every file that was read.
    pub fn finish(mut self) -> Result<(Rulebook, Vec<Problem>, Texts), Problem> {
        let used = self.used_operators();
        for operators in &self.screened {
            let mut screen = ScreenBuilder::default();
            for (index, pooled) in (0..)
                .zip(&self.operators)
                .filter(|(index, _)| operators.contains(index))
            {
                screen.add(index, &pooled.requirement);
            }
            self.book.screens.push(screen.build()?);
        }
        for (index, pooled) in (0..).zip(self.operators) {
            let operator = if used.contains(&index) {
                pooled.operator
            } else {
                Operator::Never
            };
            if let Operator::Regex(pattern) | Operator::Verify(_, pattern) = &operator {
                pattern.validate().map_err(|error| {
                    pooled
                        .word
                        .problem(format!("bad regular expression: {error}"))
                })?;
            }
            self.book.operators.push(operator);
        }

        self.book.slots_by_name = self.slots.values().copied().collect();
        let mut names: Vec<_> = self.slots.into_iter().collect();
        names.sort_by_key(|&(_, slot)| slot);
        self.book.slots = names.into_iter().map(|(name, _)| name).collect();
        let mut rules = std::mem::take(&mut self.book.rules);
        for target in rules
            .iter_mut()
            .flat_map(|rule| &mut rule.links)
            .flat_map(|link| &mut link.targets)
        {
            if let Variable::Slots(slots) = &mut target.variable {
                let own = (0..)
                    .zip(&self.book.slots)
                    .filter(|(_, name)| !name.starts_with(targets::ENV_PREFIX));
                slots.extend(
                    own.filter(|(_, name)| target.key.selects(name.as_bytes(), &self.book))
                        .map(|(slot, _)| slot),
                );
            }
        }
        self.book.rules = rules;
        Ok((self.book, lint::grouped(self.warnings), self.files.texts))
    }

    /// The operators of the rules that were kept, and the regular expressions of their keys.
    fn used_operators(&self) -> BTreeSet<u32> {
        let probes = self.book.lenses.iter().flat_map(|lens| &lens.probes);
        let mut used = BTreeSet::new();
        used.extend(probes.map(|probe| probe.operator));
        for rule in &self.book.rules {
            used.extend(rule.links.iter().map(|link| link.operator));
            let removed = rule
                .links
                .iter()
                .flat_map(|link| &link.controls)
                .filter_map(|control| match control {
                    Control::Remove(removal) => removal.target.as_ref().map(|(_, key)| key),
                    _ => None,
                });
            let keys = self
                .reads(rule)
                .flat_map(|target| target.except.iter().chain([&target.key]));
            used.extend(keys.chain(removed).filter_map(|key| match key {
                Key::Regex(index) => Some(*index),
                _ => None,
            }));
        }
        used
    }
}
