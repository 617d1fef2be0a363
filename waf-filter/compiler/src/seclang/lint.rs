//! Names what loads and then does nothing.

use std::collections::{BTreeMap, BTreeSet};

use redan_engine::seclang::{
    Action, Collection, Control, Disruption, Place, Removal, Rule, RuleSet, Target, Variable,
};

use super::fold::{Fate, Placed};
use super::load::RuleList;
use super::syntax::TargetWords;
use super::words::RuleWords;
use super::{Compiler, removes_scoring};
use crate::Problem;

/// The members that ModSecurity keeps in each collection by itself.
const BUILT_IN_MEMBERS: [&str; 6] = [
    "CREATE_TIME",
    "IS_NEW",
    "LAST_UPDATE_TIME",
    "TIMEOUT",
    "UPDATE_COUNTER",
    "UPDATE_RATE",
];
/// A warning that comes more often than this is given once, with a list of its other places.
const MAX_REPEATS: usize = 3;

/// A rule that opens a collection.
struct Opener {
    collection: Collection,
    id: u64,
    /// In the order in which rules run. `None` if the settings keep it from ever matching.
    position: Option<usize>,
}

impl Compiler<'_> {
    pub(super) fn lint(
        &mut self,
        loaded: &RuleList,
        phases: &[Vec<Placed>; 5],
        fates: &[Vec<Fate>],
    ) {
        let words: BTreeMap<_, _> = loaded.rules().map(|rule| (rule.id, rule)).collect();
        let in_order: Vec<&Rule> = phases.iter().flatten().map(|placed| &placed.rule).collect();
        let runs = Vec::from_iter(
            fates
                .iter()
                .flatten()
                .map(|fate| !matches!(fate, Fate::Dropped)),
        );
        let mut openers = Vec::new();
        for (position, (rule, &runs)) in in_order.iter().zip(&runs).enumerate() {
            for action in actions(rule) {
                if let &Action::Open(collection, _) = action {
                    let position = runs.then_some(position);
                    openers.push(Opener {
                        collection,
                        id: rule.id,
                        position,
                    });
                }
            }
        }
        let phase_of = (1..)
            .zip(phases)
            .flat_map(|(phase, rules)| rules.iter().map(move |_| phase));
        let mut seen = BTreeSet::new();
        for (position, (rule, phase)) in in_order.iter().zip(phase_of).enumerate() {
            // A rule without a phase may run twice.
            let Some(own) = words.get(&rule.id).filter(|_| seen.insert(rule.id)) else {
                continue;
            };
            let later = in_order.get(position + 1..).unwrap_or_default();
            let mut complaints = Vec::new();
            if runs.get(position) == Some(&true) {
                complaints = self.about_collections(rule, position, &openers);
            }
            complaints.extend(about_phase(rule, phase).map(String::from));
            for control in rule.links.iter().flat_map(|link| &link.controls) {
                if let Control::Remove(removal) = control {
                    complaints.extend(about_removal(removal, later, &words));
                }
            }
            for complaint in complaints {
                self.warn(own.head.directive.problem(complaint));
            }
            self.check_headers(own, rule);
        }
    }

    /// Warns of each `!NAME` in `given` for which `read` has no `NAME`.
    pub(super) fn check_exceptions(&mut self, given: &[TargetWords], read: &[&TargetWords]) {
        for exception in given
            .iter()
            .filter(|target| target.is_exception && !read.is_empty())
        {
            let name = exception.variable_name();
            if !read
                .iter()
                .any(|target| !target.is_exception && target.variable_name() == name)
            {
                self.warn(
                    exception
                        .name
                        .problem(format!("this has no effect: the rule does not read {name}")),
                );
            }
        }
    }

    fn about_collections(&self, rule: &Rule, position: usize, openers: &[Opener]) -> Vec<String> {
        let stored = |target: &Target| match target.variable {
            Variable::Stored(collection) => Some(collection),
            _ => None,
        };
        let written = actions(rule).filter_map(|action| match action {
            Action::Set(Place::Stored(collection, _), _) => Some(*collection),
            _ => None,
        });
        // A rule's first test comes before its own actions.
        let tested_first = rule.links.iter().take(1).flat_map(|link| &link.targets);
        let first = tested_first
            .filter_map(stored)
            .map(|collection| (collection, position));
        let others = self.reads(rule).filter_map(stored).chain(written);
        let uses = first.chain(others.map(|collection| (collection, position + 1)));
        let mut complaints =
            Vec::from_iter(uses.filter_map(|(collection, at)| unopened(collection, at, openers)));
        for target in self.reads(rule).filter(|target| stored(target).is_some()) {
            if let Some(name) = BUILT_IN_MEMBERS
                .iter()
                .find(|name| target.key.is_name(name))
            {
                complaints.push(format!("collections have no built-in {name}"));
            }
        }
        complaints
    }
}

