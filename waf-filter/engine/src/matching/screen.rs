//! One pass over a value that rules out most patterns.
//!
//! The compiler derives from each pattern a [`Condition`] that every match satisfies: literals
//! that must occur, and classes of bytes. One Aho-Corasick pass notes which do occur. Each
//! condition is watched through its rarest parts, so that it costs nothing until one shows up.

use aho_corasick::Anchored;
use aho_corasick::automaton::Automaton;
use aho_corasick::dfa::DFA;
use serde::{Deserialize, Serialize};

use super::bits::ones;
use super::{Bits, Classes};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    /// The value holds a byte of one of these classes.
    Class(Classes),
    /// The value holds a literal of this group.
    Group(u32),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// What must be seen before a pattern's condition is worth evaluating.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watch {
    /// Patterns that nothing rules out.
    pub always: Bits,
    /// Patterns by the number of a class.
    pub by_class: Vec<Bits>,
    /// Patterns by the number of a group.
    pub by_group: Vec<Vec<u32>>,
}

/// A [`Screen`] as it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScreenData {
    /// Each literal, in lower case, with the groups that it belongs to.
    pub literals: Vec<(Vec<u8>, Vec<u32>)>,
    /// Per pattern: the least length of a match, and its condition.
    pub conditions: Vec<(u32, Condition)>,
    pub watch: Watch,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ScreenData")]
pub struct Screen {
    data: ScreenData,
    automaton: DFA,
    /// The classes that some pattern watches.
    watched: Classes,
}

impl TryFrom<ScreenData> for Screen {
    type Error = aho_corasick::BuildError;

    fn try_from(data: ScreenData) -> Result<Self, Self::Error> {
        let automaton = DFA::builder()
            .ascii_case_insensitive(true)
            .prefilter(false)
            .build(data.literals.iter().map(|(literal, _)| literal))?;
        let by_class = data.watch.by_class.iter().take(64).enumerate();
        let watched = by_class.fold(0, |set, (n, bits)| set | u64::from(!bits.is_empty()) << n);
        Ok(Self {
            data,
            automaton,
            watched: Classes(watched),
        })
    }
}

impl Serialize for Screen {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.data.serialize(out)
    }
}

/// What one pass saw in a value. It is kept between values for its memory.
#[derive(Debug, Default)]
pub struct Sighting {
    pub classes: Classes,
    len: usize,
    literals: Bits,
    literal_list: Vec<u32>,
    groups: Bits,
    /// Patterns that watch one of `groups`.
    alerted: Bits,
}

impl Screen {
    pub fn scan(&self, value: &[u8], seen: &mut Sighting) {
        self.forget(seen);
        let mut classes = Classes::NONE;
        if let Ok(mut state) = self.automaton.start_state(Anchored::No) {
            for &byte in value {
                classes |= Classes::of_byte(byte);
                state = self.automaton.next_state(Anchored::No, state, byte);
                if self.automaton.is_special(state) {
                    self.note_matches(state, seen);
                }
            }
        }
        seen.classes = classes;
        seen.len = value.len();
    }

    #[inline(never)]
    fn note_matches(&self, state: aho_corasick::automaton::StateID, seen: &mut Sighting) {
        if !self.automaton.is_match(state) {
            return;
        }
        for index in 0..self.automaton.match_len(state) {
            let literal = self.automaton.match_pattern(state, index).as_usize();
            if !seen.literals.insert(literal) {
                continue;
            }
            seen.literal_list.push(literal as u32);
            for group in self.groups_of(literal) {
                seen.groups.insert(group);
                for &pattern in self.data.watch.by_group.get(group).into_iter().flatten() {
                    seen.alerted.insert(pattern as usize);
                }
            }
        }
    }

    #[inline]
    fn forget(&self, seen: &mut Sighting) {
        if seen.literal_list.is_empty() {
            return;
        }
        for literal in seen.literal_list.drain(..) {
            seen.literals.remove(literal as usize);
            self.groups_of(literal as usize)
                .for_each(|group| seen.groups.remove(group));
        }
        seen.alerted.clear();
    }

    fn groups_of(&self, literal: usize) -> impl Iterator<Item = usize> {
        let groups = self.data.literals.get(literal).map(|(_, groups)| groups);
        groups.into_iter().flatten().map(|&group| group as usize)
    }

    /// Calls `visit` with each of the `wanted` patterns that may match the value, in order.
    #[inline]
    pub fn candidates(&self, seen: &Sighting, wanted: &Bits, mut visit: impl FnMut(usize)) {
        let watch = &self.data.watch;
        for (index, &wanted) in wanted.words().iter().enumerate() {
            let mut alerted = watch.always.word(index) | seen.alerted.word(index);
            for class in ones(seen.classes.0 & self.watched.0) {
                alerted |= watch.by_class.get(class).map_or(0, |bits| bits.word(index));
            }
            for pattern in ones(alerted & wanted).map(|bit| index * 64 + bit) {
                let entry = self.data.conditions.get(pattern);
                if entry.is_none_or(|(len, test)| seen.len >= *len as usize && test.holds(seen)) {
                    visit(pattern);
                }
            }
        }
    }
}

impl Condition {
    #[inline]
    fn holds(&self, seen: &Sighting) -> bool {
        match self {
            Self::Class(classes) => seen.classes.meets(*classes),
            Self::Group(group) => seen.groups.contains(*group as usize),
            Self::All(parts) => !Self::any_is(false, parts, seen),
            Self::Any(parts) => Self::any_is(true, parts, seen),
        }
    }

    fn any_is(outcome: bool, parts: &[Self], seen: &Sighting) -> bool {
        parts.iter().any(|part| part.holds(seen) == outcome)
    }
}
