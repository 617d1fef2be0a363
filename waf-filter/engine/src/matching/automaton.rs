//! The screen's Aho-Corasick automaton.
//!
//! The `aho-corasick` crate's DFA for the same literals is four times as large and slow to build,
//! and both matter here: a worker stalls while it builds one, and Envoy's own work pushes the table
//! out of the processor's cache between requests. This one has 16-bit states, numbered breadth
//! first and stored by column, so that the few states that ordinary text visits lie together.

use super::Classes;

pub const MAX_STATES: usize = 1 << 15;
/// Set in a transition to a state where a literal ends.
const MATCH: u16 = 1 << 15;
/// Where a byte's column number stands, above its class.
const COLUMN_SHIFT: u32 = 56;

#[derive(Clone, Debug)]
pub(super) struct Automaton {
    /// Per byte: its class and its column, in one word. Envoy's V8 checks the bounds of every
    /// load, so each one that is saved counts.
    bytes: Box<[u64; 256]>,
    next: Vec<u16>,
    /// Per state: where its list starts in `groups`, or 0 if no literal ends there.
    lists: Vec<u32>,
    /// Lists of groups, each after its length.
    groups: Vec<u32>,
    /// The length of the longest literal, less one.
    overlap: usize,
}

/// A state while the table is built: the literals that start with its text, and that text's length.
struct Prefix<'a> {
    literals: &'a [(Vec<u8>, Vec<u32>)],
    len: usize,
    /// The state of the longest proper suffix.
    fallback: usize,
}

impl Automaton {
    /// `literals` are sorted and in lower case. `None` if they need more than [`MAX_STATES`].
    pub fn new(literals: &[(Vec<u8>, Vec<u32>)]) -> Option<Self> {
        let states = count_states(literals.iter().map(|(literal, _)| literal.as_slice()));
        if states > MAX_STATES {
            return None;
        }
        // Column 0 serves the bytes that no literal has.
        let mut bytes = Box::new(std::array::from_fn(|byte| Classes::of_byte(byte as u8).0));
        let mut columns = 1;
        for &byte in literals.iter().flat_map(|(literal, _)| literal) {
            if bytes.get(usize::from(byte))? >> COLUMN_SHIFT == 0 {
                *bytes.get_mut(usize::from(byte))? |= columns << COLUMN_SHIFT;
                *bytes.get_mut(usize::from(byte.to_ascii_uppercase()))? |= columns << COLUMN_SHIFT;
                columns += 1;
            }
        }
        let mut automaton = Self {
            bytes,
            next: vec![0; states * columns as usize],
            lists: Vec::with_capacity(states),
            groups: vec![0],
            overlap: literals
                .iter()
                .map(|(literal, _)| literal.len().saturating_sub(1))
                .max()
                .unwrap_or(0),
        };
        automaton.fill(literals, states)?;
        for next in &mut automaton.next {
            if *automaton.lists.get(usize::from(*next))? != 0 {
                *next |= MATCH;
            }
        }
        Some(automaton)
    }

    fn fill(&mut self, literals: &[(Vec<u8>, Vec<u32>)], states: usize) -> Option<()> {
        let mut queue = vec![Prefix {
            literals,
            len: 0,
            fallback: 0,
        }];
        for state in 0..states {
            let Prefix {
                mut literals,
                len,
                fallback,
            } = *queue.get(state)?;
            for column in self.next.chunks_exact_mut(states) {
                *column.get_mut(state)? = *column.get(fallback)?;
            }
            let mut list = self.lists.get(fallback).copied().unwrap_or(0);
            if let Some(((literal, own), longer)) = literals.split_first()
                && literal.len() == len
            {
                let all = [own.as_slice(), self.list(list)].concat();
                list = self.groups.len() as u32;
                self.groups.push(all.len() as u32);
                self.groups.extend(all);
                literals = longer;
            }
            self.lists.push(list);
            for branch in literals.chunk_by(|a, b| a.0.get(len) == b.0.get(len)) {
                let byte = *branch.first()?.0.get(len)?;
                let column = (self.bytes.get(usize::from(byte))? >> COLUMN_SHIFT) as usize * states;
                let slot = self.next.get_mut(column + state)?;
                let fallback = usize::from(std::mem::replace(slot, queue.len() as u16));
                queue.push(Prefix {
                    literals: branch,
                    len: len + 1,
                    fallback,
                });
            }
        }
        Some(())
    }

