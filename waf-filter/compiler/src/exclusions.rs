//! Checks exclusions, so that none loads and then does nothing.

use redan_engine::Gate;
use redan_engine::exclusion::{self, PathPattern, Segment};

use crate::problem::{At, did_you_mean};
use crate::seclang::{RuleFacts, removes_scoring};
use crate::{Exclusion, Problem, Profile, signatures};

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

pub fn compile(
    at: &At,
    profile: &Profile,
    loaded: &[RuleFacts],
    warnings: &mut Vec<Problem>,
) -> Result<Vec<exclusion::Exclusion>, Problem> {
    let mut compiled = Vec::new();
    for (index, given) in profile.exclusions.iter().enumerate() {
        let at = at.then(index);
        if given.rule.is_empty() && given.field.is_empty() && given.path.is_empty() {
            return Err(at.problem("an exclusion needs a rule, a field or a path"));
        }
        let exclusion = convert(&at, given)?;
        for (position, id) in exclusion.rules.iter().enumerate() {
            let at = at.then("rule").then(position);
            let named: Vec<_> = loaded
                .iter()
                .filter(|rule| rule.id == *id || rule.tags.contains(id))
                .collect();
            if let Some(scoring) = named
                .iter()
                .find(|rule| rule.acts_on_score && given.field.is_empty())
            {
                warnings.push(at.problem(removes_scoring(&scoring.id)));
            }
            let runs = match named.is_empty() {
                true => is_active(id, profile).map_err(|message| at.problem(message))?,
                false => named
                    .iter()
                    .any(|rule| rule.runs && (given.field.is_empty() || !rule.acts_on_score)),
            };
            if !runs {
                warnings.push(at.problem(format!(
                    "{id:?} does not run there, so excluding it has no effect"
                )));
            }
        }
        compiled.push(exclusion);
    }
    Ok(compiled)
}

impl Exclusion {
    /// As the engine takes it, to try on a plan. Whether its rules exist is not checked.
    pub fn compiled(&self) -> Result<exclusion::Exclusion, Problem> {
        convert(&At::default(), self)
    }
}

fn convert(at: &At, given: &Exclusion) -> Result<exclusion::Exclusion, Problem> {
    Ok(exclusion::Exclusion {
        rules: given
            .rule
            .iter()
            .map(|id| id.trim().to_ascii_lowercase())
            .collect(),
        fields: each(&at.then("field"), &given.field, field)?,
        paths: each(&at.then("path"), &given.path, path)?,
    })
}

fn each<T>(
    at: &At,
    items: &[String],
    convert: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, Problem> {
    let items = items.iter().enumerate();
    items
        .map(|(index, item)| {
            convert(item.trim()).map_err(|message| at.then(index).problem(message))
        })
        .collect()
}

/// Whether the rule or category `id` runs in `profile`.
fn is_active(id: &str, profile: &Profile) -> Result<bool, String> {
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
    let mut segments = Vec::new();
    for step in rest.split('/') {
        let parameter = step
            .strip_prefix('{')
            .and_then(|step| step.strip_suffix('}'));
        segments.push(match parameter {
            _ if segments.last() == Some(&Segment::Rest) => {
                return Err(format!("in {given:?}, nothing may follow {{*…}}"));
            }
            Some(name) if name.starts_with('*') => Segment::Rest,
            Some(_) => Segment::One,
            None if step == "*" => Segment::Rest,
            None if step.contains(['{', '}', '*', '?']) || !step.is_ascii() => {
                return Err(format!(
                    "in {given:?}, a step must be ASCII text as it is sent, {{name}} or {{*rest}}"
                ));
            }
            None => Segment::Literal(step.to_owned()),
        });
    }
    Ok(PathPattern(segments))
}
