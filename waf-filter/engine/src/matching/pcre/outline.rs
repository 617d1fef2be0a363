//! A pattern as a regular expression that matches at least wherever the pattern does, and exactly
//! there unless the pattern backtracks.

use regex_automata::util::look::Look;
use regex_syntax::hir::{self, Class, ClassBytes, ClassBytesRange, Hir};

use super::{Count, Node};

/// Rules read groups 0 to 9 only.
const LAST_GROUP: u32 = 9;

impl Node {
    /// Skips the `regex` crate's parser, which takes longer than building the automaton does.
    pub fn to_hir(&self) -> Hir {
        match self {
            Self::Byte(set) => {
                let ranges = set.ranges().map(|(a, b)| ClassBytesRange::new(a, b));
                Hir::class(Class::Bytes(ClassBytes::new(ranges)))
            }
            Self::Assert(look) => Hir::look(translate(*look).0),
            Self::Sequence(nodes) => Hir::concat(nodes.iter().map(Self::to_hir).collect()),
            Self::Either(nodes) => Hir::alternation(nodes.iter().map(Self::to_hir).collect()),
            Self::Capture(index @ ..=LAST_GROUP, node) => Hir::capture(hir::Capture {
                index: *index,
                name: None,
                sub: Box::new(node.to_hir()),
            }),
            Self::Capture(_, node) | Self::Atomic(node) => node.to_hir(),
            Self::Repeat(count, node) => repeat(*count, node.to_hir()),
            Self::Peek(_) | Self::Not(_) | Self::Back(_) => Hir::empty(),
            Self::Reference { .. } => {
                let any = Count {
                    min: 0,
                    max: None,
                    greedy: true,
                };
                repeat(any, Hir::dot(hir::Dot::AnyByte))
            }
        }
    }

    /// The same in the `regex` crate's syntax, without groups.
    pub fn write_outline(&self, out: &mut String) {
        match self {
            Self::Byte(set) => {
                let ranges: Vec<_> = set.ranges().collect();
                match *ranges {
                    [] => out.push_str(r"[^\x00-\xff]"),
                    [(first, last)] if first == last => write_byte(first, out),
                    _ => write_class(&ranges, out),
                }
            }
            Self::Assert(look) => out.push_str(translate(*look).1),
            Self::Sequence(nodes) => nodes.iter().for_each(|node| node.write_outline(out)),
            Self::Either(nodes) => {
                for (at, node) in nodes.iter().enumerate() {
                    out.push_str(if at == 0 { "(?:" } else { "|" });
                    node.write_outline(out);
                }
                out.push(')');
            }
            Self::Capture(_, node) | Self::Atomic(node) => node.write_outline(out),
            Self::Repeat(Count { min, max, greedy }, node) => {
                let whole = matches!(**node, Self::Byte(_) | Self::Either(_));
                out.push_str(if whole { "" } else { "(?:" });
                node.write_outline(out);
                out.push_str(if whole { "" } else { ")" });
                let max = max.map(|max| max.to_string()).unwrap_or_default();
                out.push_str(&format!("{{{min},{max}}}"));
                out.extend((!greedy).then_some('?'));
            }
            Self::Peek(_) | Self::Not(_) | Self::Back(_) => {}
            Self::Reference { .. } => out.push_str(r"[\x00-\xff]*"),
        }
    }
}

fn repeat(Count { min, max, greedy }: Count, sub: Hir) -> Hir {
    Hir::repetition(hir::Repetition {
        min,
        max,
        greedy,
        sub: Box::new(sub),
    })
}

fn translate(look: Look) -> (hir::Look, &'static str) {
    match look {
        Look::Start => (hir::Look::Start, r"\A"),
        Look::End => (hir::Look::End, r"\z"),
        Look::StartLF => (hir::Look::StartLF, "(?m:^)"),
        Look::EndLF => (hir::Look::EndLF, "(?m:$)"),
        Look::WordAsciiNegate => (hir::Look::WordAsciiNegate, r"\B"),
        Look::WordStartAscii => (hir::Look::WordStartAscii, r"\<"),
        Look::WordEndAscii => (hir::Look::WordEndAscii, r"\>"),
        // The parser makes no other.
        _ => (hir::Look::WordAscii, r"\b"),
    }
}

fn write_class(ranges: &[(u8, u8)], out: &mut String) {
    out.push('[');
    for &(first, last) in ranges {
        write_byte(first, out);
        if last != first {
            out.push('-');
            write_byte(last, out);
        }
    }
    out.push(']');
}

fn write_byte(byte: u8, out: &mut String) {
    if byte.is_ascii_alphanumeric() {
        out.push(byte.into());
    } else {
        out.push_str(&format!(r"\x{byte:02x}"));
    }
}
