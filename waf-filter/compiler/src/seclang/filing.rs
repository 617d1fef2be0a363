//! A gate for chains that file each name of a request under a variable, and then test those variables.
//!
//! ```text
//! SecRule REQUEST_HEADERS_NAMES "@rx ^.*$" "capture,setvar:tx.seen_%{tx.0}=/%{tx.0}/,chain"
//!     SecRule TX:/^seen_/ "@within /proxy/ /if/"
//! ```
//!
//! SecLang has no other way to put text around a value. It is the dearest kind of rule, as it matches
//! every time. But a name matters only if the second link matches its variable, or another rule reads
//! that. Both can be told from the name alone.

use redan_engine::matching::Pattern;
use redan_engine::seclang::{
    Action, Change, Key, Link, Operator, Part, Place, Rule, Side, Target, Text, Value, Variable,
    Wrapped,
};

use super::Compiler;
use super::probes::Placement;
use crate::Problem;

type Around = [Vec<u8>; 2];

impl Compiler<'_> {
    /// `operand` is the second link's, and `all` are the program's rules. No rule may use another's
    /// captures.
    pub(super) fn filing_gate<'r>(
        &mut self,
        rule: &'r Rule,
        operand: &Value,
        all: &[&Rule],
    ) -> Result<Option<Placement<'r>>, Problem> {
        let (Some(tests), [first, ..]) = (self.tests(rule, operand, all), rule.links.as_slice())
        else {
            return Ok(None);
        };
        let Some(word) = (self.operators.get(first.operator as usize)).map(|own| own.word.clone())
        else {
            return Ok(None);
        };
        let key = postcard::to_stdvec(&tests).map_err(Problem::general)?;
        let operator = self.pool(format!("files {key:?}"), &word, |_| {
            Ok(Operator::AnyWrapped(tests))
        })?;
        let mut gate = Placement::of_operator(operator, &first.targets);
        gate.probe.transforms.clone_from(&first.transforms);
        Ok(Some(gate))
    }

    fn tests(&self, rule: &Rule, operand: &Value, all: &[&Rule]) -> Option<Vec<Wrapped>> {
        let [first, second, ..] = rule.links.as_slice() else {
            return None;
        };
        let (name, value) = self.filed(first)?;
        let ([own], [start, _]) = (second.targets.as_slice(), &name) else {
            return None;
        };
        let start = start.to_ascii_lowercase();
        let &Operator::Text(test, _) = self.operator_of(second)? else {
            return None;
        };
        let is_plain = !second.negated && second.transforms.is_empty() && !own.count;
        if !is_plain || !self.selects_by_start(own, &start) || !self.is_only_writer(&start, all) {
            return None;
        }

        let mut tests = vec![Wrapped {
            around: value,
            operator: Operator::Text(test, Text(vec![Part::Literal(operand.clone())])),
        }];
        let readers = all.iter().flat_map(|rule| self.reads(rule));
        for reader in
            readers.filter(|t| matches!(t.variable, Variable::Slots(_)) && !std::ptr::eq(*t, own))
        {
            let Key::Regex(index) = reader.key else {
                return None;
            };
            let Operator::Regex(key) = &self.operators.get(index as usize)?.operator else {
                return None;
            };
            // A key may turn off its own disregard for case, and a variable's name has none.
            let operator = Operator::Regex(Pattern::new(format!("(?i){}", key.outline())));
            let around = name.clone();
            tests.push(Wrapped { around, operator });
        }
        Some(tests)
    }

    /// What stands around each name, in its variable's name and in its value.
    fn filed(&self, link: &Link) -> Option<(Around, Around)> {
        let [Action::Set(Place::Named(name), Change::To(value))] = link.actions.as_slice() else {
            return None;
        };
        let is_names =
            |t: &Target| !t.count && matches!(t.variable, Variable::Table(_, Side::Name));
        let takes_all = matches!(self.operator_of(link)?, Operator::Always)
            && link.capture
            && !(link.negated || link.multi_match)
            && link.targets.iter().all(is_names);
        around(name).zip(around(value)).filter(|_| takes_all)
    }

    fn selects_by_start(&self, target: &Target, start: &[u8]) -> bool {
        let (Variable::Slots(_), Key::Regex(index)) = (&target.variable, &target.key) else {
            return false;
        };
        let source = self
            .operators
            .get(*index as usize)
            .map(|key| key.word.text());
        start
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            && (source.and_then(|source| source.strip_prefix('^')))
                .is_some_and(|rest| rest.as_bytes().eq_ignore_ascii_case(start))
    }

    /// Whether just one action can set a variable whose name starts so, and no rule spells one out.
    fn is_only_writer(&self, start: &[u8], all: &[&Rule]) -> bool {
        let actions = all
            .iter()
            .flat_map(|rule| &rule.links)
            .flat_map(|link| &link.actions);
        let may_write = |action: &&Action| match action {
            Action::Set(Place::Named(name), _) => match name.0.first() {
                Some(Part::Literal(own)) => {
                    (own.bytes().iter().zip(start)).all(|(a, b)| a.eq_ignore_ascii_case(b))
                }
                _ => true,
            },
            _ => false,
        };
        actions.filter(may_write).count() == 1
            && !self
                .slots
                .keys()
                .any(|name| name.as_bytes().starts_with(start))
    }
}

/// The words before and after `%{TX.0}`, if that is the text's only macro.
fn around(text: &Text) -> Option<Around> {
    let is_whole =
        |part: &Part| matches!(part, Part::Macro(t) if matches!(t.variable, Variable::Slot(0)));
    let (before, rest) = text.0.split_at(text.0.iter().position(is_whole)?);
    let words = |parts: &[Part]| Text(parts.to_vec()).without_macros().bytes().into_owned();
    (text.macros().count() == 1).then(|| [words(before), words(rest)])
}
