//! Where each rule was written and what it is for, which a plan has no need to know.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::seclang::RuleFacts;
use crate::{Problem, Profile, signatures};

/// By profile, then by the rule's id.
pub type Catalogue = BTreeMap<String, BTreeMap<String, RuleSource>>;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleSource {
    /// As the profile names it. For a built-in signature, its file in Redan's source.
    pub file: String,
    pub line: usize,
    /// Only built-in signatures have one.
    pub description: Option<String>,
    /// It adds up, judges or reports the anomaly score, and detects nothing itself.
    pub keeps_score: bool,
}

pub(crate) fn of(
    profile: &Profile,
    rules: &[Rc<RuleFacts>],
) -> Result<BTreeMap<String, RuleSource>, Problem> {
    let active = signatures::all()?
        .iter()
        .filter(|signature| signature.runs_in(profile.mode));
    let built_in = active.map(|signature| {
        let source = RuleSource {
            file: signature.file.clone(),
            line: signature.line,
            description: Some(signature.description.clone()),
            keeps_score: false,
        };
        (signature.id.clone(), source)
    });
    let loaded = rules.iter().map(|rule| {
        let location = rule.directive.location();
        let source = RuleSource {
            file: location.file,
            line: location.line,
            description: None,
            keeps_score: rule.keeps_score,
        };
        (rule.id.clone(), source)
    });
    Ok(built_in.chain(loaded).collect())
}
