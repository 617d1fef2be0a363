//! Derives from a regular expression what every match must hold.
//!
//! The walk goes left to right with a set of *tails*: strings, one of which ends any match so far.
//! Literals extend the tails. Where they cannot be extended, they become a [`Need`] and start anew.

use std::collections::BTreeSet;

use redan_engine::matching::Classes;
use regex_syntax::hir::{Class, Hir, HirKind, Repetition};

use super::need::Need;

/// Longer literals are hardly rarer, and make the automaton larger.
pub const MAX_LITERAL: usize = 7;
/// The most tails that are carried on.
const MAX_TAILS: usize = 16;
/// The largest class whose bytes extend the tails.
const MAX_CLASS: usize = 3;

type Tails = BTreeSet<Vec<u8>>;

pub fn need_of(hir: &Hir) -> Need {
    let mut walk = Walk::from(fresh());
    walk.visit(hir);
    walk.finish()
}

fn fresh() -> Tails {
    Tails::from([Vec::new()])
}

struct Walk {
    needs: Vec<Need>,
    tails: Tails,
    /// Whether the start of this run of literals is among the needs. The tails then slide on to
    /// its end.
    has_start: bool,
}

impl From<Tails> for Walk {
    fn from(tails: Tails) -> Self {
        Self {
            needs: Vec::new(),
            tails,
            has_start: false,
        }
    }
}

impl Walk {
    fn finish(mut self) -> Need {
        self.flush();
        Need::all(self.needs)
    }

    fn flush(&mut self) {
        self.has_start = false;
        self.needs
            .push(Need::one_of(std::mem::replace(&mut self.tails, fresh())));
    }

    fn visit(&mut self, hir: &Hir) {
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => literal.0.iter().for_each(|&byte| self.extend(&[byte])),
            HirKind::Class(Class::Bytes(class)) => {
                let bytes: Vec<u8> = class.iter().flat_map(|r| r.start()..=r.end()).collect();
                self.extend(&bytes);
            }
            HirKind::Class(Class::Unicode(class)) => match class.to_byte_class() {
                Some(ascii) => self.visit(&Hir::class(Class::Bytes(ascii))),
                None => self.flush(),
            },
            HirKind::Capture(capture) => self.visit(&capture.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.visit(part)),
            HirKind::Alternation(branches) => self.alternation(branches.iter()),
            HirKind::Repetition(repetition) => self.repetition(repetition),
        }
    }

    /// The next byte is one of `bytes`.
    fn extend(&mut self, bytes: &[u8]) {
        let folded: BTreeSet<u8> = bytes.iter().map(u8::to_ascii_lowercase).collect();
        if folded.len() > MAX_CLASS {
            self.flush();
            return self.needs.push(Need::class(Classes::of(bytes)));
        }
        let is_full = self.tails.iter().all(|tail| tail.len() >= MAX_LITERAL);
        if folded.len() > 1 && self.tails.len() * folded.len() > MAX_TAILS {
            self.flush();
        } else if is_full && !self.has_start {
            self.needs.push(Need::one_of(self.tails.clone()));
            self.has_start = true;
        }
        // A mark is cheaper to check than a literal, and often rarer than the word beside it.
        if !bytes.iter().any(u8::is_ascii_alphanumeric) {
            self.needs.push(Need::class(Classes::of(bytes)));
        }
        let longer = |tail: &Vec<u8>, byte: u8| {
            let kept = tail
                .iter()
                .skip((tail.len() + 1).saturating_sub(MAX_LITERAL));
            kept.copied().chain([byte]).collect()
        };
        let tails = self.tails.iter();
        self.tails = tails
            .flat_map(|t| folded.iter().map(move |&byte| longer(t, byte)))
            .collect();
    }

    fn alternation<'h>(&mut self, branches: impl ExactSizeIterator<Item = &'h Hir>) {
        if self.tails.len() > 1 && self.tails.len() * branches.len() > MAX_TAILS {
            self.flush();
        }
        let walks: Vec<Self> = branches
            .map(|branch| {
                let mut walk = Self::from(self.tails.clone());
                walk.visit(branch);
                walk
            })
            .collect();
        let tails: Tails = walks
            .iter()
            .flat_map(|walk| walk.tails.iter().cloned())
            .collect();
        let is_plain = walks.iter().all(|walk| walk.needs.is_empty());
        let carries_on = tails.len() <= MAX_TAILS;
        if !(is_plain && carries_on) {
            self.needs
                .push(Need::any(walks.into_iter().map(Self::finish)));
        }
        self.tails = if is_plain && carries_on {
            tails
        } else {
            fresh()
        };
        self.has_start = false;
    }

    fn repetition(&mut self, repetition: &Repetition) {
        if repetition.min == 0 {
            return self.flush();
        }
        let copies = repetition.min.min(3);
        // Copies of a group would multiply with those of the groups inside it.
        let is_simple = matches!(
            repetition.sub.kind(),
            HirKind::Literal(_) | HirKind::Class(_)
        );
        let copies = if is_simple { copies } else { 1 };
        (0..copies).for_each(|_| self.visit(&repetition.sub));
        if repetition.max != Some(copies) {
            self.flush();
        }
    }
}
