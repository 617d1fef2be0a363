//! Runs the rules of one phase.

use std::borrow::Cow;
use std::cell::RefCell;
use std::mem::take;
use std::ops::{ControlFlow, Range};

use super::candidates::item;
use super::facts::Facts;
use super::state::State;
use crate::finding::{Findings, Gate};
use crate::host::Host;
use crate::plan::Chosen;
use crate::request::Request;
use crate::seclang::{
    Instruction, Link, Mode, Operator, Part, Program, Rule, Rulebook, Scalar, Side, Source, Target,
    Text, Value, Variable,
};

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
    pub has_guessed: bool,
    /// It gave a variable more than that can hold.
    pub has_overflowed: bool,
    pub buffers: [Vec<u8>; 2],
    pub groups: Vec<Option<Range<usize>>>,
}

#[derive(Clone, Debug)]
pub(super) struct Match {
    /// Such as `ARGS:q`.
    pub name: Value,
    /// After its transformations.
    pub value: Value,
    pub origin: Provenance,
}

/// Where a value came from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Provenance {
    Entry(Source, usize),
    Field(u32),
    /// A fact about the request that holds nothing secret.
    Fact,
    /// A variable that may hold anything.
    Variable,
    /// A variable that this rule has filled from its other matches.
    Derived,
}

impl Provenance {
    pub fn of_scalar(scalar: Scalar) -> Self {
        match scalar.may_be_secret() {
            true => Self::Variable,
            false => Self::Fact,
        }
    }
}

/// A link at work.
pub(super) struct LinkRun<'a> {
    rule: &'a Rule,
    link: &'a Link,
    operator: &'a Operator,
    operand: Cow<'a, Value>,
    /// How many matches the links before this one had.
    pub earlier: usize,
}

impl LinkRun<'_> {
    pub fn tests(&self) -> impl Iterator<Item = Test<'_>> {
        self.link.targets.iter().map(|target| Test {
            rule: self.rule,
            link: self.link,
            operator: self.operator,
            operand: &self.operand,
            target,
        })
    }
}

/// One of its targets.
#[derive(Clone, Copy)]
pub(super) struct Test<'a> {
    pub rule: &'a Rule,
    pub link: &'a Link,
    pub operator: &'a Operator,
    pub operand: &'a Value,
    pub target: &'a Target,
}

impl<'a> Evaluator<'a> {
    pub async fn run(&mut self, instructions: &'a [Instruction]) {
        let mut next = 0;
        while let Some(instruction) = instructions.get(next) {
            next += 1;
            match *instruction {
                Instruction::Assign {
                    removable: Some(rule),
                    ..
                } if (self.book.rules.get(rule as usize))
                    .is_some_and(|rule| self.is_removed(rule)) => {}
                Instruction::Assign { ref updates, .. } => {
                    for &(slot, update) in updates {
                        self.state.update(self.book, slot, update);
                    }
                }
                Instruction::Rule {
                    gate: Some(gate), ..
                } if !self.facts.candidates.has(gate) => {}
                Instruction::Rule { rule, skip_to, .. } => {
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
                    next = skip_to.map_or(next, |to| to as usize);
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

    #[inline]
    fn is_removed(&self, rule: &Rule) -> bool {
        let mut removals = self.state.removals.iter();
        removals.any(|removal| removal.target.is_none() && removal.rules.contains(rule))
    }

    /// False if the rule was removed.
    fn begin(&mut self, rule: &Rule) -> bool {
        if self.is_removed(rule) {
            return false;
        }
        self.scratch.matches.clear();
        self.scratch.looked_up.get_mut().clear();
        true
    }

    fn link(&mut self, rule: &'a Rule, link: &'a Link) -> bool {
        let run = match self.begin_link(rule, link) {
            ControlFlow::Continue(run) => run,
            ControlFlow::Break(matched) => return matched,
        };
        let mut matched = false;
        for test in run.tests() {
            matched |= self.test_target(test, run.earlier);
        }
        matched
    }

    /// It breaks with the result of a link that has nothing to test.
    #[inline(always)]
    pub(super) fn begin_link(
        &mut self,
        rule: &'a Rule,
        link: &'a Link,
    ) -> ControlFlow<bool, LinkRun<'a>> {
        let Some(operator) = self.book.operators.get(link.operator as usize) else {
            return ControlFlow::Break(false);
        };
        if link.targets.is_empty() {
            self.act(rule, &link.actions);
            return ControlFlow::Break(true);
        }
        let operand = operator.operand().map(|text| self.operand(rule, text));
        ControlFlow::Continue(LinkRun {
            rule,
            link,
            operator,
            operand: operand.unwrap_or_default(),
            earlier: self.scratch.matches.len(),
        })
    }

    #[inline]
    fn operand(&self, rule: &Rule, text: &'a Text) -> Cow<'a, Value> {
        let lasting = match text.0.as_slice() {
            [Part::Literal(value)] => Some(value),
            [
                Part::Macro(Target {
                    variable: Variable::Slot(slot),
                    ..
                }),
            ] => self.state.constant(self.book, *slot),
            _ => None,
        };
        lasting.map_or_else(|| Cow::Owned(self.expand(rule, text)), Cow::Borrowed)
    }

    /// `earlier` counts the matches of the links before this one.
    #[inline]
    pub(super) fn test_target(&mut self, test: Test<'_>, earlier: usize) -> bool {
        let Test { rule, target, .. } = test;
        match &target.variable {
            _ if self.state.rehearsing && target.measures_the_body() => false,
            _ if target.count => {
                let count = Value::Number(self.count(rule, target, earlier) as i64);
                self.test_value(test, self.key_of(target), &count, Provenance::Fact)
            }
            Variable::Table(sources, side) => self.test_table(test, sources, *side),
            Variable::Slot(slot) if self.state.removals.iter().all(|r| r.target.is_none()) => {
                let value = self.state.slot(self.book, *slot).clone();
                value.is_set()
                    && self.test_value(test, self.key_of(target), &value, Provenance::Variable)
            }
            Variable::Scalar(scalar) if self.selects(rule, target, &[]) => {
                let origin = Provenance::of_scalar(*scalar);
                match self.request_line_part(*scalar) {
                    Some(part) => self.test_bytes(test, &[], part, origin),
                    None => (self.scalar(*scalar))
                        .is_some_and(|value| self.test_value(test, &[], &value, origin)),
                }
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
        let (mut matched, mut has_exceptions) = (false, None);
        let Test { rule, target, .. } = test;
        for &source in self.without_xml(test.link, sources) {
            for (origin, name, value) in self.entries(test.link, source, side) {
                if target.key.selects(name, self.book)
                    && !(*has_exceptions
                        .get_or_insert_with(|| self.exceptions(rule, target).next().is_some())
                        && self.is_left_out(rule, target, name))
                {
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
    ) -> impl Iterator<Item = (Provenance, &'a [u8], &'a [u8])> + use<'a> {
        let (tables, request) = (&self.facts.tables, self.request);
        let probe = link.probe.filter(|_| self.program.lenses.is_some());
        let candidates = probe.map(|probe| self.facts.candidates.of(probe));
        let all = tables.range(source).zip(tables.of(source));
        all.filter(move |(index, _)| {
            candidates.is_none_or(|items| items.contains(item(*index, side)))
        })
        .map(move |(index, entry)| {
            let name = request.bytes(entry.name);
            let value = if side == Side::Name {
                name
            } else {
                request.bytes(entry.value)
            };
            (Provenance::Entry(source, index), name, value)
        })
    }
}
