//! Builds the screen that rules out most patterns in one pass over a value.

mod analyse;
mod need;
mod ordinary;

use std::collections::{BTreeMap, BTreeSet};

use analyse::MAX_LITERAL;
use need::Need;
use redan_engine::matching::{
    Classes, Condition, MAX_STATES, Screen, ScreenData, Term, count_states,
};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::Look;

use crate::Problem;

/// Looking out for commoner literals than this costs more than the patterns that they would spare.
const MAX_CONDITION_ODDS: f64 = 0.004;
/// A pattern whose need is commoner than this gets a second analysis.
const COMMON_ODDS: f64 = 0.05;

#[derive(Default)]
pub struct ScreenBuilder {
    data: ScreenData,
    /// The one that is being added, and the least and the most that it matches.
    pattern: u32,
    lengths: [u32; 2],
    conditions: BTreeMap<Condition, u32>,
    groups: BTreeMap<BTreeSet<Vec<u8>>, u32>,
}

/// What a value must be like for a pattern to match it.
pub struct Requirement {
    pub least_len: usize,
    most_len: Option<usize>,
    need: Need,
}

impl Requirement {
    pub const NOTHING: Self = Self {
        least_len: 0,
        most_len: None,
        need: Need::NOTHING,
    };

    /// `source` is in the syntax of [`Pattern`](redan_engine::matching::Pattern).
    pub fn regex(source: &str) -> Result<Self, String> {
        let hir = ParserBuilder::new()
            .unicode(false)
            .utf8(false)
            .build()
            .parse(source);
        let hir = hir.map_err(|error| error.to_string())?;
        let mut need = analyse::need_of(&hir);
        if need.odds() > COMMON_ODDS {
            need = Need::all([need, ordinary::unusual_or_spelled_out(&hir)]);
        }
        let facts = hir.properties();
        let is_anchored = facts.look_set_prefix().contains(Look::Start)
            && facts.look_set_suffix().contains(Look::End);
        Ok(Self {
            least_len: facts.minimum_len().unwrap_or(0),
            most_len: facts.maximum_len().filter(|_| is_anchored),
            need,
        })
    }

    /// One of these, in either case.
    pub fn phrases(phrases: &[Vec<u8>]) -> Self {
        Self {
            least_len: phrases.iter().map(Vec::len).min().unwrap_or(0),
            most_len: None,
            need: Need::one_of(
                phrases
                    .iter()
                    .map(|phrase| need::rarest_part(phrase, MAX_LITERAL)),
            ),
        }
    }

    /// This text and nothing else.
    pub fn exactly(text: Vec<u8>) -> Self {
        Self {
            most_len: Some(text.len()),
            ..Self::phrases(&[text])
        }
    }

    pub fn class(classes: Classes) -> Self {
        Self {
            least_len: 1,
            most_len: None,
            need: Need::class(classes),
        }
    }

    pub fn literals(&self) -> usize {
        self.need.literals()
    }

    pub fn rules_out_any(&self) -> bool {
        self.need != Need::NOTHING
    }
}

impl ScreenBuilder {
    pub fn add(&mut self, pattern: u32, requirement: &Requirement) {
        self.pattern = pattern;
        self.lengths = [
            requirement.least_len,
            requirement.most_len.unwrap_or(usize::MAX),
        ]
        .map(|len| len.try_into().unwrap_or(u32::MAX));
        self.file(&requirement.need, &mut Vec::new());
    }

