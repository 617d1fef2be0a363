//! From a rule's words to its compiled form.

use std::sync::Arc;

use redan_engine::seclang::{
    Action, Change, Collection, Control, Disruption, Key, Link, Operator, Part, Place, Processor,
    Removal, Rule, RuleSet, Target, Text, Value, Variable,
};
use redan_engine::transform::Transform;

use super::Compiler;
use super::settings::{choice, mode, switch};
use super::syntax::{self, ActionWords, Word};
use super::targets::ENV_PREFIX;
use super::variables::{self, Kind};
use super::words::{LinkWords, RuleWords, id_ranges, number};
use crate::Problem;
use crate::problem::did_you_mean;

#[rustfmt::skip]
const NAMES: [&str; 30] = [
    "allow", "auditlog", "block", "capture", "chain", "ctl", "deny", "drop", "expirevar", "id",
    "initcol", "log", "logdata", "msg", "multiMatch", "noauditlog", "nolog", "pass", "phase",
    "redirect", "setenv", "setsid", "setuid", "setvar", "severity", "skip", "skipAfter", "status",
    "t", "tag",
];
const SEVERITIES: [&str; 8] = [
    "emergency",
    "alert",
    "critical",
    "error",
    "warning",
    "notice",
    "info",
    "debug",
];

#[derive(Clone, Debug)]
pub enum Skip {
    Rules(usize),
    After(Word),
}

/// A rule while its actions are read.
pub struct Draft {
    pub rule: Rule,
    pub phase: u8,
    pub skip: Option<Skip>,
    status: Option<u16>,
    /// What `block` stands for.
    default: Disruption,
}

