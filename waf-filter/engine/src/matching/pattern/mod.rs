//! A regular expression over bytes. Matching takes linear time.

mod detector;
mod dfa;
mod groups;
mod states;

use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::util::syntax;
use regex_syntax::hir::Hir;
use serde::{Deserialize, Serialize};

use super::pcre::{self, Backtracker, PcreError, Program};
use detector::Detector;
use dfa::Dfa;
use groups::Groups;

/// Rules read groups 0 to 9 only.
const MAX_GROUPS: usize = 10;

type Captures = Vec<Option<Range<usize>>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Syntax {
    Regex(String),
    Pcre(Vec<u8>),
}

/// Compiled on first use: most patterns never get past the screen, and compiling them all would
/// stall a worker on every reload.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pattern {
    source: Syntax,
    #[serde(skip)]
    outline: OnceLock<String>,
    #[serde(skip)]
    engines: OnceLock<Option<Box<Engines>>>,
}

/// Most searches fail, and need only the first of these.
#[derive(Debug)]
struct Engines {
    detector: Detector,
    /// Where there is one, the automata match the outline and this has the last word.
    program: Option<Program>,
    has_groups: bool,
    forward: OnceLock<Option<Box<Dfa>>>,
    reverse: OnceLock<Option<Box<Dfa>>>,
    groups: OnceLock<Option<Box<Groups>>>,
}

impl Clone for Pattern {
    fn clone(&self) -> Self {
        Self::of(self.source.clone())
    }
}

impl Pattern {
    /// `source` is in the syntax of the `regex` crate, with Unicode off.
    pub fn new(source: String) -> Self {
        Self::of(Syntax::Regex(source))
    }

    /// PCRE over bytes, where a dot matches every byte and `$` only the very end.
    pub fn from_pcre(source: &[u8]) -> Result<Self, PcreError> {
        pcre::parse(source)?;
        Ok(Self::of(Syntax::Pcre(source.into())))
    }

    fn of(source: Syntax) -> Self {
        Self {
            source,
            outline: OnceLock::new(),
            engines: OnceLock::new(),
        }
    }

    pub fn syntax() -> syntax::Config {
        syntax::Config::new().unicode(false).utf8(false)
    }

    /// A regex in the syntax of [`Self::new`] that matches at least wherever this pattern does.
    pub fn outline(&self) -> &str {
        match &self.source {
            Syntax::Regex(source) => source,
            Syntax::Pcre(source) => self.outline.get_or_init(|| {
                let mut outline = String::new();
                if let Ok(node) = pcre::parse(source) {
                    node.write_outline(&mut outline);
                }
                outline
            }),
        }
    }

    /// Whether the pattern needs the backtracker. A text that uses up its budget counts as a match.
    pub fn backtracks(&self) -> bool {
        matches!(&self.source, Syntax::Pcre(s) if pcre::parse(s).is_ok_and(|n| n.backtracks()))
    }

    /// The compiler calls this on users' patterns, so that a plan holds none that fails.
    pub fn validate(&self) -> Result<(), String> {
        let (hir, _) = self.translate()?;
        Dfa::forward(dfa::compile(&hir, dfa::without_groups())?)?;
        Dfa::reverse(&hir)?;
        if hir.properties().explicit_captures_len() > 0 {
            Groups::new(&hir)?;
        }
        Ok(())
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.decide(text).unwrap_or(true)
    }

    /// Whether it matches, or `None` if the backtracker's budget ran out.
    pub fn decide(&self, text: &[u8]) -> Option<bool> {
        let Some(engines) = self.engines().filter(|e| e.detector.is_match(text)) else {
            return Some(false);
        };
        match &engines.program {
            Some(program) => {
                (self.backtrack(engines, program, text, None).ok()).map(|m| m.is_some())
            }
            None => Some(true),
        }
    }

