//! Lets profiles with the same rules share one program, so that a thousand cost little more than one.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::settings::Configured;
use super::{Facts, RuleFacts};
use crate::problem::At;
use crate::{Problem, Profile};

/// Ids and tags of rules, in lower case.
pub type Names = BTreeSet<String>;

/// All of a profile that its program depends on, but for exclusions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Inputs {
    crs: Option<String>,
    texts: [Vec<String>; 3],
    tuning: [Option<u32>; 4],
    inspect_limit: u64,
    /// Messages call `directives` by their profile.
    name: Option<String>,
}

impl Inputs {
    pub fn of(profile: &Profile, name: &str) -> Self {
        Self {
            crs: profile.crs.clone(),
            texts: [&profile.crs_plugins, &profile.rules, &profile.directives].map(Vec::clone),
            tuning: [
                profile.paranoia_level,
                profile.detection_paranoia_level,
                profile.inbound_anomaly_threshold,
                profile.outbound_anomaly_threshold,
            ],
            inspect_limit: profile.inspect_limit(),
            name: (!profile.directives.is_empty()).then(|| name.to_owned()),
        }
    }
}

pub struct SharedProgram {
    pub program: usize,
    pub facts: Facts,
    pub configured: Configured,
    /// The rules whose outcome the compiler can tell. Only excluding one of these changes the program.
    pub foldable: Rc<Names>,
    pub excluded: Names,
    pub warnings: Vec<Problem>,
}

impl SharedProgram {
    /// As the profile at this place gets them.
    pub fn warnings_at(&self, at: &At) -> impl Iterator<Item = Problem> {
        self.warnings.iter().map(|warning| at.adopt(warning))
    }
}

/// What a profile excludes in every field.
pub fn wholly_excluded(profile: &Profile) -> impl Iterator<Item = String> {
    let whole = profile.exclusions.iter().filter(|own| own.field.is_empty());
    (whole.flat_map(|exclusion| &exclusion.rule)).map(|name| name.trim().to_ascii_lowercase())
}

pub fn excluded(profile: &Profile, among: &Names) -> Names {
    Names::from_iter(wholly_excluded(profile).filter(|name| among.contains(name)))
}

/// A rule's file and line, its id, its tags, and what it does.
type FactsKey = (String, usize, String, Vec<String>, [bool; 3]);

#[derive(Default)]
pub struct Known {
    programs: BTreeMap<Inputs, Vec<Rc<SharedProgram>>>,
    /// Different programs have most of these in common.
    facts: BTreeMap<FactsKey, Rc<RuleFacts>>,
    names: BTreeSet<Rc<Names>>,
}

impl Known {
    pub fn find(&self, inputs: &Inputs, profile: &Profile) -> Option<Rc<SharedProgram>> {
        let mut programs = self.programs.get(inputs)?.iter();
        (programs.find(|own| own.excluded == excluded(profile, &own.foldable))).cloned()
    }

    pub fn insert(&mut self, inputs: Inputs, program: Rc<SharedProgram>) {
        self.programs.entry(inputs).or_default().push(program);
    }

    pub fn share_facts(&mut self, facts: Vec<RuleFacts>) -> Facts {
        let share = |rule: RuleFacts| {
            let place = rule.directive.location();
            let effects = [rule.runs, rule.acts_on_score, rule.keeps_score];
            let key = (
                place.file,
                place.line,
                rule.id.clone(),
                rule.tags.clone(),
                effects,
            );
            Rc::clone(self.facts.entry(key).or_insert_with(|| Rc::new(rule)))
        };
        facts.into_iter().map(share).collect()
    }

    pub fn share_names(&mut self, names: Names) -> Rc<Names> {
        let shared = self.names.get(&names).cloned();
        let shared = shared.unwrap_or_else(|| Rc::new(names));
        self.names.insert(Rc::clone(&shared));
        shared
    }
}