impl Compiler<'_> {
    pub(super) fn rule(&mut self, words: &RuleWords, phase: u8) -> Result<Draft, Problem> {
        let mut draft = Draft {
            rule: Rule {
                id: words.id,
                links: Vec::new(),
                disruption: Disruption::Pass,
                logs: true,
                message: Text::default(),
                data: Text::default(),
                tags: Vec::new(),
                severity: None,
                keeps_matches: false,
                uses_captures: false,
            },
            phase,
            skip: None,
            status: None,
            default: Disruption::Pass,
        };
        let mut head = self.link(&words.head)?;
        self.actions(&words.defaults, &mut draft, &mut head)?;
        draft.default = draft.rule.disruption.clone();
        let inherited = head.transforms.clone();
        self.actions(&words.head.actions, &mut draft, &mut head)?;
        draft.rule.links.push(head);
        for words in &words.chain {
            let mut link = Link {
                transforms: inherited.clone(),
                ..self.link(words)?
            };
            self.actions(&words.actions, &mut draft, &mut link)?;
            draft.rule.links.push(link);
        }

        let rule = &mut draft.rule;
        // Only a variable that has been set can be given its expiry.
        for link in &mut rule.links {
            link.actions
                .sort_by_key(|action| matches!(action, Action::Expire(..)));
        }
        match (&mut rule.disruption, draft.status) {
            (Disruption::Deny(status), Some(own))
            | (Disruption::Redirect(status, _), Some(own @ 300..400)) => {
                *status = own;
            }
            _ => {}
        }
        let is_match = |target: &Target| {
            matches!(
                target.variable,
                Variable::LastMatch(_) | Variable::Matches(_)
            )
        };
        let reads_matches = self.reads(rule).any(is_match);
        rule.keeps_matches = rule.is_reported() || reads_matches;
        let logged = rule
            .message
            .macros()
            .chain(rule.data.macros())
            .filter(|_| rule.is_reported());
        let in_log = logged.filter(|target| self.may_be_capture(target)).count();
        rule.uses_captures = self
            .reads(rule)
            .filter(|target| self.may_be_capture(target))
            .count()
            > in_log;
        Ok(draft)
    }

    /// Every target and macro of a rule.
    pub(super) fn reads<'r>(&'r self, rule: &'r Rule) -> impl Iterator<Item = &'r Target> {
        let operators = rule
            .links
            .iter()
            .filter_map(|link| self.operators.get(link.operator as usize));
        let texts = operators
            .filter_map(|pooled| pooled.operator.operand())
            .chain(rule.texts());
        rule.links
            .iter()
            .flat_map(|link| &link.targets)
            .chain(texts.flat_map(Text::macros))
    }

    fn may_be_capture(&self, target: &Target) -> bool {
        match (&target.variable, &target.key) {
            (Variable::Slots(_), Key::Regex(index)) => {
                self.operators.get(*index as usize).is_some_and(|pooled| {
                    (b'0'..=b'9')
                        .any(|digit| pooled.operator.decide(&[digit], &Value::Unset) != Some(false))
                })
            }
            (Variable::Slots(_), _) => true,
            _ => target.is_capture(),
        }
    }

    fn link(&mut self, words: &LinkWords) -> Result<Link, Problem> {
        let (targets, (operator, negated)) = match &words.test {
            Some((targets, operator)) => (self.targets(targets)?, self.operator(operator)?),
            None => (
                Vec::new(),
                (
                    self.pool(String::new(), &words.directive, |_| Ok(Operator::Always))?,
                    false,
                ),
            ),
        };
        if words.test.is_some() && targets.is_empty() {
            return Err(words
                .directive
                .problem("this rule only excludes variables, and names none to test"));
        }
        let probe = self.probe_id(&words.directive, &targets, operator, negated)?;
        let has = |name: &str| {
            targets
                .iter()
                .any(|target| target.name.split(':').next() == Some(name))
        };
        Ok(Link {
            prefers_xml: has("REQUEST_BODY") && has("XML"),
            targets,
            transforms: Vec::new(),
            multi_match: false,
            operator,
            negated,
            probe,
            capture: false,
            actions: Vec::new(),
            controls: Vec::new(),
        })
    }

    fn actions(
        &mut self,
        actions: &[ActionWords],
        draft: &mut Draft,
        link: &mut Link,
    ) -> Result<(), Problem> {
        for action in actions {
            let name = action.name.text().to_ascii_lowercase();
            let value = || {
                action
                    .value
                    .as_ref()
                    .ok_or_else(|| action.name.problem("this action needs a value"))
            };
            let rule = &mut draft.rule;
            match name.as_str() {
                "pass" => rule.disruption = Disruption::Pass,
                "block" => rule.disruption = draft.default.clone(),
                // A filter cannot close the connection, so `drop` refuses too.
                "deny" | "drop" => rule.disruption = Disruption::Deny(403),
                "redirect" => rule.disruption = Disruption::Redirect(302, self.text(value()?)?),
                "allow" => {
                    let scopes = [("phase", draft.phase), ("request", draft.phase.max(2))];
                    let through = action
                        .value
                        .as_ref()
                        .map_or(Ok(4), |scope| choice(scope, &scopes))?;
                    rule.disruption = Disruption::Allow { through };
                }
                "status" => match number(value()?)? {
                    status @ 200..=599 => draft.status = Some(status),
                    _ => return Err(value()?.problem("a status is 200 to 599")),
                },
                "skip" => draft.skip = Some(Skip::Rules(number(value()?)?)),
                "skipafter" => draft.skip = Some(Skip::After(value()?.clone())),

                "log" | "auditlog" => rule.logs = true,
                "nolog" => rule.logs = false,
                "msg" => rule.message = self.text(value()?)?,
                "logdata" => rule.data = self.text(value()?)?,
                "tag" => rule.tags.push(value()?.unescaped()),
                "severity" => rule.severity = Some(severity(value()?)?),

                "t" if value()?.is("none") => link.transforms.clear(),
                "t" => link.transforms.push(transform(value()?)?),
                "capture" => link.capture = true,
                "multimatch" => link.multi_match = true,
                "ctl" => link.controls.extend(self.control(value()?)?),
                "setvar" | "setenv" | "expirevar" | "initcol" | "setsid" | "setuid" | "setrsc" => {
                    link.actions.extend(self.variable_action(&name, value()?)?);
                }

                // Read when the rule was loaded, or words for its readers.
                "id" | "phase" | "chain" | "rev" | "ver" | "maturity" | "accuracy"
                | "noauditlog" | "xmlns" => {}
                "exec" | "pause" | "proxy" | "append" | "prepend" | "deprecatevar" => {
                    self.warn(action.name.problem(format!(
                        "{name} cannot work inside the filter, and is left out"
                    )));
                }
                _ if name.starts_with("saniti") => {
                    self.warn(action.name.problem("this has no effect: records hold no request, and mask secrets by themselves"));
                }
                _ => {
                    let hint = did_you_mean(&name, NAMES);
                    return Err(action
                        .name
                        .problem(format!("unknown action {:?}{hint}", action.name.text())));
                }
            }
        }
        Ok(())
    }

    fn variable_action(&mut self, action: &str, word: &Word) -> Result<Option<Action>, Problem> {
        let (left, right) = word.split_once(|c| c == '=');
        let right = right.map(|right| right.part(unquoted(right.text())));
        let value = || {
            right
                .as_ref()
                .ok_or_else(|| word.problem("expected NAME=VALUE"))
        };
        let removed = left.text().strip_prefix('!');
        let left = left.part(removed.unwrap_or(left.text()));
        let place = match action {
            "setsid" => return Ok(Some(Action::Open(Collection::Session, self.text(word)?))),
            "setuid" => return Ok(Some(Action::Open(Collection::User, self.text(word)?))),
            "setrsc" => return Ok(Some(Action::Open(Collection::Resource, self.text(word)?))),
            "initcol" => match variables::kind(left.text()) {
                Some(Kind::Stored(collection)) => {
                    return Ok(Some(Action::Open(collection, self.text(value()?)?)));
                }
                _ => return Err(left.problem("expected global, ip, resource, session or user")),
            },
            "setenv" => Place::Slot(self.slot(&format!("{ENV_PREFIX}{}", left.text()))),
            _ => self.place(&left)?,
        };
        if action == "expirevar" {
            let Place::Stored(collection, name) = place else {
                self.warn(left.problem("this has no effect: TX ends with the request"));
                return Ok(None);
            };
            let seconds = value()?;
            if !seconds.text().contains("%{") && !seconds.text().parse().is_ok_and(|n: u64| n > 0) {
                self.warn(seconds.problem(
                    "expected a number of seconds, with no unit; with 0, the variable goes at once",
                ));
            }
            return Ok(Some(Action::Expire(collection, name, self.text(seconds)?)));
        }
        let change = match right
            .as_ref()
            .map(|right| (right, right.text().split_at_checked(1)))
        {
            _ if removed.is_some() => Change::Remove,
            None => Change::To(Text(vec![Part::Literal(Value::Number(1))])),
            Some((right, Some(("+", amount)))) => Change::Add(self.text(&right.part(amount))?),
            Some((right, Some(("-", amount)))) => Change::Subtract(self.text(&right.part(amount))?),
            Some((right, _)) => Change::To(self.text(right)?),
        };
        Ok(Some(Action::Set(place, change)))
    }

    fn place(&mut self, word: &Word) -> Result<Place, Problem> {
        let (collection, name) = word.split_once(|c| c == '.' || c == ':');
        match (variables::kind(collection.text()), name) {
            (Some(Kind::Tx), Some(name)) if name.text().contains("%{") => {
                Ok(Place::Named(self.text(&name)?))
            }
            (Some(Kind::Tx), Some(name)) => Ok(Place::Slot(self.slot(name.text()))),
            (Some(Kind::Stored(collection)), Some(name)) => {
                Ok(Place::Stored(collection, self.text(&name)?))
            }
            _ => Err(word.problem(
                "expected a variable of tx, global, ip, resource, session or user, such as tx.name",
            )),
        }
    }

    fn control(&mut self, word: &Word) -> Result<Option<Control>, Problem> {
        let (name, value) = word.split_once(|c| c == '=');
        let value = value.ok_or_else(|| word.problem("expected NAME=VALUE"))?;
        let lower = name.text().to_ascii_lowercase();
        let processors = [
            ("URLENCODED", Processor::Form),
            ("MULTIPART", Processor::Multipart),
            ("JSON", Processor::Json),
            ("XML", Processor::Xml),
        ];
        Ok(Some(match lower.as_str() {
            "ruleengine" => Control::Mode(mode(&value)?),
            "requestbodyaccess" => Control::RequestBody(switch(&value)?),
            "responsebodyaccess" => Control::ResponseBody(switch(&value)?),
            "requestbodyprocessor" => Control::Processor(choice(&value, &processors)?),
            // REQUEST_BODY always has the body.
            "forcerequestbodyvariable" if switch(&value)? => return Ok(None),
            "auditengine"
            | "auditlogparts"
            | "debugloglevel"
            | "forcerequestbodyvariable"
            | "requestbodylimit"
            | "responsebodylimit"
            | "hashengine"
            | "hashenforcement"
            | "parsexmlintoargs" => {
                self.warn(name.problem(format!("ctl:{} has no effect", name.text())));
                return Ok(None);
            }
            _ => Control::Remove(Arc::new(self.removal(&name, &value)?)),
        }))
    }

    fn removal(&mut self, name: &Word, value: &Word) -> Result<Removal, Problem> {
        let lower = name.text().to_ascii_lowercase();
        let (which, target, by) = match lower.strip_prefix("ruleremovetargetby") {
            Some(by) => match value.split_once(|c| c == ';') {
                (which, Some(target)) => match <[_; 1]>::try_from(syntax::targets(&target)?) {
                    Ok([only]) => (which, Some(only), by),
                    Err(_) => {
                        return Err(
                            target.problem("one ctl removes one variable; repeat it for each")
                        );
                    }
                },
                _ => return Err(value.problem("expected the rules, a semicolon and the variable")),
            },
            None => (
                value.clone(),
                None,
                lower.strip_prefix("ruleremoveby").unwrap_or_default(),
            ),
        };
        let rules = match by {
            "id" => RuleSet::Ids(id_ranges(&which)?),
            "tag" => RuleSet::Tag(unquoted(which.text()).to_owned()),
            "msg" => RuleSet::Message(unquoted(which.text()).to_owned()),
            _ => return Err(name.problem(format!("unknown setting ctl:{}", name.text()))),
        };
        let target = target.map(|words| self.target(&words)).transpose()?;
        Ok(Removal {
            rules,
            target: target.map(|target| (target.name, target.key)),
        })
    }
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
        .unwrap_or(text)
}

fn severity(word: &Word) -> Result<u8, Problem> {
    let mut levels = (0..).zip(SEVERITIES);
    let level = levels.find(|(level, name): &(u8, _)| word.is(name) || word.is(&level.to_string()));
    level
        .map(|(level, _)| level)
        .ok_or_else(|| word.problem("a severity is 0 to 7, or a name such as CRITICAL"))
}

fn transform(word: &Word) -> Result<Transform, Problem> {
    Transform::from_name(word.text()).ok_or_else(|| {
        let hint = did_you_mean(word.text(), Transform::NAMES.iter().map(|&(name, _)| name));
        word.problem(format!("unknown transformation {:?}{hint}", word.text()))
    })
}
