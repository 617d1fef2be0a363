//! Runs the rules of one phase.

use std::cell::RefCell;
use std::mem::take;
use std::ops::Range;

use super::lens::item;
use super::state::State;
use super::tables::NO_FIELD;
use super::transaction::Facts;
use super::{
    Link, Mode, Operator, Program, Rule, Rulebook, Side, Source, Step, Target, Value, Variable,
};
use crate::finding::{Findings, Gate};
use crate::host::Host;
use crate::mask;
use crate::matching::Classes;
use crate::plan::Chosen;
use crate::request::Request;

/// How many of the values that a rule without a chain matches are reported.
const REPORTED_MATCHES: usize = 3;

pub(super) struct Evaluator<'a> {
    pub chosen: &'a Chosen,
    pub book: &'a Rulebook,
    pub program: &'a Program,
    pub request: &'a Request,
    pub host: &'a dyn Host,
    pub facts: &'a Facts,
    pub state: &'a mut State,
    pub scratch: &'a mut Scratch,
    pub findings: &'a mut Findings,
    pub phase: u8,
}

#[derive(Debug, Default)]
pub(super) struct Scratch {
    /// The matches of the current rule and its chain.
    pub matches: Vec<Match>,
    /// What the current rule's macros on the request stand for, by the address of each. Looking
    /// one up again for each match would take quadratic time.
    pub looked_up: RefCell<Vec<(usize, Value)>>,
    /// The current rule took a value for a match because a limit kept it from finding out.
    has_guessed: bool,
    /// It gave a variable more than that can hold.
    pub has_overflowed: bool,
    buffers: [Vec<u8>; 2],
    groups: Vec<Option<Range<usize>>>,
}

#[derive(Clone, Debug)]
pub(super) struct Match {
    /// Such as `ARGS:q`.
    pub name: Value,
    /// After its transformations.
    pub value: Value,
    pub origin: Origin,
}

/// Where a value came from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Entry(Source, usize),
    Field(u32),
    /// A fact about the request that holds nothing secret.
    Fact,
    /// A variable that may hold anything.
    Variable,
    /// A variable that this rule has filled from its other matches.
    Derived,
}

/// A link at work.
#[derive(Clone, Copy)]
pub(super) struct Test<'a> {
    pub rule: &'a Rule,
    pub link: &'a Link,
    pub operator: &'a Operator,
    pub operand: &'a Value,
    pub target: &'a Target,
}

impl<'a> Evaluator<'a> {
    pub async fn steps(&mut self, steps: &'a [Step]) {
        let mut next = 0;
        while let Some(step) = steps.get(next) {
            next += 1;
            match *step {
                Step::Assign(ref values) => {
                    for (slot, value) in values {
                        self.state.set_slot(*slot as usize, value.clone());
                    }
                }
                Step::Rule {
                    gate: Some(gate), ..
                } if self.facts.candidates.of(gate).is_none() => {}
                Step::Rule { rule, skip_to, .. } => {
                    let Some(rule) = self.book.rules.get(rule as usize) else {
                        continue;
                    };
                    let matched = self.begin(rule)
                        && match self.facts.is_heavy {
                            true => Box::pin(self.links_in_turns(rule)).await,
                            false => rule.links.iter().all(|link| self.link(rule, link)),
                        };
                    // A guess may count against a request, but never in its favour.
                    let has_guessed = take(&mut self.scratch.has_guessed) && matched;
                    let is_unsafe = take(&mut self.scratch.has_overflowed)
                        || (has_guessed && (skip_to.is_some() || !rule.only_accuses()));
                    if is_unsafe && self.give_up(rule) {
                        return;
                    }
                    if !matched {
                        continue;
                    }
                    if self.conclude(rule).is_break() || self.state.mode == Mode::Off {
                        return;
                    }
                    next = skip_to.map_or(next, |step| step as usize);
                }
            }
        }
    }

    /// Reports a rule whose result cannot be relied on, and says whether that refuses the request.
    #[cold]
    fn give_up(&mut self, rule: &Rule) -> bool {
        let reason = format!("a value is too long or too complex for rule {}", rule.id);
        let enforced = self.state.mode == Mode::On && self.phase < 5;
        (self.findings).stop_rules(Gate::RuleLimit, &reason, self.chosen.profile(), enforced);
        enforced
    }

    /// False if the rule was removed.
    fn begin(&mut self, rule: &Rule) -> bool {
        let mut removals = self.state.removals.iter();
        if removals.any(|removal| removal.target.is_none() && removal.rules.contains(rule)) {
            return false;
        }
        self.scratch.matches.clear();
        self.scratch.looked_up.get_mut().clear();
        true
    }

    pub(super) fn link(&mut self, rule: &'a Rule, link: &'a Link) -> bool {
        let Some(operator) = self.book.operators.get(link.operator as usize) else {
            return false;
        };
        if link.targets.is_empty() {
            self.act(rule, &link.actions);
            return true;
        }
        let operand = operator
            .operand()
            .map(|text| self.expand(rule, text))
            .unwrap_or_default();
        let earlier = self.scratch.matches.len();
        let mut matched = false;
        for target in &link.targets {
            let test = Test {
                rule,
                link,
                operator,
                operand: &operand,
                target,
            };
            matched |= self.test_target(test, earlier);
        }
        matched
    }

