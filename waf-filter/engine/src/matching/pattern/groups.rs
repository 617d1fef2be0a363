//! Finding the groups within a known match.

use std::cell::RefCell;
use std::ops::Range;

use regex_automata::nfa::thompson::NFA;
use regex_automata::nfa::thompson::backtrack::{BoundedBacktracker, Cache};
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::{Anchored, Input};
use regex_syntax::hir::Hir;

use super::{Captures, MAX_GROUPS, dfa};

thread_local! {
    /// One for all patterns, since it holds nothing between searches.
    static SCRATCH: RefCell<Option<Cache>> = const { RefCell::new(None) };
}

/// Both engines take linear time. The first is faster, but its memory limits it to short matches.
#[derive(Debug)]
pub struct Groups {
    short: BoundedBacktracker,
    long: PikeVM,
}

impl Groups {
    pub fn new(hir: &Hir) -> Result<Self, String> {
        let nfa = dfa::compile(hir, NFA::config())?;
        Ok(Self {
            short: BoundedBacktracker::new_from_nfa(nfa.clone()).map_err(|e| e.to_string())?,
            long: PikeVM::new_from_nfa(nfa).map_err(|error| error.to_string())?,
        })
    }

    /// Adds the groups from 1 on to `out`.
    pub fn read(&self, text: &[u8], whole: Range<usize>, out: &mut Captures) {
        let input = Input::new(text).range(whole).anchored(Anchored::Yes);
        let mut slots = [None; 2 * MAX_GROUPS];
        let count = self.long.get_nfa().group_info().slot_len();
        let slots = slots.get_mut(..count.min(2 * MAX_GROUPS));
        let slots = slots.unwrap_or_default();
        let too_long = SCRATCH.with_borrow_mut(|scratch| {
            let cache = scratch.get_or_insert_with(|| self.short.create_cache());
            cache.reset(&self.short);
            self.short.try_search_slots(cache, &input, slots).is_err()
        });
        if too_long {
            (self.long).search_slots(&mut self.long.create_cache(), &input, slots);
        }
        let groups = slots.as_chunks().0.iter().skip(1);
        out.extend(groups.map(|&[start, end]| Some(start?.get()..end?.get())));
    }
}
