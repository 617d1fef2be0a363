//! Reads a profile's directives in order, into settings and a list of rules that later directives
//! may still change.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use redan_engine::matching::Pattern;

use super::Compiler;
use super::settings::Configured;
use super::syntax::{self, ActionWords, Directive, TargetWords, Word};
use crate::Problem;
use crate::files::{beside, is_absent};
use crate::problem::At;

const MAX_INCLUDE_DEPTH: usize = 16;

/// A `SecRule` or `SecAction`, as written.
#[derive(Clone, Debug)]
pub struct LinkWords {
    pub directive: Word,
    /// `None` in a `SecAction`.
    pub test: Option<(Vec<TargetWords>, Word)>,
    pub actions: Vec<ActionWords>,
}

#[derive(Clone, Debug)]
pub struct RuleWords {
    pub id: u64,
    pub phase: u8,
    /// Those of `SecDefaultAction` where the rule stands.
    pub defaults: Rc<[ActionWords]>,
    pub head: LinkWords,
    pub chain: Vec<LinkWords>,
}

#[derive(Clone, Debug)]
pub enum Item {
    Rule(RuleWords),
    Marker(String),
}

#[derive(Default)]
pub struct Loaded {
    pub configured: Configured,
    pub items: Vec<Item>,
    defaults: [Rc<[ActionWords]>; 5],
    /// The `chain` action that waits for its rule.
    open_chain: Option<Word>,
}

/// Which rules a directive changes.
enum Selection {
    Ids(Vec<RangeInclusive<u64>>),
    /// An action's name and value. The value counts as a regular expression if no rule has it as it is.
    Text(&'static str, String, Option<Pattern>),
}

impl Compiler<'_> {
    /// Loads the files that `pattern` names. `blame` places a failure to read them.
    pub(super) fn include(
        &mut self,
        loaded: &mut Loaded,
        pattern: &str,
        (at, depth): (&At, usize),
        blame: &dyn Fn(String) -> Problem,
    ) -> Result<(), Problem> {
        let paths = self.files.expand(pattern);
        if paths.is_empty() {
            return Err(blame(format!("no file matches {pattern:?}")));
        }
        if depth > MAX_INCLUDE_DEPTH {
            return Err(blame(format!(
                "{pattern:?} is included too deeply; does it include itself?"
            )));
        }
        for path in paths {
            let directives = match self.parsed.get(&path) {
                Some(known) => Rc::clone(known),
                None => {
                    let text = self
                        .files
                        .read(&path)
                        .map_err(|e| blame(format!("cannot read {path:?}: {e}")))?;
                    Rc::from(syntax::parse(&path, at, text)?)
                }
            };
            self.parsed.insert(path, Rc::clone(&directives));
            self.directives(loaded, &directives, (at, depth))?;
        }
        Ok(())
    }

    pub(super) fn directives(
        &mut self,
        loaded: &mut Loaded,
        directives: &[Directive],
        (at, depth): (&At, usize),
    ) -> Result<(), Problem> {
        for directive in directives {
            let name = directive.name.text().to_ascii_lowercase();
            if name != "secrule" && name != "secaction" {
                loaded.expect_no_chain()?;
            }
            match name.as_str() {
                "secrule" | "secaction" => {
                    let link = link(directive)?;
                    if let Some((targets, _)) = &link.test {
                        self.check_exceptions(targets, &targets.iter().collect::<Vec<_>>());
                    }
                    loaded.link(link)?;
                }
                "secmarker" => {
                    let [marker] = directive.exactly("a name")?;
                    loaded.items.push(Item::Marker(marker.text().to_owned()));
                }
                "secdefaultaction" => loaded.set_defaults(directive)?,
                "include" | "includeoptional" => {
                    let [word] = directive.exactly("a path")?;
                    let path = beside(word.file(), word.text());
                    let first = self.files.expand(&path).into_iter().next();
                    let exists = first
                        .is_some_and(|path| !self.files.read(&path).is_err_and(|e| is_absent(&e)));
                    if exists || name == "include" {
                        self.include(loaded, &path, (at, depth + 1), &|message| {
                            word.problem(message)
                        })?;
                    }
                }
                _ if name.starts_with("secruleremoveby") => self.remove(loaded, directive)?,
                _ if name.starts_with("secruleupdate") => self.update(loaded, directive)?,
                _ => {
                    if let Some(warning) = loaded.configured.set(directive)? {
                        self.warn(warning);
                    }
                }
            }
        }
        loaded.expect_no_chain()
    }

    fn remove(&mut self, loaded: &mut Loaded, directive: &Directive) -> Result<(), Problem> {
        if directive.arguments.is_empty() {
            return Err(directive.name.problem("this names no rule"));
        }
        for word in &directive.arguments {
            let selection = self.select(loaded, &directive.name, word)?;
            let removed = loaded.items.extract_if(
                ..,
                |item| matches!(item, Item::Rule(r) if selection.contains(r)),
            );
            let removed: Vec<_> = removed.collect();
            for item in removed {
                if let Item::Rule(rule) = item
                    && rule.acts_on_score()
                {
                    self.warn(word.problem(super::removes_scoring(rule.id)));
                }
            }
        }
        Ok(())
    }