    /// Files a term under each part that can be the rarest when `need` holds. `besides` is what
    /// the enclosing conjunctions need as well.
    fn file<'n>(&mut self, need: &'n Need, besides: &mut Vec<&'n Need>) {
        match need {
            Need::Class(classes) => {
                let term = self.term(besides);
                self.data.by_class.resize(64, Vec::new());
                for (number, terms) in self.data.by_class.iter_mut().enumerate() {
                    if classes.0 >> number & 1 != 0 {
                        push_new(terms, term.clone());
                    }
                }
            }
            Need::Literal(literals) => {
                let (group, term) = (self.group(literals) as usize, self.term(besides));
                self.data.by_group.resize(self.groups.len(), Vec::new());
                if let Some(terms) = self.data.by_group.get_mut(group) {
                    push_new(terms, term);
                }
            }
            Need::All(parts) => match parts.split_first() {
                Some((rarest, others)) => {
                    besides.extend(others);
                    self.file(rarest, besides);
                    besides.truncate(besides.len() - others.len());
                }
                None => {
                    let term = self.term(besides);
                    self.data.always.push(term);
                }
            },
            Need::Any(parts) => parts.iter().for_each(|part| self.file(part, besides)),
        }
    }

    fn term(&mut self, needs: &[&Need]) -> Term {
        let mut needs: Vec<_> = needs.iter().map(|&need| (need.odds(), need)).collect();
        needs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [least_len, most_len] = self.lengths;
        let mut term = Term {
            pattern: self.pattern,
            least_len,
            most_len,
            classes: [Classes::ALL; 3],
            conditions: Vec::new(),
        };
        let mut free = term.classes.iter_mut();
        for (odds, need) in needs {
            if let Need::Class(classes) = need
                && let Some(slot) = free.next()
            {
                *slot = *classes;
            } else if odds < MAX_CONDITION_ODDS {
                let (condition, next) = (self.condition(need), self.conditions.len() as u32);
                term.conditions
                    .push(*self.conditions.entry(condition).or_insert(next));
            }
        }
        term
    }

    fn condition(&mut self, need: &Need) -> Condition {
        match need {
            Need::Class(classes) => Condition::Class(*classes),
            Need::Literal(literals) => Condition::Group(self.group(literals)),
            Need::All(parts) => Condition::All(parts.iter().map(|p| self.condition(p)).collect()),
            Need::Any(parts) => Condition::Any(parts.iter().map(|p| self.condition(p)).collect()),
        }
    }

    fn group(&mut self, literals: &BTreeSet<Vec<u8>>) -> u32 {
        let next = self.groups.len() as u32;
        *self.groups.entry(literals.clone()).or_insert(next)
    }

    pub fn build(mut self) -> Result<Screen, Problem> {
        // The start of a literal will do in its place. One byte of each always fits.
        for len in (1..=MAX_LITERAL).rev() {
            let mut literals: BTreeMap<Vec<u8>, Vec<u32>> = BTreeMap::new();
            for (members, &group) in &self.groups {
                for literal in members {
                    let start = literal.get(..len).unwrap_or(literal);
                    push_new(literals.entry(start.to_vec()).or_default(), group);
                }
            }
            let states = count_states(literals.keys().map(Vec::as_slice));
            self.data.literals = literals.into_iter().collect();
            if states <= MAX_STATES {
                break;
            }
        }
        let mut conditions: Vec<_> = self.conditions.into_iter().collect();
        conditions.sort_by_key(|&(_, index)| index);
        self.data.conditions = conditions
            .into_iter()
            .map(|(condition, _)| condition)
            .collect();
        Screen::try_from(self.data).map_err(Problem::general)
    }
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use redan_engine::matching::{Bits, Pattern, Sighting};

    use super::*;

    fn is_candidate(source: &str, value: &[u8]) -> bool {
        let mut builder = ScreenBuilder::default();
        builder.add(0, &Requirement::regex(source).unwrap());
        let (screen, mut seen) = (builder.build().unwrap(), Sighting::default());
        let wanted = Bits::from_iter([0]);
        screen.scan(
            b"a value before, to be forgotten: ab; <b",
            &wanted,
            &mut seen,
        );
        screen.scan(value, &wanted, &mut seen);
        seen.candidates == [0]
    }

    #[test]
    fn a_value_must_have_every_part_of_some_branch() {
        let source = r"(?i)union\s+select|<\w+\son(load|error)=";
        assert!(is_candidate(source, b"SELECT the union"));
        assert!(!is_candidate(source, b"select the onion, <b"));
        assert!(!is_candidate(source, b"an onload=handler"));
    }

    #[test]
    fn a_word_that_may_be_broken_up_needs_its_letters_or_a_mark() {
        let source = r#"e["']*c["']*h["']*o"#;
        assert!(is_candidate(source, b"echo") && is_candidate(source, b"e'c'ho"));
        assert!(!is_candidate(source, b"each color"));
    }

    fn regexes() -> impl Strategy<Value = String> {
        let atoms = [
            "a",
            "b",
            "ab",
            "bab",
            "aabbaabba",
            "B",
            ";",
            "<",
            " ",
            ".",
            "[ab]",
            "[^a]",
            "[;<]",
            r"\s",
            r"\w",
            r"\b",
            "^",
            "$",
            r"\xc2",
            "(?i:b)",
            "",
        ];
        let atom = prop::sample::select(atoms.to_vec()).prop_map(String::from);
        atom.prop_recursive(4, 24, 4, |inner| {
            let repeat = prop::sample::select(vec!["?", "*", "+", "{2}", "{2,3}", "{0,2}", "{9}"]);
            prop_oneof![
                prop::collection::vec(inner.clone(), 2..5).prop_map(|parts| parts.concat()),
                prop::collection::vec(inner.clone(), 2..4)
                    .prop_map(|p| format!("(?:{})", p.join("|"))),
                (inner, repeat).prop_map(|(part, repeat)| format!("({part}){repeat}")),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn no_match_is_screened_out(
            source in regexes(),
            values in prop::collection::vec(
                prop::collection::vec(prop::sample::select(b"aaabbbAB;< \xc2".to_vec()), 0..24),
                16,
            ),
        ) {
            let pattern = Pattern::new(source.clone());
            for value in values {
                if let Some(range) = pattern.find(&value) {
                    // The match alone is the harder case: it has no bytes to spare.
                    prop_assert!(is_candidate(&source, &value[range]));
                }
            }
        }
    }
}
