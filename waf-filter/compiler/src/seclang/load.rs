//! Reads a profile's directives in order, into settings and a list of rules that later directives
//! may still change.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::defaults::Defaults;
use super::settings::{self, Configured};
use super::syntax::{self, Directive, Word};
use super::words::{LinkWords, RuleWords, number, phase};
use super::{Compiler, sections};
use crate::files::{beside, is_absent};
use crate::problem::At;
use crate::{Problem, crs};

const MAX_INCLUDE_DEPTH: usize = 16;
/// Of files that a profile has included before. A few lines could otherwise stand for billions.
const MAX_REPEATED_MIB: usize = 16;
/// What even the shortest of them counts for.
const LEAST_REPEATED: usize = 1 << 10;

#[derive(Clone, Debug)]
pub enum Item {
    Rule(RuleWords),
    Marker(String),
}

#[derive(Default)]
pub struct RuleList {
    pub configured: Configured,
    pub items: Vec<Item>,
    /// Directives that remove or update rules, each with the number of items before it.
    pub amendments: Vec<(usize, Directive)>,
    /// Whether one of them names the rule that acts on the anomaly score, and switches it off.
    pub is_score_ignored: bool,
    pub empty_files: Vec<String>,
    defaults: Defaults,
    included: BTreeSet<String>,
    repeated_bytes: usize,
    /// The `chain` action that waits for its rule.
    open_chain: Option<Word>,
    /// That chain has a link that cannot run, so its other links go too.
    is_chain_dropped: bool,
}

impl Compiler<'_> {
    /// Loads the files that `pattern` names. `blame` places a failure to read them.
    pub(super) fn include(
        &mut self,
        loaded: &mut RuleList,
        pattern: &str,
        (at, depth): (&At, usize),
        blame: &dyn Fn(String) -> Problem,
    ) -> Result<(), Problem> {
        let paths = self.files.expand(pattern);
        let is_missing = |path: &String| self.files.read(path).is_err_and(|e| is_absent(&e));
        if crs::is_installed_path(pattern) && paths.first().is_none_or(is_missing) {
            return Err(blame(format!(
                "{pattern:?} is not installed; run `redan rules install`, and for a filter's JSON `redan export`"
            )));
        }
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
            if !loaded.included.insert(path.clone()) {
                loaded.repeated_bytes += self
                    .files
                    .read(&path)
                    .map_or(0, str::len)
                    .max(LEAST_REPEATED);
                if loaded.repeated_bytes > MAX_REPEATED_MIB << 20 {
                    return Err(blame(format!(
                        "{path:?} is included too often: repeated files may add {MAX_REPEATED_MIB} MiB to a profile"
                    )));
                }
            }
            // Rule sets ship files of comments alone, but one with nothing in it has been cut.
            if self
                .files
                .read(&path)
                .is_ok_and(|text| text.trim().is_empty())
            {
                self.warn(blame(format!("{path:?} is empty")));
                loaded.empty_files.push(path.clone());
            }
            self.parsed.insert(path, Rc::clone(&directives));
            self.directives(loaded, &directives, (at, depth))?;
        }
        Ok(())
    }

    pub(super) fn directives(
        &mut self,
        loaded: &mut RuleList,
        directives: &[Directive],
        (at, depth): (&At, usize),
    ) -> Result<(), Problem> {
        for (index, directive) in directives.iter().enumerate() {
            let name = directive.name.text().to_ascii_lowercase();
            if !matches!(name.as_str(), "secrule" | "secaction" | "secrulescript") {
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
                "secrulescript" => {
                    let dropped = loaded.drop_chain(directive)?;
                    self.warn(directive.name.problem(format!(
                        "SecRuleScript has no effect{dropped}: Lua cannot run inside the filter"
                    )));
                }
                "secmarker" => {
                    let [marker] = directive.exactly("a name")?;
                    loaded.items.push(Item::Marker(marker.text().to_owned()));
                }
                "secdefaultaction" => loaded.defaults.set(directive)?,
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
                _ if name.starts_with("secruleremoveby") || name.starts_with("secruleupdate") => {
                    (loaded.amendments).push((loaded.items.len(), directive.clone()));
                }
                _ if name.starts_with('<') => {
                    let inside = directives.get(index + 1..).unwrap_or_default();
                    return Err(sections::advice(directive, inside));
                }
                _ => {
                    if let Some(warning) = loaded.configured.set(directive)? {
                        self.warn(warning);
                    }
                    self.objections.extend(settings::zero_limit(directive));
                }
            }
        }
        loaded.expect_no_chain()
    }
}

impl LinkWords {
    pub fn has(&self, action: &str) -> bool {
        self.actions.iter().any(|own| own.name.is(action))
    }

    pub fn values<'a>(&'a self, action: &'a str) -> impl Iterator<Item = &'a Word> {
        self.actions
            .iter()
            .filter(move |a| a.name.is(action))
            .filter_map(|a| a.value.as_ref())
    }
}

impl RuleWords {
    /// Whether this is the rule that turns an anomaly score into a refusal.
    pub fn acts_on_score(&self) -> bool {
        self.reads_score() && (self.head.has("deny") || self.head.has("drop"))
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

impl RuleList {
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

    /// Leaves out the rule of which `script` is a link, as its other links alone would match too much.
    /// Returns the words that say so.
    fn drop_chain(&mut self, script: &Directive) -> Result<String, Problem> {
        let actions = script.arguments.get(1).map(syntax::actions).transpose()?;
        let chain = actions
            .into_iter()
            .flatten()
            .find(|own| own.name.is("chain"));
        let was_open = std::mem::replace(&mut self.open_chain, chain.map(|own| own.name));
        let was_dropped = std::mem::replace(&mut self.is_chain_dropped, self.open_chain.is_some());
        Ok(
            match self.items.pop_if(|_| was_open.is_some() && !was_dropped) {
                Some(Item::Rule(rule)) => format!(", and rule {} never matches", rule.id),
                _ if self.is_chain_dropped => ", and its chain never matches".to_owned(),
                _ => String::new(),
            },
        )
    }

    fn link(&mut self, link: LinkWords) -> Result<(), Problem> {
        let chain = link.actions.iter().find(|action| action.name.is("chain"));
        let was_open = std::mem::replace(
            &mut self.open_chain,
            chain.map(|action| action.name.clone()),
        );
        if self.is_chain_dropped {
            self.is_chain_dropped = self.open_chain.is_some();
            return Ok(());
        }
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
        let phase = link.values("phase").last().map(phase).transpose()?;
        let phase = phase.or_else(|| self.defaults.implied_phase(&link));
        self.items.push(Item::Rule(RuleWords {
            id: number(id)?,
            phase,
            defaults: self.defaults.for_rule(&link, phase),
            head: link,
            chain: Vec::new(),
        }));
        Ok(())
    }

    /// Call it once all directives are read.
    pub fn complete_defaults(&mut self) {
        for item in &mut self.items {
            if let Item::Rule(rule) = item {
                self.defaults.complete(rule);
            }
        }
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
