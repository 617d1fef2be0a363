//! Custom rules: a condition, and what to do with the requests that meet it.

use redan_engine::Gate;
use redan_engine::exclusion::{ATTACKS, Exclusion};
use redan_engine::plan::{self, Effect};

use crate::exclusions::Checker;
use crate::policy::{CustomAction, CustomRule};
use crate::problem::At;
use crate::{Problem, condition, signatures};

/// Adds the rules to `compiled`: those that skip as exclusions.
pub(crate) fn compile(
    at: &At,
    checker: &mut Checker<'_>,
    compiled: &mut plan::Profile,
) -> Result<(), Problem> {
    let profile = checker.profile;
    for (index, rule) in profile.custom_rules.iter().enumerate() {
        let at = at.then(index);
        let name = rule.id();
        let mut earlier = profile.custom_rules.iter().take(index);
        if earlier.any(|other| other.id() == name) {
            return Err(at
                .then("name")
                .problem(format!("two rules are called {name:?}")));
        }
        check_name(&name, checker).map_err(|cause| at.then("name").problem(cause))?;
        check_keys(&at, rule)?;
        let scope = condition::scope(&at, rule.when.as_ref(), rule.unless.as_ref())?;
        let effect = match rule.action {
            CustomAction::Block => {
                Effect::Block(rule.status.map_or(profile.block_status, |s| s as u16))
            }
            CustomAction::Challenge => Effect::Challenge(profile.challenge()),
            CustomAction::Log => Effect::Log,
            CustomAction::Skip => {
                compiled.exclusions.push(Exclusion {
                    rules: checker.rules(&at.then("rules"), &rule.rules, false)?,
                    fields: Vec::new(),
                    scope,
                    source: format!("custom rule {name}"),
                });
                continue;
            }
        };
        (compiled.custom_rules).push(plan::CustomRule {
            name,
            scope,
            effect,
        });
    }
    Ok(())
}

/// It becomes a label of metrics, and exclusions name the rule by it.
fn check_name(name: &str, checker: &Checker<'_>) -> Result<(), String> {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !(1..=64).contains(&name.len()) || !name.bytes().all(is_part) {
        return Err("a name has up to 64 letters, digits, `-` and `_`".to_owned());
    }
    let mut built_in = signatures::all().map_err(|problem| problem.message)?.iter();
    let is_taken = built_in.any(|own| own.id == name || own.category == name)
        || Gate::ALL.map(Gate::id).contains(&name)
        || [ATTACKS, Gate::CATEGORY, plan::CustomRule::CATEGORY].contains(&name)
        || checker.loaded.iter().any(|rule| rule.is_called(name));
    match is_taken {
        true => Err(format!(
            "{name:?} already names other rules; choose another name"
        )),
        false => Ok(()),
    }
}

fn check_keys(at: &At, rule: &CustomRule) -> Result<(), Problem> {
    let skips = rule.action == CustomAction::Skip;
    Err(match rule.status {
        _ if rule.when.is_none() && rule.unless.is_none() => at.problem(
            "a rule needs `when` or `unless`; for every request, write when = { path = \"*\" }",
        ),
        _ if skips && rule.rules.is_empty() => at.then("action").problem(format!(
            "name what to skip, as in rules = [\"sql\"], or rules = {ATTACKS:?} for all"
        )),
        _ if !skips && !rule.rules.is_empty() => {
            at.then("rules").problem("this needs action = \"skip\"")
        }
        Some(_) if rule.action != CustomAction::Block => {
            at.then("status").problem("this needs action = \"block\"")
        }
        Some(status @ (..400 | 600..)) => {
            (at.then("status")).problem(format!("{status} is not between 400 and 599"))
        }
        _ => return Ok(()),
    })
}
