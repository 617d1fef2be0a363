//! From the words for variables and macros to their compiled form.

use redan_engine::seclang::{
    GEO_MEMBERS, Key, Part, Side, Source, Target, Text, Value, Variable, XPath,
};

use super::Compiler;
use super::syntax::{TargetWords, Word};
use super::variables::{self, Kind};
use crate::Problem;
use crate::problem::did_you_mean;

/// Environment variables share the slots of `TX`, under names that it cannot have.
pub const ENV_PREFIX: &str = "env:";

impl TargetWords {
    /// What exclusions must name. A path is part of the name of `XML`, not a key.
    pub fn variable_name(&self) -> String {
        match self.name.is("xml") {
            true => format!("XML:{}", self.key.as_ref().map_or("/*", Word::text)),
            false => self.name.text().to_ascii_uppercase(),
        }
    }
}

impl Compiler<'_> {
    pub(super) fn targets(&mut self, words: &[TargetWords]) -> Result<Vec<Target>, Problem> {
        let mut targets = Vec::new();
        for words in words.iter().filter(|words| !words.is_exception) {
            targets.push(self.target(words)?);
        }
        for words in words.iter().filter(|words| words.is_exception) {
            let exception = self.target(words)?;
            for target in targets
                .iter_mut()
                .filter(|target| target.name == exception.name)
            {
                target.except.push(exception.key.clone());
            }
        }
        Ok(targets)
    }

    pub(super) fn target(&mut self, words: &TargetWords) -> Result<Target, Problem> {
        let name = words.name.text().to_ascii_uppercase();
        let kind = variables::kind(&name).ok_or_else(|| {
            let hint = did_you_mean(&name, variables::ALL.iter().map(|&(name, _)| name));
            words
                .name
                .problem(format!("unknown variable {name:?}{hint}"))
        })?;
        let key = match &words.key {
            None => Key::All,
            Some(key) if !kind.takes_key() => {
                return Err(key.problem(format!("{name} has no members")));
            }
            Some(_) if matches!(kind, Kind::Xml) => Key::All,
            Some(key) => match key
                .text()
                .strip_prefix('/')
                .and_then(|rest| rest.strip_suffix('/'))
            {
                Some(regex) => Key::Regex(self.key_regex(&key.part(regex))?),
                None => Key::Name(key.unescaped()),
            },
        };
        let variable = match (kind, &key) {
            (Kind::Tx, Key::Name(key)) => Variable::Slot(self.slot(key)),
            // Which slots there are is known once all profiles have been read.
            (Kind::Tx, _) => Variable::Slots(Vec::new()),
            (Kind::Env, Key::Name(key)) => Variable::Slot(self.slot(&format!("{ENV_PREFIX}{key}"))),
            (Kind::Xml, _) => xml(words.key.as_ref())?,
            (Kind::Geo, Key::Name(_)) if !GEO_MEMBERS.iter().any(|(own, _)| key.is_name(own)) => {
                Variable::Absent
            }
            (Kind::Geo, _) if self.has_origins => Variable::Geo,
            _ => kind.variable(),
        };
        if matches!(variable, Variable::Absent) {
            let message = match kind {
                Kind::Geo if self.has_origins => {
                    format!(
                        "GEO has only {}",
                        GEO_MEMBERS.map(|(name, _)| name).join(", ")
                    )
                }
                Kind::Geo => {
                    "GEO never has a value without [origins] in a gateway's file".to_owned()
                }
                _ => format!("{name} never has a value inside the filter"),
            };
            self.warn(words.name.problem(message));
        }
        Ok(Target {
            name: words.variable_name(),
            variable,
            key,
            except: Vec::new(),
            count: words.is_count,
        })
    }

    pub(super) fn slot(&mut self, name: &str) -> u32 {
        let next = self.slots.len() as u32;
        *self.slots.entry(name.to_ascii_lowercase()).or_insert(next)
    }

    /// Text with `%{NAME.key}` in it. What names no variable stays as it is.
    pub(super) fn text(&mut self, word: &Word) -> Result<Text, Problem> {
        let (mut parts, mut rest, mut from) = (Vec::new(), word.text(), 0);
        let literal = |text: &str| Part::Literal(constant(&word.part(text).unescaped()));
        while let Some(start) = rest
            .get(from..)
            .and_then(|tail| tail.find("%{"))
            .map(|at| from + at)
        {
            let (before, tail) = rest.split_at(start);
            let Some((inside, after)) = tail.split_at(2).1.split_once('}') else {
                break;
            };
            let (name, key) = word.part(inside).split_once(|c| c == '.' || c == ':');
            if variables::kind(name.text()).is_none() {
                if !inside.is_empty()
                    && name
                        .text()
                        .chars()
                        .all(|c| c.is_ascii_alphabetic() || c == '_')
                {
                    self.warn(name.problem("this macro names no variable, so it stays as it is"));
                }
                from = start + 2;
                continue;
            }
            parts.extend((!before.is_empty()).then(|| literal(before)));
            let words = TargetWords {
                is_count: false,
                is_exception: false,
                name,
                key,
            };
            parts.push(Part::Macro(self.target(&words)?));
            (rest, from) = (after, 0);
        }
        parts.extend((!rest.is_empty()).then(|| literal(rest)));
        Ok(Text(parts))
    }
}

/// A number, where that gives the same digits back.
pub fn constant(text: &str) -> Value {
    let number = text
        .parse()
        .ok()
        .filter(|number: &i64| number.to_string() == text);
    number.map_or_else(|| Value::text(text.as_bytes()), Value::Number)
}

fn xml(path: Option<&Word>) -> Result<Variable, Problem> {
    let Some(word) = path.filter(|path| path.text() != "/*") else {
        return Ok(Variable::Table(vec![Source::XmlText], Side::Value));
    };
    if word.text() == "//@*" {
        return Ok(Variable::Table(vec![Source::XmlAttributes], Side::Value));
    }
    let text = word.text().trim_end_matches("/text()");
    let (from_root, rest) = text
        .strip_prefix("//")
        .map_or((true, text.trim_start_matches('/')), |r| (false, r));
    let is_attribute = rest
        .rsplit('/')
        .next()
        .is_some_and(|last| last.starts_with('@'));
    let plain = if is_attribute {
        rest.replacen('@', "", 1)
    } else {
        rest.to_owned()
    };
    let steps: Vec<_> = plain
        .split('/')
        .filter_map(|step| step.rsplit(':').next())
        .map(String::from)
        .collect();
    let is_name = |step: &String| {
        !step.is_empty()
            && step
                .chars()
                .all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    if plain.contains("::") || !steps.iter().all(|step| step == "*" || is_name(step)) {
        return Err(word.problem("only paths such as /a/b, //b/* and /a/@c are supported"));
    }
    Ok(Variable::Xml(XPath {
        from_root,
        steps,
        is_attribute,
    }))
}