    fn update(&mut self, loaded: &mut Loaded, directive: &Directive) -> Result<(), Problem> {
        let name = &directive.name;
        let (which, change, replaced) = match directive.arguments.as_slice() {
            [which, change] => (which, change, None),
            [which, change, replaced] => (which, change, Some(syntax::targets(replaced)?)),
            _ => return Err(name.problem("this takes the rules to change, and the change")),
        };
        let (which, offset) = match name.is("SecRuleUpdateActionById") {
            true => which.split_once(|c| c == ':'),
            false => (which.clone(), None),
        };
        let offset: usize = offset.as_ref().map_or(Ok(0), number)?;
        let selection = self.select(loaded, name, &which)?;
        for item in &mut loaded.items {
            let link = match item {
                Item::Rule(rule) if selection.contains(rule) => rule.links_mut().nth(offset),
                _ => continue,
            };
            let link = link.ok_or_else(|| which.problem("the rule's chain is not that long"))?;
            if name.is("SecRuleUpdateActionById") {
                let actions = syntax::actions(change)?;
                if let Some(fixed) = actions
                    .iter()
                    .find(|a| ["id", "phase", "chain"].iter().any(|name| a.name.is(name)))
                {
                    return Err(fixed
                        .name
                        .problem("a rule's id, phase and chain cannot be updated"));
                }
                link.actions.extend(actions);
            } else if let Some((targets, _)) = &mut link.test {
                targets.retain(|own| !replaced.iter().flatten().any(|old| old.is_same(own)));
                targets.extend(syntax::targets(change)?);
            }
        }
        if !name.is("SecRuleUpdateActionById") {
            let rules = loaded.rules().filter(|rule| selection.contains(rule));
            let read: Vec<_> = rules
                .flat_map(|rule| &rule.head.test)
                .flat_map(|(targets, _)| targets)
                .collect();
            self.check_exceptions(&syntax::targets(change)?, &read);
        }
        Ok(())
    }

    fn select(
        &mut self,
        loaded: &Loaded,
        directive: &Word,
        word: &Word,
    ) -> Result<Selection, Problem> {
        let name = directive.text().to_ascii_lowercase();
        let name = name.trim_start_matches("secrule");
        let mut selection = match name {
            "removebyid" | "updatetargetbyid" | "updateactionbyid" => {
                Selection::Ids(id_ranges(word)?)
            }
            "removebytag" | "updatetargetbytag" => Selection::Text("tag", word.unescaped(), None),
            "removebymsg" | "updatetargetbymsg" => Selection::Text("msg", word.unescaped(), None),
            _ => return Err(super::settings::unknown(directive)),
        };
        let selects_any =
            |selection: &Selection| loaded.rules().any(|rule| selection.contains(rule));
        if !selects_any(&selection)
            && let Selection::Text(_, text, regex) = &mut selection
        {
            *regex = Pattern::from_pcre(text.as_bytes()).ok();
        }
        if !selects_any(&selection) {
            self.warn(word.problem("no rule before this line matches, so it has no effect"));
        }
        Ok(selection)
    }
}

impl Selection {
    fn contains(&self, rule: &RuleWords) -> bool {
        match self {
            Self::Ids(ranges) => ranges.iter().any(|range| range.contains(&rule.id)),
            Self::Text(action, text, regex) => rule.head.values(action).any(|value| {
                value.is(text)
                    || regex
                        .as_ref()
                        .is_some_and(|r| r.is_match(value.text().as_bytes()))
            }),
        }
    }
}

impl TargetWords {
    fn is_same(&self, other: &Self) -> bool {
        let key = |target: &Self| {
            target
                .key
                .as_ref()
                .map(|key| key.text().to_ascii_lowercase())
        };
        self.name.is(other.name.text()) && key(self) == key(other)
    }
}

impl LinkWords {
    pub fn values<'a>(&'a self, action: &'a str) -> impl Iterator<Item = &'a Word> {
        self.actions
            .iter()
            .filter(move |a| a.name.is(action))
            .filter_map(|a| a.value.as_ref())
    }
}

impl RuleWords {
    fn links_mut(&mut self) -> impl Iterator<Item = &mut LinkWords> {
        [&mut self.head].into_iter().chain(&mut self.chain)
    }

    /// Whether this is the rule that turns an anomaly score into a refusal.
    pub fn acts_on_score(&self) -> bool {
        let mut actions = self.head.actions.iter();
        self.reads_score() && actions.any(|action| action.name.is("deny"))
    }

    fn reads_score(&self) -> bool {
        self.tx_keys().any(|key| key.contains("score"))
    }

    /// Whether it detects nothing itself, but sets, judges or reports what other rules add up.
    pub fn keeps_score(&self, sums: &BTreeSet<String>) -> bool {
        self.head.test.is_none()
            || self.reads_score()
            || self.tx_keys().any(|key| sums.contains(&key))
    }

