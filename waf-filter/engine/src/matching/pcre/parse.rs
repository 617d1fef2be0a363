//! The structure of a pattern: alternatives, groups, flags and repeats.

use regex_automata::util::look::Look;

use super::{ByteSet, Count, Node, PcreError};

/// Everything that walks a pattern recurses, and a filter's stack is small.
const MAX_DEPTH: usize = 60;
const MAX_REPEAT: u32 = 65_535;

pub(super) type Parsed<T> = Result<T, PcreError>;

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub caseless: bool,
    multiline: bool,
    dot_all: bool,
    extended: bool,
    ungreedy: bool,
    no_capture: bool,
}

#[derive(Default)]
pub(super) struct Parser<'a> {
    source: &'a [u8],
    pub at: usize,
    pub flags: Flags,
    /// Between `\Q` and `\E`.
    pub quoting: bool,
    pub groups: u32,
    pub names: Vec<(&'a [u8], u32)>,
    /// The highest group that is referred to, and where.
    pub referred: (u32, usize),
    depth: usize,
}

pub fn parse(source: &[u8]) -> Parsed<Node> {
    let mut parser = Parser {
        source,
        ..Parser::default()
    };
    parser.flags.dot_all = true;
    let branches = parser.branches()?;
    if parser.at < source.len() {
        return fault(parser.at, "this `)` closes no group");
    }
    match parser.referred {
        (group, at) if group > parser.groups => fault(at, "there is no such group"),
        _ => Ok(joined(branches, Node::Either)),
    }
}

pub(super) fn fault<T>(offset: usize, message: &str) -> Parsed<T> {
    Err(PcreError {
        offset,
        message: message.into(),
    })
}

fn joined(nodes: Vec<Node>, join: fn(Vec<Node>) -> Node) -> Node {
    <[Node; 1]>::try_from(nodes).map_or_else(join, |[only]| only)
}

