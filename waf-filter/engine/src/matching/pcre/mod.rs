//! PCRE's syntax, over bytes, with ModSecurity 2's options: a dot matches every byte, and `$`
//! matches only at the very end.

mod backtrack;
mod escape;
mod outline;
mod parse;
mod program;
mod set;
#[cfg(test)]
mod tests;

use std::fmt;

use regex_automata::util::look::Look;

pub(super) use backtrack::Backtracker;
pub(super) use parse::parse;
pub(super) use program::Program;
use set::ByteSet;

/// A fault in a pattern, or a feature that is not supported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PcreError {
    /// In bytes from the start of the pattern.
    pub offset: usize,
    pub message: String,
}

impl fmt::Display for PcreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at offset {}", self.message, self.offset)
    }
}

impl std::error::Error for PcreError {}

/// A parsed pattern. Flags are already applied.
#[derive(Clone, Debug)]
pub(super) enum Node {
    Byte(ByteSet),
    Assert(Look),
    Sequence(Vec<Node>),
    Either(Vec<Node>),
    Capture(u32, Box<Node>),
    Repeat(Count, Box<Node>),
    Atomic(Box<Node>),
    /// Matches here without consuming. A look-behind is one that starts with [`Node::Back`].
    Peek(Box<Node>),
    Not(Box<Node>),
    /// Steps back by so many bytes.
    Back(u32),
    Reference {
        group: u32,
        caseless: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Count {
    min: u32,
    max: Option<u32>,
    greedy: bool,
}

impl Node {
    /// Whether an automaton cannot match this exactly.
    pub fn backtracks(&self) -> bool {
        match self {
            Self::Byte(_) | Self::Assert(_) => false,
            Self::Sequence(nodes) | Self::Either(nodes) => nodes.iter().any(Self::backtracks),
            Self::Capture(_, node) | Self::Repeat(_, node) => node.backtracks(),
            _ => true,
        }
    }

    /// The least and the most bytes that this consumes. The most saturates where it has no bound.
    fn width(&self) -> (u32, u32) {
        match self {
            Self::Byte(_) => (1, 1),
            Self::Assert(_) | Self::Peek(_) | Self::Not(_) | Self::Back(_) => (0, 0),
            Self::Sequence(nodes) => nodes.iter().map(Self::width).fold((0, 0), |a, b| {
                (a.0.saturating_add(b.0), a.1.saturating_add(b.1))
            }),
            Self::Either(nodes) => (nodes.iter().map(Self::width))
                .fold((u32::MAX, 0), |a, b| (a.0.min(b.0), a.1.max(b.1))),
            Self::Capture(_, node) | Self::Atomic(node) => node.width(),
            Self::Repeat(count, node) => {
                let (least, most) = node.width();
                let max = count.max.unwrap_or(u32::MAX);
                (least.saturating_mul(count.min), most.saturating_mul(max))
            }
            Self::Reference { .. } => (0, u32::MAX),
        }
    }
}
