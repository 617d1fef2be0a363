//! The library's lazy DFAs, which find where a match starts and ends.

use std::ops::Range;

use regex_automata::hybrid::dfa::{Cache, DFA, OverlappingState};
use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_automata::{Anchored, Input, MatchKind};
use regex_syntax::hir::Hir;

use super::states::States;

const MAX_NFA: usize = 10 << 20;
/// The states of one DFA. Past it they are dropped and built again.
const STATES_EACH: usize = 1 << 20;

pub fn compile(hir: &Hir, config: thompson::Config) -> Result<NFA, String> {
    let config = config.utf8(false).nfa_size_limit(Some(MAX_NFA));
    let built = NFA::compiler().configure(config).build_from_hir(hir);
    built.map_err(|error| error.to_string())
}

pub fn without_groups() -> thompson::Config {
    NFA::config().which_captures(WhichCaptures::None)
}

/// It has no bytes to quit on and never gives up, so its searches return no error.
#[derive(Debug)]
pub struct Dfa {
    dfa: DFA,
    states: States<Cache>,
}

impl Dfa {
    pub fn forward(nfa: NFA) -> Result<Self, String> {
        Self::new(nfa, MatchKind::LeftmostFirst)
    }

    pub fn reverse(hir: &Hir) -> Result<Self, String> {
        Self::new(
            compile(hir, without_groups().reverse(true))?,
            MatchKind::All,
        )
    }

    fn new(nfa: NFA, kind: MatchKind) -> Result<Self, String> {
        let config = DFA::config()
            .match_kind(kind)
            .cache_capacity(STATES_EACH)
            .skip_cache_capacity_check(true);
        let built = DFA::builder().configure(config).build_from_nfa(nfa);
        let dfa = built.map_err(|error| error.to_string())?;
        Ok(Self {
            dfa,
            states: States::new(),
        })
    }

    fn with_states<T>(&self, search: impl FnOnce(&mut Cache) -> T) -> T {
        let size = |cache: &Cache| match cache.clear_count() {
            0 => cache.memory_usage(),
            _ => STATES_EACH,
        };
        self.states.with(
            || self.dfa.create_cache(),
            |cache| (search(cache), size(cache)),
        )
    }

    /// Where the leftmost match from `from` on ends.
    pub fn end(&self, text: &[u8], from: usize) -> Option<usize> {
        let found = self.with_states(|cache| {
            self.dfa
                .try_search_fwd(cache, &Input::new(text).range(from..))
                .ok()
        });
        Some(found??.offset())
    }

    /// For a reverse DFA: where the longest match that ends where `within` does starts.
    pub fn start(&self, text: &[u8], within: Range<usize>) -> Option<usize> {
        let input = Input::new(text).range(within).anchored(Anchored::Yes);
        let found = self.with_states(|cache| self.dfa.try_search_rev(cache, &input).ok());
        Some(found??.offset())
    }

    /// For a reverse DFA: for each position, whether a match starts there.
    pub fn starts(&self, text: &[u8]) -> Vec<bool> {
        let mut starts = vec![false; text.len() + 1];
        let (input, mut state) = (Input::new(text), OverlappingState::start());
        self.with_states(|cache| {
            while let Ok(()) = (self.dfa).try_search_overlapping_rev(cache, &input, &mut state)
                && let Some(start) = state.get_match().and_then(|m| starts.get_mut(m.offset()))
            {
                *start = true;
            }
        });
        starts
    }
}
