//! Checks exclusions, so that none loads and then does nothing.

use std::rc::Rc;

use redan_engine::Gate;
use redan_engine::condition::PathPattern;
use redan_engine::exclusion::{self, ATTACKS};
use redan_engine::plan::CustomRule;

use crate::problem::{At, did_you_mean};
use crate::seclang::{RuleFacts, removes_scoring};
use crate::{CustomAction, Exclusion, Problem, Profile, condition, signatures};

const PREFIXES: [&str; 9] = [
    "response-header",
    "args",
    "query",
    "form",
    "json",
    "xml",
    "header",
    "cookie",
    "file",
];
/// Fields that have no name.
const WHOLE_FIELDS: [&str; 4] = ["path", "uri", "body", "response-body"];

/// Knows the rules of one profile.
pub(crate) struct Checker<'a> {
    pub profile: &'a Profile,
    pub loaded: &'a [Rc<RuleFacts>],
    pub warnings: &'a mut Vec<Problem>,
}

impl Checker<'_> {
    pub fn exclusions(&mut self, at: &At) -> Result<Vec<exclusion::Exclusion>, Problem> {
        let mut compiled = Vec::new();
        for (index, given) in self.profile.exclusions.iter().enumerate() {
            let at = at.then(index);
            if *given == Exclusion::default() {
                return Err(at.problem("an exclusion needs a rule, a field or a path"));
            }
            compiled.push(convert(&at, given, &format!("exclusion {}", index + 1))?);
            self.rules(&at.then("rule"), &given.rule, !given.field.is_empty())?;
        }
        Ok(compiled)
    }

    /// The names as the engine compares them, if each is one of some rule.
    pub fn rules(
        &mut self,
        at: &At,
        given: &[String],
        is_for_fields: bool,
    ) -> Result<Vec<String>, Problem> {
        let names = rule_names(given);
        for (position, id) in names.iter().enumerate() {
            let at = at.then(position);
            let named = Vec::from_iter(self.loaded.iter().filter(|rule| rule.is_called(id)));
            if let Some(scoring) = named
                .iter()
                .find(|rule| rule.acts_on_score && !is_for_fields)
            {
                self.warnings.push(at.problem(removes_scoring(&scoring.id)));
            }
            let runs = match named.is_empty() {
                _ if self.is_custom(id) => !is_for_fields,
                true => is_active(id, self.profile).map_err(|message| at.problem(message))?,
                false => {
                    (named.iter()).any(|rule| rule.runs && !(is_for_fields && rule.acts_on_score))
                }
            };
            if !runs {
                self.warnings.push(at.problem(format!(
                    "{id:?} does not run there, so excluding it has no effect"
                )));
            }
        }
        Ok(names)
    }

    fn is_custom(&self, id: &str) -> bool {
        let mut rules = self.profile.custom_rules.iter();
        rules.any(|rule| {
            rule.action != CustomAction::Skip && (rule.id() == id || id == CustomRule::CATEGORY)
        })
    }
}

impl Exclusion {
    /// As the engine takes it, to try on a plan. Whether its rules exist is not checked.
    pub fn compiled(&self) -> Result<exclusion::Exclusion, Problem> {
        convert(&At::default(), self, "proposal")
    }
}

pub(crate) fn convert(
    at: &At,
    given: &Exclusion,
    source: &str,
) -> Result<exclusion::Exclusion, Problem> {
    let mut scope = condition::scope(at, given.when.as_ref(), given.unless.as_ref())?;
    if !given.path.is_empty() && !scope.when.paths.is_empty() {
        return Err(at
            .then("path")
            .problem("give the path here or in `when`, not in both"));
    }
    scope
        .when
        .paths
        .extend(at.then("path").each(&given.path, path)?);
    Ok(exclusion::Exclusion {
        rules: rule_names(&given.rule),
        fields: at.then("field").each(&given.field, field)?,
        scope,
        source: source.to_owned(),
    })
}

fn rule_names(given: &[String]) -> Vec<String> {
    Vec::from_iter(given.iter().map(|id| id.trim().to_ascii_lowercase()))
}

/// Whether the rule or category `id` runs in `profile`.
fn is_active(id: &str, profile: &Profile) -> Result<bool, String> {
    if id == ATTACKS {
        return Ok(true);
    }
    if let Some(gate) = Gate::ALL.into_iter().find(|gate| gate.id() == id) {
        return match (gate, gate.setting()) {
            (_, Some(key)) => Err(format!(
                "{id:?} judges the whole request; change {key} instead"
            )),
            (Gate::Entropy, _) => Ok(profile.entropy_check),
            (Gate::DenyPattern, _) => Ok(!profile.deny_patterns.is_empty()),
            _ => Ok(true),
        };
    }
    let all = signatures::all().map_err(|problem| problem.message)?;
    let mut named = all
        .iter()
        .filter(|s| s.id == id || s.category == id)
        .peekable();
    if named.peek().is_none() {
        let names = all
            .iter()
            .flat_map(|s| [s.id.as_str(), s.category.as_str()]);
        let hint = did_you_mean(id, names.chain(Gate::ALL.map(Gate::id)));
        return Err(format!("no rule or category is called {id:?}{hint}"));
    }
    Ok(named.any(|signature| signature.runs_in(profile.mode)))
}

fn field(given: &str) -> Result<String, String> {
    let field = given.to_ascii_lowercase();
    match field.split_once(':') {
        _ if field.is_empty() || field.ends_with(':') => Err(format!("{given:?} names no field")),
        None if WHOLE_FIELDS.contains(&field.as_str()) => Ok(field),
        None => Ok(format!("args:{field}")),
        Some(("header", "cookie")) => Ok("cookie:*".to_owned()),
        Some((prefix, _)) if PREFIXES.contains(&prefix) => Ok(field),
        Some((prefix, _)) => Err(format!(
            "{prefix:?} is none of {}{}",
            PREFIXES.join(", "),
            did_you_mean(prefix, PREFIXES)
        )),
    }
}

fn path(given: &str) -> Result<PathPattern, String> {
    let rest = given
        .strip_prefix('/')
        .ok_or_else(|| format!("{given:?} does not start with a slash"))?;
    let mut has_ended = false;
    for step in rest.split('/') {
        if has_ended {
            return Err(format!("in {given:?}, nothing may follow {{*…}}"));
        }
        let is_parameter = step.starts_with('{') && step.ends_with('}');
        has_ended = step == "*" || (is_parameter && step.starts_with("{*"));
        if !is_parameter && !has_ended && (step.contains(['{', '}', '*', '?']) || !step.is_ascii())
        {
            return Err(format!(
                "in {given:?}, a step must be ASCII text as it is sent, {{name}} or {{*rest}}"
            ));
        }
    }
    Ok(PathPattern::new(given))
}
