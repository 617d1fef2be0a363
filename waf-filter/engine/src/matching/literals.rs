//! A list of literals, searched all at once without regard to ASCII case.

use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Literals {
    list: Vec<Vec<u8>>,
    #[serde(skip)]
    automaton: OnceLock<Option<AhoCorasick>>,
}

impl Literals {
    pub fn new(list: Vec<Vec<u8>>) -> Self {
        Self {
            list,
            automaton: OnceLock::new(),
        }
    }

    pub fn list(&self) -> &[Vec<u8>] {
        &self.list
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The match that ends first.
    pub fn find(&self, text: &[u8]) -> Option<Range<usize>> {
        if self.list.is_empty() {
            return None;
        }
        let build = || {
            AhoCorasick::builder()
                .ascii_case_insensitive(true)
                .build(&self.list)
                .ok()
        };
        let found = self.automaton.get_or_init(build).as_ref()?.try_find(text);
        found.ok().flatten().map(|found| found.range())
    }
}