    pub fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        self.search(text, None)
    }

    /// Replaces `out` with the whole match and each group that the pattern has, up to group 9.
    /// Without a match it is left empty.
    pub fn captures(&self, text: &[u8], out: &mut Captures) -> bool {
        out.clear();
        let Some(whole) = self.search(text, Some(out)) else {
            return false;
        };
        out.truncate(MAX_GROUPS - 1);
        out.insert(0, Some(whole));
        true
    }

    /// Adds the groups from 1 on to `out`.
    fn search(&self, text: &[u8], out: Option<&mut Captures>) -> Option<Range<usize>> {
        let engines = self.engines()?;
        let from = engines.detector.near_match(text)?;
        if let Some(program) = &engines.program {
            // Otherwise padding would hide an attack.
            let found = self.backtrack(engines, program, text, out);
            return found.unwrap_or_else(|start| Some(start..text.len()));
        }
        let nfa = engines.detector.nfa();
        let forward = engines
            .forward
            .get_or_init(|| Dfa::forward(nfa.clone()).ok().map(Box::new));
        let end = forward.as_ref()?.end(text, from)?;
        let start = match nfa.is_always_start_anchored() {
            true => 0,
            false => self.reverse(engines)?.start(text, from..end)?,
        };
        if let Some(out) = out.filter(|_| engines.has_groups) {
            let groups = self.later(&engines.groups, Groups::new)?;
            groups.read(text, start..end, out);
        }
        Some(start..end)
    }

    /// Tries only the places where the outline starts to match, so that the rest of a long text
    /// costs none of the budget. The error is the place at which that ran out.
    fn backtrack(
        &self,
        engines: &Engines,
        program: &Program,
        text: &[u8],
        out: Option<&mut Captures>,
    ) -> Result<Option<Range<usize>>, usize> {
        let starts = self.reverse(engines).ok_or(0usize)?.starts(text);
        let mut backtracker = Backtracker::new(program, text);
        for start in (0..=text.len()).filter(|&at| starts.get(at) == Some(&true)) {
            match backtracker.match_at(start) {
                Ok(None) => {}
                Ok(Some(end)) => {
                    if let Some(out) = out {
                        out.extend(backtracker.groups());
                    }
                    return Ok(Some(start..end));
                }
                Err(_exhausted) => return Err(start),
            }
        }
        Ok(None)
    }

    fn translate(&self) -> Result<(Hir, Option<Program>), String> {
        match &self.source {
            Syntax::Regex(source) => {
                let hir = syntax::parse_with(source, &Self::syntax());
                Ok((hir.map_err(|error| error.to_string())?, None))
            }
            Syntax::Pcre(source) => {
                let node = pcre::parse(source).map_err(|error| error.to_string())?;
                let program = node.backtracks().then(|| Program::new(&node));
                Ok((node.to_hir(), program.transpose()?))
            }
        }
    }

    fn engines(&self) -> Option<&Engines> {
        let build = || {
            let (hir, program) = self.translate().ok()?;
            Some(Box::new(Engines {
                detector: Detector::new(dfa::compile(&hir, dfa::without_groups()).ok()?),
                forward: OnceLock::new(),
                program,
                has_groups: hir.properties().explicit_captures_len() > 0,
                reverse: OnceLock::new(),
                groups: OnceLock::new(),
            }))
        };
        self.engines.get_or_init(build).as_deref()
    }

    fn reverse<'a>(&self, engines: &'a Engines) -> Option<&'a Dfa> {
        self.later(&engines.reverse, Dfa::reverse)
    }

    /// Parses the source again: keeping the tree would take more memory than the automaton does.
    fn later<'a, T>(
        &self,
        place: &'a OnceLock<Option<Box<T>>>,
        build: fn(&Hir) -> Result<T, String>,
    ) -> Option<&'a T> {
        let build = || build(&self.translate().ok()?.0).ok().map(Box::new);
        place.get_or_init(build).as_deref()
    }
}
