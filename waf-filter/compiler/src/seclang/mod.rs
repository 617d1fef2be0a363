//! Compiles SecLang.
//!
//! Text becomes words (`syntax`), words become a list of rules (`load`, `amend`), each rule is compiled
//! (`actions`, `targets`, `operators`), what is constant is worked out (`fold`), and the rest
//! becomes a program (`program`, `instructions`) with the lenses through which it sees a request
//! (`probes`, `filing`, `lenses`). Profiles with the same rules share a program (`reuse`), and
//! `rulebook` puts all programs together.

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
mod reuse;
mod rulebook;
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
use redan_engine::seclang::{CAPTURES, Rulebook, Value};

pub use self::headers::{HeaderUse, JOINED_HEADERS};
use self::reuse::SharedProgram;
use crate::files::{Gathered, Texts};
use crate::problem::At;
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

/// Of all of a profile's rules.
pub type Facts = Rc<[Rc<RuleFacts>]>;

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
    /// The rules whose exclusion has shaped the last profile's program.
    pub folded_exclusions: reuse::Names,
    parsed: BTreeMap<String, Rc<[syntax::Directive]>>,
    book: Rulebook,
    slots: BTreeMap<String, u32>,
    operators: Vec<operators::Pooled>,
    operator_indexes: BTreeMap<String, u32>,
    rule_indexes: BTreeMap<Vec<u8>, u32>,
    constant_indexes: BTreeMap<Value, u32>,
    lens_indexes: BTreeMap<(bool, lenses::Uses), u32>,
    /// The operators of the rules that were kept, and the regular expressions of their keys.
    used: BTreeSet<u32>,
    known: reuse::Known,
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
            folded_exclusions: reuse::Names::new(),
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
            used: BTreeSet::new(),
            known: reuse::Known::default(),
            screened: Default::default(),
        }
    }

    /// Gives `compiled` the program for a profile's rules, and the limits that they set.
    pub fn add(
        &mut self,
        at: &At,
        profile: &Profile,
        compiled: &mut plan::Profile,
    ) -> Result<Facts, Problem> {
        let inputs = reuse::Inputs::of(profile, &compiled.name);
        let shared = match self.known.find(&inputs, profile) {
            Some(shared) => {
                (shared.warnings_at(at)).for_each(|warning| self.warn(warning));
                shared
            }
            None => {
                let earlier = (self.warnings.len(), self.objections.len());
                let mut new = self.compile(at, profile, &compiled.name)?;
                new.warnings = Vec::from_iter(self.warnings.iter().skip(earlier.0).cloned());
                let new = Rc::new(new);
                if self.objections.len() == earlier.1 {
                    self.known.insert(inputs, Rc::clone(&new));
                }
                new
            }
        };
        self.limit_requests(&shared.configured, compiled);
        compiled.program = Some(shared.program);
        self.folded_exclusions.clone_from(&shared.excluded);
        Ok(Rc::clone(&shared.facts))
    }

    fn compile(
        &mut self,
        at: &At,
        profile: &Profile,
        name: &str,
    ) -> Result<SharedProgram, Problem> {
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
        let name = format!("{} (directives)", name.replace('/', " "));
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

        let (program, facts, foldable) = self.program(at, &loaded, profile)?;
        self.book.programs.push(program);
        Ok(SharedProgram {
            program: self.book.programs.len() - 1,
            facts: self.known.share_facts(facts),
            excluded: reuse::excluded(profile, &foldable),
            foldable: self.known.share_names(foldable),
            configured: loaded.configured,
            warnings: Vec::new(),
        })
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

    pub fn take_warnings(&mut self) -> Vec<Problem> {
        lint::grouped(std::mem::take(&mut self.warnings))
    }

    pub fn programs(&self) -> usize {
        self.book.programs.len()
    }

    pub fn add_files(&mut self, files: &Texts) {
        for (path, text) in files {
            if !self.files.texts.contains_key(path) {
                self.files.texts.insert(path.clone(), text.clone());
            }
        }
    }

    /// A file that is no rule, and travels with them.
    pub fn read(&mut self, path: &str) -> std::io::Result<&str> {
        self.files.read(path)
    }

    /// The text of every file that was read.
    pub fn into_files(self) -> Texts {
        self.files.texts
    }
}
