//! Builds the screen that rules out most patterns in one pass over a value.

mod analyse;
mod need;

use std::collections::{BTreeMap, BTreeSet};

use need::Need;
use redan_engine::matching::{Bits, Condition, Screen, ScreenData};
use regex_syntax::ParserBuilder;

use crate::Problem;

#[derive(Default)]
pub struct ScreenBuilder {
    data: ScreenData,
    groups: BTreeMap<BTreeSet<Vec<u8>>, u32>,
}

impl ScreenBuilder {
    /// Adds the next pattern, in the syntax of [`Pattern`](redan_engine::matching::Pattern).
    pub fn add_regex(&mut self, source: &str) -> Result<(), Box<regex_syntax::Error>> {
        let hir = ParserBuilder::new()
            .unicode(false)
            .utf8(false)
            .build()
            .parse(source)?;
        self.add(
            hir.properties().minimum_len().unwrap_or(0),
            &analyse::need_of(&hir),
        );
        Ok(())
    }

    fn add(&mut self, least_len: usize, need: &Need) {
        let pattern = self.data.conditions.len();
        let condition = self.condition(need);
        self.data.conditions.push((least_len as u32, condition));
        self.watch(pattern, need);
    }

    fn condition(&mut self, need: &Need) -> Condition {
        match need {
            Need::Class(classes) => Condition::Class(*classes),
            Need::Literal(literals) => Condition::Group(self.group(literals)),
            Need::All(parts) => Condition::All(parts.iter().map(|p| self.condition(p)).collect()),
            Need::Any(parts) => Condition::Any(parts.iter().map(|p| self.condition(p)).collect()),
        }
    }

    /// Arranges that `pattern` is looked at whenever `need` may hold.
    fn watch(&mut self, pattern: usize, need: &Need) {
        match need {
            Need::Class(classes) => {
                let by_class = &mut self.data.watch.by_class;
                by_class.resize(64, Bits::default());
                for (number, patterns) in by_class.iter_mut().enumerate() {
                    if classes.0 >> number & 1 != 0 {
                        patterns.insert(pattern);
                    }
                }
            }
            Need::Literal(literals) => {
                let group = self.group(literals) as usize;
                let by_group = &mut self.data.watch.by_group;
                by_group.resize(self.groups.len(), Vec::new());
                if let Some(patterns) = by_group.get_mut(group)
                    && patterns.last() != Some(&(pattern as u32))
                {
                    patterns.push(pattern as u32);
                }
            }
            // The parts are sorted, the rarest first.
            Need::All(parts) => match parts.first() {
                Some(rarest) => self.watch(pattern, rarest),
                None => drop(self.data.watch.always.insert(pattern)),
            },
            Need::Any(parts) => parts.iter().for_each(|part| self.watch(pattern, part)),
        }
    }

    fn group(&mut self, literals: &BTreeSet<Vec<u8>>) -> u32 {
        let next = self.groups.len() as u32;
        *self.groups.entry(literals.clone()).or_insert(next)
    }

    pub fn build(mut self) -> Result<Screen, Problem> {
        let mut literals: BTreeMap<Vec<u8>, Vec<u32>> = BTreeMap::new();
        for (members, group) in self.groups {
            for literal in members {
                literals.entry(literal).or_default().push(group);
            }
        }
        self.data.literals = literals.into_iter().collect();
        Screen::try_from(self.data).map_err(Problem::general)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use redan_engine::matching::{Pattern, Sighting};

    use super::*;

    fn is_candidate(source: &str, value: &[u8]) -> bool {
        let mut builder = ScreenBuilder::default();
        builder.add_regex(source).unwrap();
        let (screen, mut seen, mut found) = (builder.build().unwrap(), Sighting::default(), false);
        screen.scan(b"a value before, to be forgotten: ab; <b", &mut seen);
        screen.scan(value, &mut seen);
        screen.candidates(&seen, &Bits::from_iter([0]), |_| found = true);
        found
    }

    #[test]
    fn a_value_must_have_every_part_of_some_branch() {
        let source = r"(?i)union\s+select|<\w+\son(load|error)=";
        assert!(is_candidate(source, b"SELECT the union"));
        assert!(!is_candidate(source, b"select the onion, <b"));
        assert!(!is_candidate(source, b"an onload=handler"));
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
