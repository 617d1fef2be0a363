//! What the screen is asked about a request, so that a rule need not run or can pass over values.

use redan_engine::seclang::{Key, Link, Operator, Probe, Rule, Source, Target, Value, Variable};

use super::Compiler;
use super::fold::has_effect;
use super::syntax::Word;
use crate::Problem;

/// A probe, and what it looks at.
pub struct Placement<'r> {
    pub probe: Probe,
    pub targets: &'r [Target],
}

impl<'r> Placement<'r> {
    pub fn of_link(link: &'r Link) -> Option<Self> {
        let probe = Probe {
            id: link.probe?,
            operator: link.operator,
            negated: link.negated,
            transforms: link.transforms.clone(),
            multi_match: link.multi_match,
        };
        let targets = &link.targets;
        Some(Self { probe, targets })
    }

    /// An operator that is no link's own.
    pub fn of_operator(operator: u32, targets: &'r [Target]) -> Self {
        let probe = Probe {
            id: operator,
            operator,
            negated: false,
            transforms: Vec::new(),
            multi_match: false,
        };
        Self { probe, targets }
    }
}

impl Compiler<'_> {
    /// For a link, if it gains from a probe.
    pub(super) fn probe_id(
        &mut self,
        word: &Word,
        targets: &[Target],
        operator: u32,
        negated: bool,
    ) -> Result<Option<u32>, Problem> {
        let Some(pooled) = self.operators.get(operator as usize) else {
            return Ok(None);
        };
        if !negated && pooled.requirement.rules_out_any() {
            return Ok(Some(operator));
        }
        // Such a probe makes a candidate of each value under its lens, but for remembered ones.
        let suits = |target: &Target| match &target.variable {
            _ if target.count => true,
            Variable::Table(sources, _) => sources.iter().all(|source| match source {
                Source::Headers => true,
                source => matches!(target.key, Key::All) && !is_whole_body(*source),
            }),
            _ => true,
        };
        if has_macros(&pooled.operator)
            || !targets.iter().all(suits)
            || !targets.iter().any(is_entries)
        {
            return Ok(None);
        }
        match negated {
            true => (self.pool(format!("not {operator}"), word, |_| Ok(Operator::Never))).map(Some),
            false => Ok(Some(operator)),
        }
    }

    /// A probe without whose candidates the rule fails before it has done anything.
    pub(super) fn gate<'r>(&mut self, rule: &'r Rule) -> Result<Option<Placement<'r>>, Problem> {
        for link in &rule.links {
            if link.probe.is_some() && link.targets.iter().all(is_entries) {
                return Ok(Placement::of_link(link));
            }
            if let Some((target, word)) = self.needs_member(link) {
                let key = postcard::to_stdvec(target).map_err(Problem::general)?;
                let operator =
                    self.pool(format!("has {key:?}"), &word, |_| Ok(Operator::Always))?;
                return Ok(Some(Placement::of_operator(operator, &link.targets)));
            }
            if has_effect(link) {
                break;
            }
        }
        Ok(None)
    }

    /// The target of a link that counts entries, and does not match a count of none.
    fn needs_member<'r>(&self, link: &'r Link) -> Option<(&'r Target, Word)> {
        let ([target], []) = (link.targets.as_slice(), link.transforms.as_slice()) else {
            return None;
        };
        let pooled = self.operators.get(link.operator as usize)?;
        let operand = pooled
            .operator
            .operand()
            .map_or(Value::Unset, |text| text.without_macros());
        let needs = target.count
            && matches!(&target.variable, Variable::Table(all, _) if !all.iter().copied().any(is_whole_body))
            && !has_macros(&pooled.operator)
            && pooled.operator.decide(b"0", &operand) == Some(link.negated);
        needs.then(|| (target, pooled.word.clone()))
    }
}

/// These can get their entry in a phase that never runs, and so is never screened.
fn is_whole_body(source: Source) -> bool {
    matches!(source, Source::Body | Source::ResponseBody)
}

pub fn is_entries(target: &Target) -> bool {
    !target.count && matches!(target.variable, Variable::Table(..))
}

fn has_macros(operator: &Operator) -> bool {
    operator
        .operand()
        .is_some_and(|text| text.macros().next().is_some())
}
