//! One rule over a long body, in turns. It tests what [`Evaluator::link`] would, in the same order.

use std::borrow::Cow;

use super::evaluate::{Evaluator, Origin, Test};
use super::{Link, Rule, Variable};
use crate::matching::Classes;
use crate::turns::{self, PER_FIELD, QUANTUM};

impl<'a> Evaluator<'a> {
    pub(super) async fn links_in_turns(&mut self, rule: &'a Rule) -> bool {
        for link in &rule.links {
            turns::after(PER_FIELD + self.facts.tables.entries.len()).await;
            if !self.link_in_turns(rule, link).await {
                return false;
            }
        }
        true
    }

    async fn link_in_turns(&mut self, rule: &'a Rule, link: &'a Link) -> bool {
        let operator = self.book.operators.get(link.operator as usize);
        let Some(operator) = operator.filter(|_| !link.targets.is_empty()) else {
            return self.link(rule, link);
        };
        let operand = operator.operand().map(|text| self.expand(rule, text));
        let (operand, earlier) = (&operand.unwrap_or_default(), self.scratch.matches.len());
        let mut matched = false;
        for target in &link.targets {
            let test = Test {
                rule,
                link,
                operator,
                operand,
                target,
            };
            matched |= self.target_in_turns(test, earlier).await;
        }
        matched
    }

    async fn target_in_turns(&mut self, test: Test<'_>, earlier: usize) -> bool {
        let (target, mut matched) = (test.target, false);
        match &target.variable {
            _ if target.count || self.state.rehearsing && target.measures_the_body() => {
                return self.test_target(test, earlier);
            }
            Variable::Slot(_) | Variable::Scalar(_) => return self.test_target(test, earlier),
            Variable::Table(sources, side) => {
                for &source in self.without_xml(test.link, sources) {
                    for (origin, name, value) in self.entries(test.link, source, *side) {
                        turns::after(value.len() + 4 * PER_FIELD).await;
                        matched |= self.selects(test.rule, target, name)
                            && match value.len() > QUANTUM {
                                true => self.test_long(test, name, value, origin).await,
                                false => self.test_bytes(test, name, value, origin),
                            };
                    }
                }
            }
            _ => {
                for member in self.members(test.rule, target, earlier) {
                    let (name, value) = (member.name.bytes(), member.value.bytes());
                    turns::after(value.len() + 4 * PER_FIELD).await;
                    matched |= match value.len() > QUANTUM {
                        true => self.test_long(test, &name, &value, member.origin).await,
                        false => self.test_value(test, &name, &member.value, member.origin),
                    };
                }
            }
        }
        matched
    }

    async fn test_long(
        &mut self,
        test: Test<'_>,
        name: &[u8],
        value: &[u8],
        origin: Origin,
    ) -> bool {
        let each = test.link.multi_match;
        let mut matched = each && self.attempt(test, [name, value, value], origin);
        let (mut reading, mut classes) = (Cow::Borrowed(value), None);
        for transform in &test.link.transforms {
            turns::after(reading.len()).await;
            let held = *classes.get_or_insert_with(|| Classes::scan(&reading) | Classes::ANY_VALUE);
            let may_change = held.meets(transform.trigger()) || self.program.lenses.is_none();
            let mut next = Vec::new();
            if may_change && transform.apply(&reading, &mut next) {
                (reading, classes) = (next.into(), None);
                turns::after(reading.len()).await;
                matched |= each && self.attempt(test, [name, value, &reading], origin);
            }
        }
        matched || !each && self.attempt(test, [name, value, &reading], origin)
    }
}
