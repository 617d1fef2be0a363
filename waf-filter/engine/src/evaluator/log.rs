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

impl Evaluator<'_> {
    /// Reports the rule, with its matches from `first` on.
    pub(super) fn report(&mut self, rule: &Rule, first: usize) {
        let id = rule.id.to_string();
        if !self.findings.has_room_for(&id) {
            return;
        }
        let matches = self.scratch.matches.get(first..).unwrap_or_default();
        let may_quote = self.may_quote(matches);
        let label = matches
            .iter()
            .take(MAX_CHECKED)
            .find_map(|found| self.label(found.origin));
        let category = rule.tags.iter().find(|tag| tag.starts_with("attack-"));
        let finding = Finding {
            rule: id,
            category: category.map_or("seclang", String::as_str).to_owned(),
            field: mask::label(&label.unwrap_or_default()),
            message: self.shown(rule, &rule.message, may_quote),
            detail: self.shown(rule, &rule.data, may_quote),
        };
        self.findings.add(finding);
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

    fn shown(&self, rule: &Rule, text: &Text, may_quote: bool) -> String {
        let value = text.expand(TEXT_LEN, |target| match self.first(rule, target) {
            Value::Text(text) if !self.chosen.plan().unmasked_audit => {
                Value::text(masked(rule, target, &text, may_quote).as_bytes())
            }
            // Whether a group took part says something about a masked value too.
            Value::Unset
                if target.is_capture()
                    && !self.chosen.plan().unmasked_audit
                    && !(may_quote && is_filled(rule, target)) =>
            {
                Value::text(mask::MASK.as_bytes())
            }
            other => other,
        });
        let bytes = value.bytes();
        String::from_utf8_lossy(bytes.get(..TEXT_LEN).unwrap_or(&bytes)).into_owned()
    }
}

fn is_filled(rule: &Rule, target: &Target) -> bool {
    matches!(target.variable, Variable::Slot(slot) if rule.fills(slot))
}

fn masked(rule: &Rule, target: &Target, text: &[u8], may_quote: bool) -> String {
    let is_harmless = match (&target.variable, &target.key) {
        (Variable::LastMatch(Side::Name), _) => return mask::label(&String::from_utf8_lossy(text)),
        (Variable::Scalar(scalar), _) => !scalar.may_be_secret(),
        (Variable::Rule | Variable::Geo, _) => true,
        (Variable::Table(..), Key::Name(name)) if target.name == "REQUEST_HEADERS" => {
            mask::may_quote(&format!("header:{name}"), text)
        }
        (Variable::Slot(_), _) => may_quote && is_filled(rule, target),
        (Variable::LastMatch(_), _) => may_quote,
        _ => false,
    };
    match is_harmless {
        true => mask::tokens(text, MACRO_LEN),
        false => mask::MASK.to_owned(),
    }
}