impl<'a> Parser<'a> {
    pub fn rest(&self) -> &'a [u8] {
        self.source.get(self.at..).unwrap_or_default()
    }

    pub fn next(&mut self) -> Option<u8> {
        let byte = *self.rest().first()?;
        self.at += 1;
        Some(byte)
    }

    pub fn eat(&mut self, text: &[u8]) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    pub fn take_while(&mut self, passes: impl Fn(u8) -> bool) -> &'a [u8] {
        let run = self.rest().split(|&byte| !passes(byte)).next();
        let run = run.unwrap_or_default();
        self.at += run.len();
        run
    }

    /// Between one and `most` digits. The value saturates.
    pub fn number(&mut self, radix: u32, most: usize) -> Option<u32> {
        let bytes = self.rest().iter().take(most);
        let digits = bytes.map_while(|&byte| char::from(byte).to_digit(radix));
        digits
            .inspect(|_| self.at += 1)
            .reduce(|sum, digit| sum.saturating_mul(radix).saturating_add(digit))
    }

    pub fn name(&mut self, end: u8) -> Parsed<&'a [u8]> {
        let name = self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if name.is_empty() || !self.eat(&[end]) {
            return fault(self.at, "a group's name is missing or not closed");
        }
        Ok(name)
    }

    pub fn bytes(&self, set: ByteSet) -> Node {
        Node::Byte(if self.flags.caseless {
            set.caseless()
        } else {
            set
        })
    }

    pub fn skip_quote_marks(&mut self) {
        loop {
            if self.eat(b"\\E") {
                self.quoting = false;
            } else if !self.quoting && self.eat(b"\\Q") {
                self.quoting = true;
            } else {
                return;
            }
        }
    }

    /// Skips comments and whatever else stands for nothing.
    fn skip_filler(&mut self) -> Parsed<()> {
        loop {
            self.skip_quote_marks();
            let start = self.at;
            match self.rest() {
                _ if self.quoting => return Ok(()),
                [b'(', b'?', b'#', ..] => {
                    self.take_while(|byte| byte != b')');
                    if !self.eat(b")") {
                        return fault(start, "this comment is never closed");
                    }
                }
                [b' ' | b'\t'..=b'\r', ..] if self.flags.extended => self.at += 1,
                [b'#', ..] if self.flags.extended => {
                    self.take_while(|byte| byte != b'\n');
                }
                _ => return Ok(()),
            }
        }
    }

    fn branches(&mut self) -> Parsed<Vec<Node>> {
        let mut branches = vec![self.sequence()?];
        while self.eat(b"|") {
            branches.push(self.sequence()?);
        }
        Ok(branches)
    }

    fn sequence(&mut self) -> Parsed<Node> {
        let mut nodes = Vec::new();
        loop {
            self.skip_filler()?;
            match self.rest() {
                [] => break,
                [b'|' | b')', ..] if !self.quoting => break,
                _ => {}
            }
            if let Some(atom) = self.atom()? {
                nodes.push(self.repeated(atom)?);
            }
        }
        // In PCRE no line starts after a final newline. That shows only if nothing need follow.
        let mut empty_tail = nodes.iter_mut().rev().take_while(|n| n.width().0 == 0);
        if let Some(start) = empty_tail.find(|n| matches!(n, Node::Assert(Look::StartLF))) {
            let more = Node::Peek(Box::new(Node::Byte(ByteSet::ALL)));
            let inner = Node::Sequence(vec![start.clone(), more]);
            *start = Node::Either(vec![Node::Assert(Look::Start), inner]);
        }
        Ok(joined(nodes, Node::Sequence))
    }

    /// `None` for a change of flags.
    fn atom(&mut self) -> Parsed<Option<Node>> {
        let start = self.at;
        if self.quantifier()?.is_some() {
            return fault(start, "there is nothing to repeat here");
        }
        Ok(Some(match self.next().unwrap_or_default() {
            byte if self.quoting => self.bytes(ByteSet::of(byte)),
            b'(' => return self.group(start),
            b'[' => self.class(start)?,
            b'\\' => self.escape(start)?,
            b'.' if self.flags.dot_all => Node::Byte(ByteSet::ALL),
            b'.' => Node::Byte(ByteSet::of(b'\n').inverse()),
            b'^' if self.flags.multiline => Node::Assert(Look::StartLF),
            b'^' => Node::Assert(Look::Start),
            b'$' if self.flags.multiline => Node::Assert(Look::EndLF),
            b'$' => Node::Assert(Look::End),
            byte => self.bytes(ByteSet::of(byte)),
        }))
    }

    fn quantifier(&mut self) -> Parsed<Option<(u32, Option<u32>)>> {
        let start = self.at;
        let bounds = match self.next() {
            _ if self.quoting => None,
            Some(b'*') => Some((0, None)),
            Some(b'+') => Some((1, None)),
            Some(b'?') => Some((0, Some(1))),
            Some(b'{') => self.braces(),
            _ => None,
        };
        match bounds {
            None => self.at = start,
            Some((min, max)) if min.max(max.unwrap_or(0)) > MAX_REPEAT => {
                return fault(start, "a repeat count is at most 65535");
            }
            Some((min, Some(max))) if min > max => {
                return fault(start, "these repeat counts are out of order");
            }
            Some(_) => {}
        }
        Ok(bounds)
    }

    /// `None` where the brace is an ordinary character.
    fn braces(&mut self) -> Option<(u32, Option<u32>)> {
        let min = self.number(10, usize::MAX)?;
        let max = if self.eat(b",") {
            self.number(10, usize::MAX)
        } else {
            Some(min)
        };
        self.eat(b"}").then_some((min, max))
    }

    fn repeated(&mut self, atom: Node) -> Parsed<Node> {
        self.skip_filler()?;
        let Some((min, max)) = self.quantifier()? else {
            return Ok(atom);
        };
        self.skip_filler()?;
        let possessive = !self.quoting && self.eat(b"+");
        let greedy = possessive || (!self.quoting && self.eat(b"?")) == self.flags.ungreedy;
        let repeat = Node::Repeat(Count { min, max, greedy }, Box::new(atom));
        Ok(if possessive {
            Node::Atomic(Box::new(repeat))
        } else {
            repeat
        })
    }

    fn group(&mut self, start: usize) -> Parsed<Option<Node>> {
        let outer = self.flags;
        let node = if self.eat(b"*") {
            return fault(start, "verbs such as `(*SKIP)` are not supported");
        } else if !self.eat(b"?") {
            if self.flags.no_capture {
                self.body(start)?
            } else {
                self.capture(start)?
            }
        } else if self.eat(b">") {
            Node::Atomic(Box::new(self.body(start)?))
        } else if self.eat(b"=") {
            Node::Peek(Box::new(self.body(start)?))
        } else if self.eat(b"!") {
            Node::Not(Box::new(self.body(start)?))
        } else if self.eat(b"<=") {
            Node::Peek(Box::new(self.behind(start)?))
        } else if self.eat(b"<!") {
            Node::Not(Box::new(self.behind(start)?))
        } else if self.eat(b"<") || self.eat(b"P<") {
            self.named(start, b'>')?
        } else if self.eat(b"'") {
            self.named(start, b'\'')?
        } else if self.eat(b"P=") {
            self.named_reference(start, b')')?
        } else {
            self.set_flags(start)?;
            if self.eat(b")") {
                return Ok(None);
            }
            self.at += 1;
            self.body(start)?
        };
        self.flags = outer;
        Ok(Some(node))
    }

    /// Stops before `)` or `:`.
    fn set_flags(&mut self, start: usize) -> Parsed<()> {
        let mut on = true;
        loop {
            match self.rest() {
                [b')' | b':', ..] => return Ok(()),
                [b'R' | b'&' | b'+' | b'0'..=b'9', ..] | [b'P', b'>', ..] => {
                    return fault(start, "recursion and subroutine calls are not supported");
                }
                [b'(', ..] => return fault(start, "conditional groups are not supported"),
                [b'|', ..] => return fault(start, "branch reset groups are not supported"),
                [b'x', b'x', ..] => return fault(self.at, "the flag `xx` is not supported"),
                [b'-', ..] if on => on = false,
                [b'i', ..] => self.flags.caseless = on,
                [b'm', ..] => self.flags.multiline = on,
                [b'n', ..] => self.flags.no_capture = on,
                [b's', ..] => self.flags.dot_all = on,
                [b'x', ..] => self.flags.extended = on,
                [b'U', ..] => self.flags.ungreedy = on,
                [] => return fault(start, "this group is never closed"),
                _ => return fault(self.at, "this flag is unknown or not supported"),
            }
            self.at += 1;
        }
    }

    fn enclosed(&mut self, start: usize) -> Parsed<Vec<Node>> {
        if self.depth == MAX_DEPTH {
            return fault(start, &format!("groups nest at most {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let branches = self.branches()?;
        self.depth -= 1;
        if !self.eat(b")") {
            return fault(start, "this group is never closed");
        }
        Ok(branches)
    }

    fn body(&mut self, start: usize) -> Parsed<Node> {
        Ok(joined(self.enclosed(start)?, Node::Either))
    }

    fn capture(&mut self, start: usize) -> Parsed<Node> {
        self.groups += 1;
        let group = self.groups;
        Ok(Node::Capture(group, Box::new(self.body(start)?)))
    }

    fn named(&mut self, start: usize, end: u8) -> Parsed<Node> {
        let name = self.name(end)?;
        if self.names.iter().any(|(known, _)| *known == name) {
            return fault(start, "an earlier group has this name");
        }
        self.names.push((name, self.groups + 1));
        self.capture(start)
    }

    fn behind(&mut self, start: usize) -> Parsed<Node> {
        let branches = self.enclosed(start)?.into_iter();
        let branches = branches.map(|branch| match branch.width() {
            (least, most) if least == most => Ok(Node::Sequence(vec![Node::Back(most), branch])),
            _ => fault(start, "each branch of a look-behind needs a fixed length"),
        });
        Ok(joined(branches.collect::<Parsed<_>>()?, Node::Either))
    }
}
