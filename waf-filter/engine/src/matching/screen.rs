//! One pass over a value that rules out most patterns.
//!
//! The compiler derives from each pattern what every match must hold: literals, and classes of
//! bytes. One Aho-Corasick pass notes which of them occur. Each way to satisfy a pattern is a
//! [`Term`], filed under its rarest part, so that it costs nothing until that part shows up.

use serde::{Deserialize, Serialize};

use super::automaton::Automaton;
use super::bits::ones;
use super::{Bits, Classes};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Condition {
    /// The value holds a byte of one of these classes.
    Class(Classes),
    /// The value holds a literal of this group.
    Group(u32),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// What else a value needs for a pattern, once the part that the term is filed under was seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub pattern: u32,
    pub least_len: u32,
    pub most_len: u32,
    /// A byte of each.
    pub classes: [Classes; 3],
    /// Indexes of further conditions.
    pub conditions: Vec<u32>,
}

/// A [`Screen`] as it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScreenData {
    /// Each literal, sorted and in lower case, with the groups that it belongs to.
    pub literals: Vec<(Vec<u8>, Vec<u32>)>,
    pub conditions: Vec<Condition>,
    pub by_group: Vec<Vec<Term>>,
    /// By the number of a class.
    pub by_class: Vec<Vec<Term>>,
    /// Terms with no part to be filed under.
    pub always: Vec<Term>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ScreenData")]
pub struct Screen {
    data: ScreenData,
    automaton: Automaton,
    /// The classes that have terms.
    watched: Classes,
}

impl TryFrom<ScreenData> for Screen {
    type Error = &'static str;

    fn try_from(data: ScreenData) -> Result<Self, Self::Error> {
        let automaton = Automaton::new(&data.literals).ok_or("the screen has too many literals")?;
        let by_class = data.by_class.iter().take(64).enumerate();
        let watched = by_class.fold(0, |set, (n, terms)| set | u64::from(!terms.is_empty()) << n);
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
    /// The patterns that may match, in no order.
    pub candidates: Vec<u32>,
    candidate_set: Bits,
    groups: Vec<u32>,
    group_set: Bits,
}

impl Sighting {
    #[inline(never)]
    fn note(&mut self, groups: &[u32]) {
        for &group in groups {
            if self.group_set.insert(group as usize) {
                self.groups.push(group);
            }
        }
    }
}

impl Screen {
    /// Finds those of the `wanted` patterns that may match `value`.
    #[inline]
    pub fn scan(&self, value: &[u8], wanted: &Bits, seen: &mut Sighting) {
        while let Some(pattern) = seen.candidates.pop() {
            seen.candidate_set.remove(pattern as usize);
        }
        while let Some(group) = seen.groups.pop() {
            seen.group_set.remove(group as usize);
        }
        let classes = self.automaton.scan(value, |groups| seen.note(groups));
        seen.classes = classes;

        self.try_terms(&self.data.always, value.len(), wanted, seen);
        for terms in ones(classes.0 & self.watched.0).filter_map(|n| self.data.by_class.get(n)) {
            self.try_terms(terms, value.len(), wanted, seen);
        }
        for position in 0..seen.groups.len() {
            let group = seen.groups.get(position);
            if let Some(terms) = group.and_then(|&group| self.data.by_group.get(group as usize)) {
                self.try_terms(terms, value.len(), wanted, seen);
            }
        }
    }

    #[inline(always)]
    fn try_terms(&self, terms: &[Term], len: usize, wanted: &Bits, seen: &mut Sighting) {
        let classes = seen.classes | Classes::ANY_VALUE;
        for term in terms {
            let [a, b, c] = term.classes;
            if classes.meets(a) & classes.meets(b) & classes.meets(c)
                && (term.least_len..=term.most_len).contains(&(len as u32))
            {
                self.try_term(term, wanted, seen);
            }
        }
    }

    fn try_term(&self, term: &Term, wanted: &Bits, seen: &mut Sighting) {
        let pattern = term.pattern as usize;
        if wanted.contains(pattern) && !seen.candidate_set.contains(pattern) {
            let conditions = term.conditions.iter();
            let mut conditions = conditions.filter_map(|&n| self.data.conditions.get(n as usize));
            if conditions.all(|condition| condition.holds(seen)) {
                seen.candidate_set.insert(pattern);
                seen.candidates.push(term.pattern);
            }
        }
    }
}

impl Condition {
    #[inline(always)]
    fn holds(&self, seen: &Sighting) -> bool {
        match self {
            Self::Class(classes) => seen.classes.meets(*classes),
            Self::Group(group) => seen.group_set.contains(*group as usize),
            Self::All(parts) => !Self::any_is(false, parts, seen),
            Self::Any(parts) => Self::any_is(true, parts, seen),
        }
    }

    fn any_is(outcome: bool, parts: &[Self], seen: &Sighting) -> bool {
        parts.iter().any(|part| part.holds(seen) == outcome)
    }
}
