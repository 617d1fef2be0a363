//! Lazy DFAs whose states share one allowance of memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use regex_automata::hybrid::dfa::{Cache, DFA, OverlappingState};
use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_automata::{Anchored, Input, MatchKind};
use regex_syntax::hir::Hir;

const MAX_NFA: usize = 10 << 20;
/// The states of one DFA. Past it they are dropped and built again.
const STATES_EACH: usize = 2 << 20;
/// The states of all DFAs together. Past it all are dropped, and those in use come back.
const STATES_IN_ALL: usize = 6 << 20;

static USED: AtomicUsize = AtomicUsize::new(0);
static EVERY_DFA: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

type Shared = Mutex<Option<States>>;

#[derive(Debug)]
struct States {
    cache: Cache,
    /// What this adds to [`USED`]: its peak, since a cache that starts afresh frees nothing.
    counted: usize,
}

impl Drop for States {
    fn drop(&mut self) {
        USED.fetch_sub(self.counted, Relaxed);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
fn drop_all_states() {
    for shared in lock(&EVERY_DFA).iter().filter_map(Weak::upgrade) {
        if let Ok(mut states) = shared.try_lock() {
            *states = None;
        }
    }
}

pub fn compile(hir: &Hir, config: thompson::Config) -> Result<NFA, String> {
    let config = config.utf8(false).nfa_size_limit(Some(MAX_NFA));
    let built = NFA::compiler().configure(config).build_from_hir(hir);
    built.map_err(|error| error.to_string())
}

/// It has no bytes to quit on and never gives up, so its searches return no error.
#[derive(Debug)]
pub struct Dfa {
    dfa: DFA,
    states: Arc<Shared>,
}

impl Dfa {
    pub fn forward(hir: &Hir) -> Result<Self, String> {
        Self::new(hir, NFA::config(), MatchKind::LeftmostFirst)
    }

    pub fn reverse(hir: &Hir) -> Result<Self, String> {
        Self::new(hir, NFA::config().reverse(true), MatchKind::All)
    }

    fn new(hir: &Hir, config: thompson::Config, kind: MatchKind) -> Result<Self, String> {
        let nfa = compile(hir, config.which_captures(WhichCaptures::None))?;
        let config = DFA::config()
            .match_kind(kind)
            .cache_capacity(STATES_EACH)
            .skip_cache_capacity_check(true);
        let built = DFA::builder().configure(config).build_from_nfa(nfa);
        let dfa = built.map_err(|error| error.to_string())?;
        let states = Arc::default();
        let mut every = lock(&EVERY_DFA);
        if every.len() == every.capacity() {
            every.retain(|shared| shared.strong_count() > 0);
        }
        every.push(Arc::downgrade(&states));
        Ok(Self { dfa, states })
    }

    #[inline]
    fn with_states<T>(&self, search: impl FnOnce(&mut Cache) -> T) -> T {
        let mut guard = lock(&self.states);
        let states = guard.get_or_insert_with(|| States {
            cache: self.dfa.create_cache(),
            counted: 0,
        });
        let result = search(&mut states.cache);
        let size = match states.cache.clear_count() {
            0 => states.cache.memory_usage(),
            _ => STATES_EACH,
        };
        if size > states.counted {
            let growth = size - std::mem::replace(&mut states.counted, size);
            if USED.fetch_add(growth, Relaxed) + growth > STATES_IN_ALL {
                drop_all_states();
            }
        }
        result
    }

    pub fn is_anchored(&self) -> bool {
        self.dfa.get_nfa().is_always_start_anchored()
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.search(&Input::new(text).earliest(true)).is_some()
    }

    /// Where the leftmost match ends.
    pub fn end(&self, text: &[u8]) -> Option<usize> {
        self.search(&Input::new(text))
    }

    fn search(&self, input: &Input) -> Option<usize> {
        let found = self.with_states(|cache| self.dfa.try_search_fwd(cache, input).ok());
        Some(found??.offset())
    }

    /// For a reverse DFA: where the longest match that ends at `end` starts.
    pub fn start(&self, text: &[u8], end: usize) -> Option<usize> {
        let input = Input::new(text).range(..end).anchored(Anchored::Yes);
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
