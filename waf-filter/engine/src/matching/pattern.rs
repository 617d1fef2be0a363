//! A regular expression over bytes. Matching takes linear time.

use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::meta::{BuildError, Regex};
use regex_automata::util::syntax;
use serde::{Deserialize, Serialize};

/// The lazy DFA's states, per pattern and direction. Past it they are dropped and built again.
const STATE_CACHE: usize = 512 * 1024;

/// Compiled on first use: most patterns never get past the screen, and compiling them all would
/// stall a worker on every reload.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pattern {
    source: String,
    #[serde(skip)]
    regex: OnceLock<Option<Regex>>,
}

impl Pattern {
    /// `source` is in the syntax of the `regex` crate, with Unicode off.
    pub fn new(source: String) -> Self {
        Self {
            source,
            regex: OnceLock::new(),
        }
    }

    pub fn syntax() -> syntax::Config {
        syntax::Config::new().unicode(false).utf8(false)
    }

    /// The compiler calls this on users' patterns, so that a plan holds none that fails.
    pub fn build(&self) -> Result<Regex, Box<BuildError>> {
        let config = Regex::config()
            .utf8_empty(false)
            .hybrid_cache_capacity(STATE_CACHE)
            // The screen has already looked for literals.
            .auto_prefilter(false)
            .onepass(false);
        let mut builder = Regex::builder();
        builder.configure(config).syntax(Self::syntax());
        builder.build(&self.source).map_err(Box::new)
    }

    fn regex(&self) -> Option<&Regex> {
        self.regex.get_or_init(|| self.build().ok()).as_ref()
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    pub fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        self.regex()?.find(text).map(|found| found.range())
    }
}