    fn tx_keys(&self) -> impl Iterator<Item = String> {
        let targets = self.head.test.iter().flat_map(|(targets, _)| targets);
        let keys = targets
            .filter(|t| t.name.is("tx"))
            .filter_map(|t| t.key.as_ref());
        keys.map(|key| key.text().to_ascii_lowercase())
    }
}

impl Loaded {
    /// The `TX` variables that rules add to.
    pub fn sums(&self) -> BTreeSet<String> {
        let links = self
            .rules()
            .flat_map(|rule| rule.chain.iter().chain([&rule.head]));
        let changes = links.flat_map(|link| link.values("setvar"));
        let name =
            |change: String| Some(change.strip_prefix("tx.")?.split_once("=+")?.0.to_owned());
        changes
            .filter_map(|change| name(change.text().to_ascii_lowercase()))
            .collect()
    }

    pub fn rules(&self) -> impl Iterator<Item = &RuleWords> {
        self.items.iter().filter_map(|item| match item {
            Item::Rule(rule) => Some(rule),
            Item::Marker(_) => None,
        })
    }

    fn expect_no_chain(&self) -> Result<(), Problem> {
        self.open_chain.as_ref().map_or(Ok(()), |chain| {
            Err(chain.problem("no rule follows this chain"))
        })
    }

    fn link(&mut self, link: LinkWords) -> Result<(), Problem> {
        let chain = link.actions.iter().find(|action| action.name.is("chain"));
        let was_open = std::mem::replace(
            &mut self.open_chain,
            chain.map(|action| action.name.clone()),
        );
        if let (Some(_), Some(Item::Rule(rule))) = (was_open, self.items.last_mut()) {
            if let Some(id) = link.values("id").next() {
                return Err(
                    id.problem("the rule before this one ends in chain, so this one takes no id")
                );
            }
            rule.chain.push(link);
            return Ok(());
        }
        let id = link
            .values("id")
            .last()
            .ok_or_else(|| link.directive.problem("this rule has no id"))?;
        let phase = link.values("phase").last().map_or(Ok(2), phase)?;
        self.items.push(Item::Rule(RuleWords {
            id: number(id)?,
            phase,
            defaults: self
                .defaults
                .get(usize::from(phase) - 1)
                .cloned()
                .unwrap_or_default(),
            head: link,
            chain: Vec::new(),
        }));
        Ok(())
    }

    fn set_defaults(&mut self, directive: &Directive) -> Result<(), Problem> {
        let [list] = directive.exactly("a list of actions")?;
        let actions = syntax::actions(list)?;
        let own = actions
            .iter()
            .find(|action| action.name.is("phase"))
            .and_then(|a| a.value.as_ref());
        let phase = phase(own.ok_or_else(|| list.problem("default actions need a phase"))?)?;
        if let Some(defaults) = self.defaults.get_mut(usize::from(phase) - 1) {
            *defaults = actions.into();
        }
        Ok(())
    }
}

fn link(directive: &Directive) -> Result<LinkWords, Problem> {
    let (test, actions) = match directive.arguments.as_slice() {
        _ if directive.name.is("SecAction") => {
            (None, directive.exactly::<1>("a list of actions")?.first())
        }
        [targets, operator] => (Some((targets, operator)), None),
        _ => {
            let [targets, operator, actions] =
                directive.exactly("variables, an operator and actions")?;
            (Some((targets, operator)), Some(actions))
        }
    };
    let test = test.map(|(targets, operator)| Ok((syntax::targets(targets)?, operator.clone())));
    Ok(LinkWords {
        directive: directive.name.clone(),
        test: test.transpose()?,
        actions: actions.map_or(Ok(Vec::new()), syntax::actions)?,
    })
}

fn phase(word: &Word) -> Result<u8, Problem> {
    match word.text().to_ascii_lowercase().as_str() {
        "1" => Ok(1),
        "2" | "request" => Ok(2),
        "3" => Ok(3),
        "4" | "response" => Ok(4),
        "5" | "logging" => Ok(5),
        _ => Err(word.problem("a phase is 1 to 5, request, response or logging")),
    }
}

pub fn number<T: std::str::FromStr>(word: &Word) -> Result<T, Problem> {
    word.text()
        .trim()
        .parse()
        .map_err(|_| word.problem("expected a whole number in range"))
}

/// Ids and ranges such as `10 20-29`.
pub fn id_ranges(list: &Word) -> Result<Vec<RangeInclusive<u64>>, Problem> {
    let items = list
        .text()
        .split([' ', ',', '\t'])
        .filter(|item| !item.is_empty());
    let range = |item| {
        let (low, high) = list.part(item).split_once(|c| c == '-');
        let range = number(&low)?..=number(high.as_ref().unwrap_or(&low))?;
        match range.is_empty() {
            true => Err(list.part(item).problem("this range ends before it starts")),
            false => Ok(range),
        }
    };
    items.map(range).collect()
}
