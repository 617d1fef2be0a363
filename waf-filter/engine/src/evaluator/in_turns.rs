//! One rule over a long body, in turns. It tests the same values in the same order as for a short
//! one, whose loops are apart only because a future for each value would slow every request.

use std::ops::ControlFlow;

use super::evaluate::{Evaluator, Provenance, Test};
use super::values::Reading;
use crate::seclang::{Link, Rule, Variable};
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
        let run = match self.begin_link(rule, link) {
            ControlFlow::Continue(run) => run,
            ControlFlow::Break(matched) => return matched,
        };
        let mut matched = false;
        for test in run.tests() {
            matched |= self.target_in_turns(test, run.earlier).await;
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
        origin: Provenance,
    ) -> bool {
        let each = test.link.multi_match;
        let mut matched = each && self.attempt(test, [name, value, value], origin);
        let mut reading = Reading::new(self.program, value, Default::default());
        for &transform in &test.link.transforms {
            turns::after(reading.bytes().len()).await;
            if reading.apply(transform) {
                turns::after(reading.bytes().len()).await;
                matched |= each && self.attempt(test, [name, value, reading.bytes()], origin);
            }
        }
        matched || !each && self.attempt(test, [name, value, reading.bytes()], origin)
    }
}
