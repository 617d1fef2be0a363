//! Retraces a match for those who ask how it came about.

use super::evaluate::{Evaluator, Provenance, Test};
use crate::evidence::Evidence;

impl Evaluator<'_> {
    /// `value` is what the transformations made of `original`.
    #[cold]
    pub(super) fn witness(
        &mut self,
        test: Test<'_>,
        name: &[u8],
        original: &[u8],
        value: &[u8],
        origin: Provenance,
    ) {
        let mut evidence = std::mem::take(&mut self.findings.evidence);
        evidence.add(|| {
            let mut steps = Vec::new();
            let (mut current, mut next) = (original.to_vec(), Vec::new());
            for transform in &test.link.transforms {
                if test.link.multi_match && current == value {
                    break;
                }
                if transform.apply(&current, &mut next) && next != current {
                    current.clone_from(&next);
                    steps.push((transform.name(), next.clone()));
                }
            }
            let variable = match String::from_utf8_lossy(name) {
                name if name.is_empty() => test.target.name.clone(),
                name => format!("{}:{name}", test.target.name),
            };
            Evidence {
                rule: test.rule.id.to_string(),
                field: self.label(origin),
                variable: Some(variable),
                value: original.to_vec(),
                steps,
                matched: test
                    .operator
                    .find(value, test.operand)
                    .filter(|_| !test.link.negated),
            }
        });
        self.findings.evidence = evidence;
    }
}