    fn list(&self, start: u32) -> &[u32] {
        let from = self
            .groups
            .get(start as usize..)
            .and_then(<[u32]>::split_first);
        from.and_then(|(&len, rest)| rest.get(..len as usize))
            .unwrap_or_default()
    }

    /// Calls `found` with the groups of each literal in `value`, perhaps more than once, and returns
    /// the value's classes.
    #[inline(always)]
    pub fn scan(&self, value: &[u8], mut found: impl FnMut(&[u32])) -> Classes {
        let (bytes, next, states) = (&*self.bytes, self.next.as_slice(), self.lists.len());
        let mut classes = 0;
        let mut step = |state: &mut usize, byte: u8| {
            let entry = bytes.get(usize::from(byte)).copied().unwrap_or(0);
            classes |= entry;
            let column = (entry >> COLUMN_SHIFT) as usize * states;
            *state = next
                .get(column + *state)
                .map_or(0, |&next| usize::from(next));
        };
        // Each step waits for the load of the one before, so two halves are walked side by side.
        // They overlap by enough for any literal to lie wholly in one.
        let half = (value.len() + self.overlap).div_ceil(2).min(value.len());
        let back = value.get(value.len() - half..).unwrap_or_default();
        let mut pairs = value.iter().zip(back);
        let (mut first, mut second) = (0, 0);
        // The inner loop makes no call, so that its state stays in registers.
        while pairs.any(|(&a, &b)| {
            step(&mut first, a);
            step(&mut second, b);
            (first | second) >= MATCH.into()
        }) {
            for state in [&mut first, &mut second] {
                if *state >= MATCH.into() {
                    *state -= usize::from(MATCH);
                    found(self.list(self.lists.get(*state).copied().unwrap_or(0)));
                }
            }
        }
        Classes(classes & ((1 << COLUMN_SHIFT) - 1))
    }
}

/// The number of distinct prefixes of sorted literals, the empty one included.
pub fn count_states<'a>(sorted: impl Iterator<Item = &'a [u8]>) -> usize {
    let mut previous: &[u8] = &[];
    let new_prefixes = sorted.map(|literal| {
        let shared = literal
            .iter()
            .zip(previous)
            .take_while(|(a, b)| a == b)
            .count();
        previous = literal;
        literal.len() - shared
    });
    1 + new_prefixes.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crafted_bundles_empty_literal_overflows_nothing() {
        let automaton = Automaton::new(&[(Vec::new(), vec![0])]).unwrap();
        assert_eq!(automaton.overlap, 0);
    }

    #[test]
    fn every_literal_is_found_in_every_short_text() {
        let words = ["a;", "ab", "aba", "b;a", "bab", "baba", "bb"];
        let literals: Vec<_> = (0..)
            .zip(words)
            .map(|(n, word)| (word.into(), vec![n]))
            .collect();
        let automaton = Automaton::new(&literals).unwrap();
        for number in 0..5usize.pow(6) {
            let text: Vec<u8> = (0..6)
                .map(|at| b"abB;x"[number / 5usize.pow(at) % 5])
                .collect();
            let mut found = Vec::new();
            automaton.scan(&text, |groups| found.extend_from_slice(groups));
            let lower = text.to_ascii_lowercase();
            for (n, word) in (0..).zip(words) {
                let occurs = lower.windows(word.len()).any(|w| w == word.as_bytes());
                assert_eq!(found.contains(&n), occurs);
            }
        }
    }
}