    /// `earlier` counts the matches of the links before this one.
    #[inline]
    pub(super) fn test_target(&mut self, test: Test<'_>, earlier: usize) -> bool {
        let Test { rule, target, .. } = test;
        match &target.variable {
            _ if self.state.rehearsing && target.measures_the_body() => false,
            _ if target.count => {
                let count = Value::Number(self.count(rule, target, earlier) as i64);
                self.test_value(test, self.key_of(target), &count, Origin::Fact)
            }
            Variable::Table(sources, side) => self.test_table(test, sources, *side),
            Variable::Slot(slot) if self.state.removals.iter().all(|r| r.target.is_none()) => {
                let value = self.state.slot(*slot).clone();
                value.is_set()
                    && self.test_value(test, self.key_of(target), &value, Origin::Variable)
            }
            _ => self
                .members(rule, target, earlier)
                .into_iter()
                .fold(false, |any, member| {
                    any | self.test_value(test, &member.name.bytes(), &member.value, member.origin)
                }),
        }
    }

    fn test_table(&mut self, test: Test<'_>, sources: &[Source], side: Side) -> bool {
        let mut matched = false;
        for &source in self.without_xml(test.link, sources) {
            for (origin, name, value) in self.entries(test.link, source, side) {
                if self.selects(test.rule, test.target, name) {
                    matched |= self.test_bytes(test, name, value, origin);
                }
            }
        }
        matched
    }

    /// None, if that is a well-formed document which the link reads as `XML` too.
    #[inline]
    pub(super) fn without_xml<'s>(&self, link: &Link, sources: &'s [Source]) -> &'s [Source] {
        let tables = &self.facts.tables;
        let is_xml = || !tables.of(Source::XmlText).is_empty() && tables.report.fault.is_none();
        match link.prefers_xml && sources == [Source::Body] && is_xml() {
            true => &[],
            false => sources,
        }
    }

    /// The name of each entry that may match, and what is to be tested of it.
    #[inline]
    pub(super) fn entries(
        &self,
        link: &Link,
        source: Source,
        side: Side,
    ) -> impl Iterator<Item = (Origin, &'a [u8], &'a [u8])> + use<'a> {
        let (tables, request) = (&self.facts.tables, self.request);
        let candidates = self.facts.candidates.of(link.operator);
        let is_screened = link.screened && self.program.lenses.is_some();
        let all = tables.range(source).zip(tables.of(source));
        all.filter(move |(index, _)| {
            !is_screened || candidates.is_some_and(|items| items.contains(item(*index, side)))
        })
        .map(move |(index, entry)| {
            let name = request.bytes(entry.name);
            let value = if side == Side::Name {
                name
            } else {
                request.bytes(entry.value)
            };
            (Origin::Entry(source, index), name, value)
        })
    }

    pub(super) fn test_value(
        &mut self,
        test: Test<'_>,
        name: &[u8],
        value: &Value,
        origin: Origin,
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
        origin: Origin,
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
        origin: Origin,
    ) -> bool {
        let link = test.link;
        let attempt =
            |this: &mut Self, reading: &[u8]| this.attempt(test, [name, value, reading], origin);
        if link.transforms.is_empty() {
            return attempt(self, value);
        }
        let mut matched = link.multi_match && attempt(self, value);
        let [mut current, mut next] = take(&mut self.scratch.buffers);
        let (mut changed, mut classes) = (false, None);
        for transform in &link.transforms {
            let input = if changed { &current } else { value };
            let held = *classes.get_or_insert_with(|| Classes::scan(input) | Classes::ANY_VALUE);
            // The plain evaluator takes no trigger on trust.
            let may_change = held.meets(transform.trigger()) || self.program.lenses.is_none();
            if may_change && transform.apply(input, &mut next) {
                std::mem::swap(&mut current, &mut next);
                (changed, classes) = (true, None);
                matched |= link.multi_match && attempt(self, &current);
            }
        }
        matched |= !link.multi_match && attempt(self, if changed { &current } else { value });
        self.scratch.buffers = [current, next];
        matched
    }

    /// Runs a link's actions for one value, unless the profile excludes it.
    fn on_match(&mut self, test: Test<'_>, name: &[u8], value: &[u8], origin: Origin) -> bool {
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
            let origin = if is_derived { Origin::Derived } else { origin };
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
        if rule.logs && rule.links.len() == 1 && self.scratch.matches.len() <= REPORTED_MATCHES {
            self.report(rule, self.scratch.matches.len().saturating_sub(1));
        }
        true
    }

    /// The field that a value came from, as exclusions and logs name it.
    pub fn label(&self, origin: Origin) -> Option<String> {
        let (source, entry) = match origin {
            Origin::Entry(source, index) => (source, self.facts.tables.entries.get(index)?),
            Origin::Field(index) => {
                return Some(
                    self.request
                        .label(self.request.fields().get(index as usize)?),
                );
            }
            Origin::Fact | Origin::Variable | Origin::Derived => return None,
        };
        let name = String::from_utf8_lossy(self.request.bytes(entry.name));
        Some(match source {
            _ if entry.field != NO_FIELD => return self.label(Origin::Field(entry.field)),
            Source::Cookies => format!("cookie:{name}"),
            Source::ResponseHeaders => format!("response-header:{name}"),
            Source::ResponseBody => "response-body".to_owned(),
            _ if source.is_request_body() => "body".to_owned(),
            _ => "uri".to_owned(),
        })
    }

    fn is_excluded(&self, rule: &Rule, origin: Origin) -> bool {
        let exclusions = &self.chosen.profile().exclusions;
        if exclusions.is_empty() {
            return false;
        }
        let (id, label) = (rule.id.to_string(), self.label(origin));
        exclusions.iter().any(|exclusion| {
            let names_rule = exclusion
                .rules
                .iter()
                .any(|own| *own == id || rule.has_tag(own));
            // An exclusion that names no rule leaves alone those that only keep the score.
            let covers = match &label {
                Some(label) => {
                    (names_rule || exclusion.rules.is_empty()) && exclusion.covers_field(label)
                }
                None => names_rule && exclusion.fields.is_empty(),
            };
            covers && exclusion.applies_to_path(self.request.path())
        })
    }
}
