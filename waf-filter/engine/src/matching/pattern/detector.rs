//! A lazy DFA that tells only whether there is a match, which nearly always there is not.
//!
//! Hostile text keeps a lazy DFA building new states, so what counts is the cost of one. The
//! library's DFA must also find where a match ends, so each of its states lists, in order, every
//! thread that could start at that place: thousands, in a rule that knows every shell command. Here
//! a state lists only the threads that have taken a byte, and what fresh ones do with each byte is
//! worked out once.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;

use super::states::States;

/// A state's id is the start of its row in the table, in units of this many entries.
const UNIT: usize = 8;
const UNKNOWN: u16 = 0;
const MATCH: u16 = 1;
const DEAD: u16 = 2;
const START: u16 = 3;
/// The threads of one DFA's states. The table is bounded by its 16-bit ids.
const MAX_THREAD_BYTES: usize = 1 << 20;

/// The live threads in order, and then what assertions need to know of the byte before.
type Kernel = Arc<[u32]>;

/// What assertions tell apart.
#[derive(Clone, Copy)]
enum Before {
    Other,
    Nothing,
    Word,
    LineFeed,
    Return,
}

impl Before {
    const ALL: [Self; 5] = [
        Self::Nothing,
        Self::Other,
        Self::Word,
        Self::LineFeed,
        Self::Return,
    ];
}

#[derive(Debug)]
pub struct Detector {
    nfa: NFA,
    classes: [u8; 256],
    /// A row has an entry for each class of bytes, and one for the end of the text.
    end_class: usize,
    states: States<Table>,
}

#[derive(Debug, Default)]
struct Table {
    next: Vec<u16>,
    /// In the order of their rows.
    kernels: Vec<Kernel>,
    ids: BTreeMap<Kernel, u16>,
    /// By the byte before and the class of the next: the threads that start there and take it, or
    /// `None` if the empty text matches there.
    fresh: BTreeMap<(u32, usize), Option<Box<[u32]>>>,
    thread_bytes: usize,
}

