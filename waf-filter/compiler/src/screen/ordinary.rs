//! What is left of a regular expression for a value without unusual marks.
//!
//! Rules against evasion allow quotes or escapes between the letters of a word, and so need no
//! literal at all. But a value either has such a mark, or spells the word out.

use redan_engine::matching::Classes;
use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, Hir, HirKind, Repetition};

use super::analyse::need_of;
use super::need::Need;

const UNUSUAL: Classes = Classes::of(b"\0\x01\t\n\x0b\x0c\r!\"#$&'()*;<=>[\\]^`{|}~");
/// A list of more words would slow the automaton for every value.
const MAX_LITERALS: usize = 48;

pub fn unusual_or_spelled_out(hir: &Hir) -> Need {
    let spelled_out = restrict(hir).map(|ordinary| match need_of(&ordinary) {
        Need::All(parts) => Need::all(parts.into_iter().filter(is_small)),
        need => Need::all(Some(need).filter(is_small)),
    });
    Need::any(spelled_out.into_iter().chain([Need::class(UNUSUAL)]))
}

fn is_small(need: &Need) -> bool {
    need.literals() <= MAX_LITERALS
}

fn is_ordinary(byte: &u8) -> bool {
    !Classes::of_byte(*byte).meets(UNUSUAL)
}

/// `None` if every match has an unusual mark.
fn restrict(hir: &Hir) -> Option<Hir> {
    Some(match hir.kind() {
        HirKind::Literal(literal) if !literal.0.iter().all(is_ordinary) => return None,
        HirKind::Class(Class::Bytes(class)) => {
            let bytes = class.iter().flat_map(|range| range.start()..=range.end());
            let class = ClassBytes::new(
                bytes
                    .filter(is_ordinary)
                    .map(|byte| ClassBytesRange::new(byte, byte)),
            );
            class.ranges().first()?;
            Hir::class(Class::Bytes(class))
        }
        HirKind::Class(Class::Unicode(class)) => match class.to_byte_class() {
            Some(ascii) => restrict(&Hir::class(Class::Bytes(ascii)))?,
            None => hir.clone(),
        },
        HirKind::Capture(capture) => restrict(&capture.sub)?,
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(restrict).collect::<Option<_>>()?),
        HirKind::Alternation(branches) => {
            let left = Vec::from_iter(branches.iter().filter_map(restrict));
            left.first()?;
            Hir::alternation(left)
        }
        HirKind::Repetition(repetition) => match restrict(&repetition.sub) {
            Some(sub) => Hir::repetition(Repetition {
                sub: sub.into(),
                ..*repetition
            }),
            None if repetition.min == 0 => Hir::empty(),
            None => return None,
        },
        HirKind::Empty | HirKind::Look(_) | HirKind::Literal(_) => hir.clone(),
    })
}
