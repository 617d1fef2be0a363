//! Turns a rule's match into a finding, with secrets masked.

use super::evaluate::{Evaluator, Match, Provenance};
use crate::finding::Finding;
use crate::mask;
use crate::seclang::{Key, Rule, Side, Target, Text, Value, Variable};

/// Of each macro, and of a whole message.
const MACRO_LEN: usize = 200;
const TEXT_LEN: usize = 1024;
/// More matches than this are not checked one by one for secrets, but masked.
const MAX_CHECKED: usize = 8;
/// A chain's first link may match every header, and leave the choice to the next.
const MAX_CANDIDATES: usize = 512;

/// What may be logged of a rule's matches.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Nothing,
    LastMatch,
    All,
}

impl Evaluator<'_> {
    /// Reports the rule, with its matches from `first` on.
    pub(super) fn report(&mut self, rule: &Rule, first: usize) {
        let id = rule.id.to_string();
        if !self.findings.has_room_for(&id) {
            return;
        }
        let matches = self.scratch.matches.get(first..).unwrap_or_default();
        let quoting = match matches.last() {
            _ if self.may_quote(matches) => Quoting::All,
            Some(last) if self.is_a_name(last, matches) => Quoting::LastMatch,
            _ => Quoting::Nothing,
        };
        let mut labels = Vec::from_iter(culprits(matches).filter_map(|m| self.label(m.origin)));
        if labels.is_empty() {
            let mut first = matches.iter().take(MAX_CHECKED);
            labels.push(first.find_map(|m| self.label(m.origin)).unwrap_or_default());
        }
        let category = rule.tags.iter().find(|tag| tag.starts_with("attack-"));
        let finding = Finding {
            rule: id,
            category: category.map_or("seclang", String::as_str).to_owned(),
            field: String::new(),
            message: self.shown(rule, &rule.message, quoting),
            detail: self.shown(rule, &rule.data, quoting),
        };
        for label in labels {
            self.findings.add(Finding {
                field: mask::label(&label),
                ..finding.clone()
            });
        }
    }

    /// Whether `last` is no more than the name of a field that the rule has matched.
    fn is_a_name(&self, last: &Match, matches: &[Match]) -> bool {
        let text = last.value.bytes();
        matches.iter().take(MAX_CANDIDATES).any(|found| {
            let Provenance::Entry(_, index) = found.origin else {
                return false;
            };
            self.facts.tables.entries.get(index).is_some_and(|entry| {
                let name = self.request.bytes(entry.name);
                !name.is_empty() && is_copy(&text, name) && mask::is_plain_name(name)
            })
        })
    }

    /// Whether text from these matches may be logged.
    fn may_quote(&self, matches: &[Match]) -> bool {
        let is_harmless = |found: &Match| match found.origin {
            Provenance::Entry(_, index) => {
                self.facts.tables.entries.get(index).is_some_and(|entry| {
                    let label = self.label(found.origin).unwrap_or_default();
                    mask::may_quote(&label, self.request.bytes(entry.value))
                        && mask::may_quote(&label, &found.value.bytes())
                })
            }
            Provenance::Field(_) | Provenance::Variable => false,
            Provenance::Fact | Provenance::Derived => true,
        };
        matches.len() <= MAX_CHECKED && !matches.is_empty() && matches.iter().all(is_harmless)
    }

    fn shown(&self, rule: &Rule, text: &Text, quoting: Quoting) -> String {
        let value = text.expand(TEXT_LEN, |target| match self.first(rule, target) {
            Value::Text(text) if !self.chosen.plan().unmasked_audit => {
                Value::text(masked(rule, target, &text, quoting).as_bytes())
            }
            // Whether a group took part says something about a masked value too.
            Value::Unset
                if target.is_capture()
                    && !self.chosen.plan().unmasked_audit
                    && !(quoting == Quoting::All && is_filled(rule, target)) =>
            {
                Value::text(mask::MASK.as_bytes())
            }
            other => other,
        });
        let bytes = value.bytes();
        String::from_utf8_lossy(bytes.get(..TEXT_LEN).unwrap_or(&bytes)).into_owned()
    }
}

/// The matches of a chain that a later link has matched again, or a copy of in a variable.
fn culprits(matches: &[Match]) -> impl Iterator<Item = &Match> {
    let candidates = matches.iter().enumerate().take(MAX_CANDIDATES);
    let confirmed = candidates.filter(|(place, found)| {
        let later = matches.iter().skip(place + 1).rev();
        later
            .take(MAX_CHECKED)
            .any(|later| match (found.origin, later.origin) {
                (Provenance::Entry(_, own), Provenance::Entry(_, other)) => own == other,
                (Provenance::Entry(..), Provenance::Variable | Provenance::Derived) => {
                    is_copy(&later.value.bytes(), &found.value.bytes())
                }
                _ => false,
            })
    });
    confirmed.map(|(_, found)| found).take(MAX_CHECKED)
}

/// Rule sets put a delimiter around a text to look it up in a list.
fn is_copy(copy: &[u8], text: &[u8]) -> bool {
    let inside = match copy {
        [first, inside @ .., last] if first == last && first.is_ascii_punctuation() => inside,
        _ => copy,
    };
    inside.eq_ignore_ascii_case(text) || copy.eq_ignore_ascii_case(text)
}

fn is_filled(rule: &Rule, target: &Target) -> bool {
    matches!(target.variable, Variable::Slot(slot) if rule.fills(slot))
}

fn masked(rule: &Rule, target: &Target, text: &[u8], quoting: Quoting) -> String {
    let is_harmless = match (&target.variable, &target.key) {
        (Variable::LastMatch(Side::Name), _) => return mask::label(&String::from_utf8_lossy(text)),
        (Variable::Scalar(scalar), _) => !scalar.may_be_secret(),
        (Variable::Rule | Variable::Geo, _) => true,
        (Variable::Table(..), Key::Name(name)) if target.name == "REQUEST_HEADERS" => {
            mask::may_quote(&format!("header:{name}"), text)
        }
        (Variable::Slot(_), _) => quoting == Quoting::All && is_filled(rule, target),
        (Variable::LastMatch(_), _) => quoting != Quoting::Nothing,
        _ => false,
    };
    match is_harmless {
        true => mask::tokens(text, MACRO_LEN),
        false => mask::MASK.to_owned(),
    }
}