#[derive(Default)]
struct Scratch {
    stack: Vec<StateID>,
    /// Per NFA state, the last round that reached it.
    reached: Vec<u64>,
    round: u64,
    threads: Vec<u32>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Detector {
    pub fn new(nfa: NFA) -> Self {
        Self {
            classes: std::array::from_fn(|byte| nfa.byte_classes().get(byte as u8)),
            end_class: nfa.byte_classes().alphabet_len() - 1,
            nfa,
            states: States::new(),
        }
    }

    pub fn nfa(&self) -> &NFA {
        &self.nfa
    }

    fn row_len(&self) -> usize {
        (self.end_class + 1).next_multiple_of(UNIT)
    }

    #[inline]
    pub fn is_match(&self, text: &[u8]) -> bool {
        self.run::<false>(text).is_some()
    }

    /// If there is a match: a place before which none starts, close to the first.
    pub fn near_match(&self, text: &[u8]) -> Option<usize> {
        self.run::<true>(text)
    }

    #[inline]
    fn run<const LOCATE: bool>(&self, text: &[u8]) -> Option<usize> {
        self.states.with(
            || self.empty_table(),
            |table| {
                (
                    self.search::<LOCATE>(table, text),
                    table.next.capacity() * 2 + table.thread_bytes,
                )
            },
        )
    }

    /// Its first rows are the states without a live thread.
    fn empty_table(&self) -> Table {
        let mut table = Table {
            next: vec![UNKNOWN; usize::from(START) * UNIT],
            ..Table::default()
        };
        for before in Before::ALL {
            self.add(&mut table, &[before as u32]);
        }
        table
    }

    fn search<const LOCATE: bool>(&self, table: &mut Table, text: &[u8]) -> Option<usize> {
        let first_busy = START + (Before::ALL.len() * self.row_len() / UNIT) as u16;
        let (mut state, mut rest, mut last_idle) = (START, text.iter(), 0);
        loop {
            let next = table.next.as_slice();
            let step = |state: u16, class: usize| {
                next.get(usize::from(state) * UNIT + class)
                    .copied()
                    .unwrap_or(UNKNOWN)
            };
            let (class, known, at) = loop {
                if LOCATE && state < first_busy {
                    last_idle = text.len() - rest.len();
                }
                let Some(&byte) = rest.next() else {
                    break (self.end_class, step(state, self.end_class), text.len());
                };
                let class = self
                    .classes
                    .get(usize::from(byte))
                    .map_or(0, |&class| usize::from(class));
                match step(state, class) {
                    known @ ..START => break (class, known, text.len() - rest.len() - 1),
                    known => state = known,
                }
            };
            state = if known == UNKNOWN {
                self.learn(table, state, class, text, at)
            } else {
                known
            };
            if state < START {
                return (state == MATCH).then_some(last_idle);
            }
        }
    }

    /// Works out where `state` goes on the byte at `at`, or at the end of the text.
    #[cold]
    fn learn(&self, table: &mut Table, state: u16, class: usize, text: &[u8], at: usize) -> u16 {
        let row = (usize::from(state) - usize::from(START)) * UNIT / self.row_len();
        let kernel = table.kernels.get(row).cloned().unwrap_or_default();
        let (&before, threads) = kernel.split_last().unwrap_or((&0, &[]));
        SCRATCH.with_borrow_mut(|scratch| {
            let fresh = table.fresh.entry((before, class)).or_insert_with(|| {
                let start = self.nfa.start_anchored().as_u32();
                let matches = self.advance(scratch, &[start], text, at);
                table.thread_bytes += 48 + scratch.threads.len() * 4;
                (!matches).then(|| scratch.threads.as_slice().into())
            });
            let next = match (
                fresh
                    .as_deref()
                    .filter(|_| !self.advance(scratch, threads, text, at)),
                text.get(at),
            ) {
                (None, _) => MATCH,
                (Some(_), None) => DEAD,
                (Some([]), _)
                    if scratch.threads.is_empty() && self.nfa.is_always_start_anchored() =>
                {
                    DEAD
                }
                (Some(fresh), Some(&byte)) => {
                    let threads = &mut scratch.threads;
                    threads.extend_from_slice(fresh);
                    threads.sort_unstable();
                    threads.dedup();
                    threads.push(self.before(byte) as u32);
                    let is_full = table.next.len() / UNIT > u16::MAX.into()
                        || table.thread_bytes > MAX_THREAD_BYTES;
                    match table.ids.get(threads.as_slice()) {
                        Some(&known) => known,
                        None if is_full => {
                            *table = self.empty_table();
                            return self.add(table, threads);
                        }
                        None => self.add(table, threads),
                    }
                }
            };
            if let Some(entry) = table.next.get_mut(usize::from(state) * UNIT + class) {
                *entry = next;
            }
            next
        })
    }

    fn add(&self, table: &mut Table, kernel: &[u32]) -> u16 {
        let (id, kernel) = ((table.next.len() / UNIT) as u16, Kernel::from(kernel));
        // Doubling would leave up to half of the allowance unused.
        if table.next.capacity() < table.next.len() + self.row_len() {
            table
                .next
                .reserve_exact(table.next.len() / 4 + self.row_len());
        }
        table
            .next
            .resize(table.next.len() + self.row_len(), UNKNOWN);
        table.thread_bytes += 48 + kernel.len() * 4;
        table.kernels.push(Arc::clone(&kernel));
        table.ids.insert(kernel, id);
        id
    }

    /// Leaves in `scratch.threads` what becomes of `threads` with the byte at `at`. True if one of
    /// them matches before that byte.
    fn advance(&self, scratch: &mut Scratch, threads: &[u32], text: &[u8], at: usize) -> bool {
        let Scratch {
            stack,
            reached,
            round,
            threads: taken,
        } = scratch;
        reached.resize(reached.len().max(self.nfa.states().len()), 0);
        *round += 1;
        taken.clear();
        stack.clear();
        stack.extend(
            threads
                .iter()
                .map(|&id| StateID::new_unchecked(id as usize)),
        );
        while let Some(id) = stack.pop() {
            if reached
                .get_mut(id.as_usize())
                .is_none_or(|last| std::mem::replace(last, *round) == *round)
            {
                continue;
            }
            match self.nfa.state(id) {
                State::ByteRange { trans } => {
                    taken.extend(trans.matches(text, at).then(|| trans.next.as_u32()))
                }
                State::Sparse(sparse) => {
                    taken.extend(sparse.matches(text, at).map(|next| next.as_u32()))
                }
                State::Dense(dense) => {
                    taken.extend(dense.matches(text, at).map(|next| next.as_u32()))
                }
                State::Look { look, next } if self.nfa.look_matcher().matches(*look, text, at) => {
                    stack.push(*next)
                }
                State::Union { alternates } => stack.extend_from_slice(alternates),
                State::BinaryUnion { alt1, alt2 } => stack.extend([alt1, alt2]),
                State::Capture { next, .. } => stack.push(*next),
                State::Look { .. } | State::Fail => {}
                State::Match { .. } => return true,
            }
        }
        false
    }

    /// The NFA's classes of bytes keep apart whatever its assertions do.
    fn before(&self, byte: u8) -> Before {
        let looks = self.nfa.look_set_any();
        match byte {
            b'\n' if looks.contains_anchor_line() => Before::LineFeed,
            b'\r' if looks.contains_anchor_crlf() => Before::Return,
            b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' if looks.contains_word() => Before::Word,
            _ => Before::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use regex_automata::nfa::thompson::pikevm::PikeVM;

    use super::*;

    fn engines(source: &str) -> (Detector, PikeVM) {
        let mut builder = PikeVM::builder();
        builder
            .syntax(crate::matching::Pattern::syntax())
            .thompson(NFA::config().utf8(false));
        let reference = builder.build(source).unwrap();
        (Detector::new(reference.get_nfa().clone()), reference)
    }

    #[test]
    fn it_agrees_with_the_librarys_simulation_on_every_short_text() {
        let sources = [
            "",
            "^$",
            "a*b",
            "^a|b$",
            r"\bab?\b",
            r"a\B.",
            r"(?m)^b+$",
            r"(?:^| )(?:aa|ab) *\n",
            r"^(?:a|\s)+b",
            r"[^a]{3}",
        ];
        for source in sources {
            let (detector, reference) = engines(source);
            let mut cache = reference.create_cache();
            for (len, number) in (0..=5).flat_map(|len| (0..4usize.pow(len)).map(move |n| (len, n)))
            {
                let text: Vec<u8> = (0..len)
                    .map(|at| b"ab \n"[number / 4usize.pow(at) % 4])
                    .collect();
                let start = reference.find(&mut cache, &text).map(|found| found.start());
                assert_eq!(
                    detector.is_match(&text),
                    start.is_some(),
                    "{source} on {text:?}"
                );
                assert!(detector.near_match(&text) <= start, "{source} on {text:?}");
            }
        }
    }

    #[test]
    fn a_table_that_fills_up_in_mid_search_loses_no_thread() {
        let (detector, _) = engines("^x.*a[ab]{16}c");
        let bits = (0..4000u32)
            .flat_map(|n| (0..16).map(move |at| b"ab"[(n.wrapping_mul(40503) >> at) as usize & 1]));
        let text: Vec<u8> = b"x".iter().copied().chain(bits).collect();
        assert!(detector.is_match(&[&text[..], b"abbbbbbbbbbbbbbbbc"].concat()));
        assert!(!detector.is_match(&[&text[..], b"bbbbbbbbbbbbbbbbbc"].concat()));
    }
}