fn unopened(collection: Collection, used_at: usize, openers: &[Opener]) -> Option<String> {
    let name = format!("{collection:?}").to_uppercase();
    let own = openers
        .iter()
        .filter(|opener| opener.collection == collection);
    match own.min_by_key(|opener| opener.position.unwrap_or(usize::MAX)) {
        None => Some(format!("no rule opens {name} with initcol, so it stays empty")),
        Some(Opener { id, position: None, .. }) => Some(format!(
            "{name} stays empty: only rule {id} has an initcol for it, and with these settings that rule never matches"
        )),
        Some(Opener { id, position: Some(opened_at), .. }) => (*opened_at >= used_at).then(|| {
            format!("{name} is still empty here: the initcol of rule {id} runs later; move this rule after it")
        }),
    }
}

fn actions(rule: &Rule) -> impl Iterator<Item = &Action> {
    rule.links.iter().flat_map(|link| &link.actions)
}

fn about_phase(rule: &Rule, phase: u8) -> Option<&'static str> {
    let is_early = |target: &Target| match &target.variable {
        _ if target.count => false,
        Variable::Table(sources, _) => sources.iter().all(|source| source.first_phase() > phase),
        Variable::Scalar(scalar) => scalar.is_of_response() && phase < 3,
        _ => false,
    };
    let is_late = |control: &Control| match control {
        Control::Processor(_) | Control::RequestBody(_) => phase > 1,
        Control::ResponseBody(_) => phase > 3,
        _ => false,
    };
    if rule
        .links
        .iter()
        .any(|link| !link.targets.is_empty() && link.targets.iter().all(is_early))
    {
        Some("this rule never matches: its variables have no value yet in its phase")
    } else if rule
        .links
        .iter()
        .flat_map(|link| &link.controls)
        .any(is_late)
    {
        Some("this rule's ctl has no effect: the body has been read by its phase")
    } else if phase == 5
        && matches!(
            rule.disruption,
            Disruption::Deny(_) | Disruption::Redirect(..)
        )
    {
        Some("this rule cannot refuse: the response has gone by phase 5")
    } else {
        None
    }
}

fn about_removal(
    removal: &Removal,
    later: &[&Rule],
    words: &BTreeMap<u64, &RuleWords>,
) -> Option<String> {
    let mut named = later
        .iter()
        .filter(|rule| removal.rules.contains(rule))
        .peekable();
    if named.peek().is_none() {
        return Some(
            "this rule's ctl has no effect: it names no rule that runs after it".to_owned(),
        );
    }
    let Some((variable, _)) = &removal.target else {
        // A range or a tag that takes the whole rule set is meant to switch it off.
        let is_by_name =
            |id| matches!(&removal.rules, RuleSet::Ids(ids) if ids.contains(&(id..=id)));
        let scoring = named.find(|rule| {
            is_by_name(rule.id) && words.get(&rule.id).is_some_and(|w| w.acts_on_score())
        });
        return scoring.map(|rule| removes_scoring(rule.id));
    };
    let mut targets = named
        .flat_map(|rule| &rule.links)
        .flat_map(|link| &link.targets);
    (!targets.any(|target| target.name == *variable)).then(|| {
        format!("this rule's ctl has no effect: none of the rules that it names reads {variable}")
    })
}

/// Keeps a warning that a rule set repeats from burying the others.
pub fn grouped(warnings: Vec<Problem>) -> Vec<Problem> {
    let mut groups: Vec<Vec<Problem>> = Vec::new();
    for warning in warnings {
        let is_alike = |first: &Problem| first.message == warning.message && first.source.is_some();
        match groups
            .iter_mut()
            .find(|group| group.first().is_some_and(is_alike))
        {
            Some(group) => group.push(warning),
            None => groups.push(vec![warning]),
        }
    }
    for group in groups.iter_mut().filter(|group| group.len() > MAX_REPEATS) {
        let places: Vec<_> = group.drain(1..).filter_map(|other| other.source).collect();
        let by_file = places.chunk_by(|a, b| a.file == b.file).filter_map(|own| {
            let lines: Vec<_> = own.iter().map(|place| place.line.to_string()).collect();
            Some(format!(
                "{}:{}",
                own.first()?.file.rsplit('/').next()?,
                lines.join(",")
            ))
        });
        let others = by_file.collect::<Vec<_>>().join(" ");
        group
            .iter_mut()
            .for_each(|first| first.message += &format!("; also at {others}"));
    }
    groups.concat()
}
