//! Tests one value against a link, and acts on a match.

use std::mem::take;

use super::evaluate::{Evaluator, Match, Provenance, Test};
use crate::mask;
use crate::matching::Classes;
use crate::seclang::{Operator, Program, Value, Variable};
use crate::transform::Transform;

/// How many of the values that a rule without a chain matches are reported.
const REPORTED_MATCHES: usize = 3;

/// A value on its way through a link's transformations.
pub(super) struct Reading<'v> {
    value: &'v [u8],
    /// The first has the value once it has changed.
    buffers: [Vec<u8>; 2],
    has_changed: bool,
    classes: Option<Classes>,
    /// The plain evaluator takes no trigger on trust.
    trusts_triggers: bool,
}

impl<'v> Reading<'v> {
    pub fn new(program: &Program, value: &'v [u8], buffers: [Vec<u8>; 2]) -> Self {
        Self {
            value,
            buffers,
            has_changed: false,
            classes: None,
            trusts_triggers: program.lenses.is_some(),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        let [current, _] = &self.buffers;
        if self.has_changed {
            current
        } else {
            self.value
        }
    }

    /// Returns whether it changed anything.
    #[inline(always)]
    pub fn apply(&mut self, transform: Transform) -> bool {
        let [current, next] = &mut self.buffers;
        let input = if self.has_changed {
            &current[..]
        } else {
            self.value
        };
        let classes =
            *(self.classes).get_or_insert_with(|| Classes::scan(input) | Classes::ANY_VALUE);
        let may_change = classes.meets(transform.trigger()) || !self.trusts_triggers;
        let changes = may_change && transform.apply(input, next);
        if changes {
            std::mem::swap(current, next);
            (self.has_changed, self.classes) = (true, None);
        }
        changes
    }
}

impl Evaluator<'_> {
    pub(super) fn test_value(
        &mut self,
        test: Test<'_>,
        name: &[u8],
        value: &Value,
        origin: Provenance,
    ) -> bool {
        // Scores are compared far more often than they match, and need no digits for that.
        if let (Operator::Number(comparison, _), Value::Number(number)) = (test.operator, value)
            && test.link.transforms.is_empty()
        {
            let matches = comparison.holds(*number, test.operand.number()) != test.link.negated;
            if !matches || !test.rule.keeps_matches {
                return matches && self.on_match(test, name, &[], origin);
            }
        }
        self.test_bytes(test, name, &value.bytes(), origin)
    }

    /// Tests one `reading` of `value`.
    #[inline]
    pub(super) fn attempt(
        &mut self,
        test: Test<'_>,
        [name, value, reading]: [&[u8]; 3],
        origin: Provenance,
    ) -> bool {
        let decided = test.operator.decide(reading, test.operand);
        let counts =
            decided != Some(test.link.negated) && self.on_match(test, name, reading, origin);
        self.scratch.has_guessed |= counts && decided.is_none();
        if counts && test.rule.is_reported() {
            self.witness(test, name, value, reading, origin);
        }
        counts
    }

    pub(super) fn test_bytes(
        &mut self,
        test: Test<'_>,
        name: &[u8],
        value: &[u8],
        origin: Provenance,
    ) -> bool {
        let link = test.link;
        let attempt =
            |this: &mut Self, reading: &[u8]| this.attempt(test, [name, value, reading], origin);
        if link.transforms.is_empty() {
            return attempt(self, value);
        }
        let mut matched = link.multi_match && attempt(self, value);
        let mut reading = Reading::new(self.program, value, take(&mut self.scratch.buffers));
        for &transform in &link.transforms {
            matched |=
                reading.apply(transform) && link.multi_match && attempt(self, reading.bytes());
        }
        matched |= !link.multi_match && attempt(self, reading.bytes());
        self.scratch.buffers = reading.buffers;
        matched
    }

    /// Runs a link's actions for one value, unless the profile excludes it.
    fn on_match(&mut self, test: Test<'_>, name: &[u8], value: &[u8], origin: Provenance) -> bool {
        let Test {
            rule, link, target, ..
        } = test;
        if self.is_excluded(rule, origin) {
            return false;
        }
        if rule.keeps_matches {
            // A value that is matched again keeps the name under which it first matched.
            let name = match (&target.variable, name) {
                (Variable::LastMatch(_) | Variable::Matches(_), _) => Value::text(name),
                (_, []) => Value::text(target.name.as_bytes()),
                _ => Value::text(
                    &[target.name.as_bytes(), b":", self.spelling(target, name)].concat(),
                ),
            };
            let value = Value::text(value);
            let is_derived = matches!(target.variable, Variable::Slot(slot) if rule.fills(slot));
            let origin = if is_derived {
                Provenance::Derived
            } else {
                origin
            };
            self.scratch.matches.push(Match {
                name,
                value,
                origin,
            });
        }
        if link.capture && !link.negated {
            // Finding a match in a long value costs far more than knowing of it, and the log would
            // only mask it.
            let is_unread = value.len() > mask::MAX_CHECKED_LEN
                && !(rule.uses_captures
                    || self.program.shares_captures
                    || self.chosen.plan().unmasked_audit);
            let (operator, value) = if is_unread {
                (&Operator::Always, &[][..])
            } else {
                (test.operator, value)
            };
            let set = |slot, captured| self.state.set_slot(slot, captured);
            operator.capture(value, test.operand, &mut self.scratch.groups, set);
        }
        self.act(rule, &link.actions);
        let has_room = self.scratch.matches.len() <= REPORTED_MATCHES || self.findings.is_shadow();
        if rule.logs && rule.links.len() == 1 && has_room {
            self.report(rule, self.scratch.matches.len().saturating_sub(1));
        }
        true
    }
}
