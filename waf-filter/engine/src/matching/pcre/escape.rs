//! Escapes and bracketed classes.

use regex_automata::util::look::Look;

use super::parse::{Parsed, Parser, fault};
use super::{ByteSet, Count, Node};

// As for `ByteSet::spanning`.
const SPACE: &[u8] = b"\t\r  ";
const VERTICAL: &[u8] = b"\n\r\x85\x85";
const WORD: &[u8] = b"09AZ__az";

/// What may stand in a class. Only a byte can bound a range.
enum Member {
    Byte(u8),
    Set(ByteSet),
}

impl Member {
    fn set(self) -> ByteSet {
        match self {
            Self::Byte(byte) => ByteSet::of(byte),
            Self::Set(set) => set,
        }
    }

    fn shorthand(bounds: &[u8], negated: bool) -> Self {
        let set = ByteSet::spanning(bounds);
        Self::Set(if negated { set.inverse() } else { set })
    }
}

impl Parser<'_> {
    /// An escape outside a class, from after its backslash.
    pub fn escape(&mut self, start: usize) -> Parsed<Node> {
        let byte = |byte| Node::Byte(ByteSet::of(byte));
        Ok(match self.next() {
            // A search always begins at the start, so that is where `\G` holds.
            Some(b'A' | b'G') => Node::Assert(Look::Start),
            Some(b'z') => Node::Assert(Look::End),
            Some(b'b') => Node::Assert(Look::WordAscii),
            Some(b'B') => Node::Assert(Look::WordAsciiNegate),
            Some(b'C') => Node::Byte(ByteSet::ALL),
            Some(b'N') => Node::Byte(ByteSet::of(b'\n').inverse()),
            Some(b'Z') => {
                let optional = Count {
                    min: 0,
                    max: Some(1),
                    greedy: true,
                };
                let newline = Node::Repeat(optional, Box::new(byte(b'\n')));
                let end = Node::Sequence(vec![newline, Node::Assert(Look::End)]);
                Node::Sequence(vec![Node::Assert(Look::EndLF), Node::Peek(Box::new(end))])
            }
            Some(b'R') => Node::Atomic(Box::new(Node::Either(vec![
                Node::Sequence(vec![byte(b'\r'), byte(b'\n')]),
                Node::Byte(ByteSet::spanning(VERTICAL)),
            ]))),
            Some(b'g') => self.numbered_reference(start)?,
            Some(b'k') => match self.next() {
                Some(b'<') => self.named_reference(start, b'>')?,
                Some(b'{') => self.named_reference(start, b'}')?,
                Some(b'\'') => self.named_reference(start, b'\'')?,
                _ => return fault(start, "`\\k` needs a group's name"),
            },
            _ => {
                self.at = start + 1;
                let numbered = matches!(self.rest(), [b'1'..=b'9', ..]);
                match self.number(10, usize::MAX) {
                    Some(n) if numbered && (n < 10 || n <= self.groups) => self.reference(start, n),
                    _ => {
                        self.at = start + 1;
                        let set = self.escaped_member(start)?.set();
                        self.bytes(set)
                    }
                }
            }
        })
    }

    fn reference(&mut self, start: usize, group: u32) -> Node {
        self.referred = self.referred.max((group, start));
        let caseless = self.flags.caseless;
        Node::Reference { group, caseless }
    }

    pub fn named_reference(&mut self, start: usize, end: u8) -> Parsed<Node> {
        let name = self.name(end)?;
        match self.names.iter().find(|(known, _)| *known == name) {
            Some(&(_, group)) => Ok(self.reference(start, group)),
            None => fault(start, "no earlier group has this name"),
        }
    }

    /// `\g1`, `\g{1}`, `\g{-1}` or `\g{name}`.
    fn numbered_reference(&mut self, start: usize) -> Parsed<Node> {
        let braced = self.eat(b"{");
        let relative = self.eat(b"-");
        let group = match self.number(10, usize::MAX) {
            Some(back @ 1..) if relative => (self.groups + 1).saturating_sub(back),
            Some(group) => group,
            None if braced && !relative => return self.named_reference(start, b'}'),
            None => return fault(start, "`\\g` is supported only as a back-reference"),
        };
        if group == 0 || (braced && !self.eat(b"}")) {
            return fault(start, "there is no such group");
        }
        Ok(self.reference(start, group))
    }

    /// The escapes that mean the same inside and outside a class.
    fn escaped_member(&mut self, start: usize) -> Parsed<Member> {
        let Some(letter) = self.next() else {
            return fault(start, "the pattern ends in a backslash");
        };
        let shorthand = |bounds| Ok(Member::shorthand(bounds, letter.is_ascii_uppercase()));
        let code = match letter {
            b'd' | b'D' => return shorthand(b"09"),
            b'h' | b'H' => return shorthand(b"\t\t  \xa0\xa0"),
            b's' | b'S' => return shorthand(SPACE),
            b'v' | b'V' => return shorthand(VERTICAL),
            b'w' | b'W' => return shorthand(WORD),
            b'a' => 0x07,
            b'b' => 0x08,
            b'e' => 0x1b,
            b'f' => 0x0c,
            b'n' => 0x0a,
            b'r' => 0x0d,
            b't' => 0x09,
            b'c' => match self.next() {
                Some(key @ b' '..=b'~') => u32::from(key.to_ascii_uppercase() ^ 0x40),
                _ => return fault(start, "`\\c` needs a printable character"),
            },
            b'x' if self.eat(b"{") => self.braced_code(start, 16)?,
            b'o' if self.eat(b"{") => self.braced_code(start, 8)?,
            b'x' => self.number(16, 2).unwrap_or(0),
            b'0'..=b'7' => {
                self.at -= 1;
                self.number(8, 3).unwrap_or(0)
            }
            b'p' | b'P' | b'X' => return fault(start, "Unicode properties are not supported"),
            b'u' => return fault(start, "PCRE has no `\\u`: write each byte as `\\xHH`"),
            b'K' | b'L' | b'l' | b'N' | b'U' | b'o' => {
                return fault(start, "this escape is not supported");
            }
            // As in PCRE 1, a needless escape is the character itself.
            other => other.into(),
        };
        match u8::try_from(code) {
            Ok(byte) => Ok(Member::Byte(byte)),
            Err(_) => fault(start, "patterns match bytes, so a code is at most 0xff"),
        }
    }

    fn braced_code(&mut self, start: usize, radix: u32) -> Parsed<u32> {
        match self.number(radix, usize::MAX) {
            Some(code) if self.eat(b"}") => Ok(code),
            _ => fault(start, "this escape needs digits and a closing brace"),
        }
    }

    /// From after the opening bracket.
    pub fn class(&mut self, start: usize) -> Parsed<Node> {
        if self.eat(b"[:<:]]") {
            return Ok(Node::Assert(Look::WordStartAscii));
        } else if self.eat(b"[:>:]]") {
            return Ok(Node::Assert(Look::WordEndAscii));
        } else if self.posix_name().is_some() {
            return fault(
                start,
                "a POSIX class belongs inside brackets: `[[:alpha:]]`",
            );
        }
        let negated = self.eat(b"^");
        let mut set = ByteSet::default();
        loop {
            // The first member may be a `]`.
            set = set.union(self.range(start)?);
            self.skip_quote_marks();
            if !self.quoting && self.eat(b"]") {
                break;
            }
        }
        if self.flags.caseless {
            set = set.caseless();
        }
        Ok(Node::Byte(if negated { set.inverse() } else { set }))
    }

    fn range(&mut self, class: usize) -> Parsed<ByteSet> {
        let start = self.at;
        let first = match self.member(class)? {
            Member::Byte(byte) => byte,
            Member::Set(set) => return Ok(set),
        };
        self.skip_quote_marks();
        if self.quoting || self.rest().starts_with(b"-]") || !self.eat(b"-") {
            return Ok(ByteSet::of(first));
        }
        match self.member(class)? {
            Member::Byte(last) if last < first => fault(start, "this range is out of order"),
            Member::Byte(last) => Ok(ByteSet::spanning(&[first, last])),
            // PCRE 1 takes the hyphen of `[_-\d]` literally.
            Member::Set(set) => Ok(set.union(ByteSet::spanning(&[first, first, b'-', b'-']))),
        }
    }

    fn member(&mut self, class: usize) -> Parsed<Member> {
        self.skip_quote_marks();
        let start = self.at;
        match self.next() {
            None => fault(class, "this class is never closed"),
            Some(b'\\') if !self.quoting => self.escaped_member(start),
            Some(b'[') if !self.quoting => self.posix_class(start),
            Some(byte) => Ok(Member::Byte(byte)),
        }
    }

    /// Reads `:name:]` or `:^name:]`, if that comes next, and says whether it is negated.
    fn posix_name(&mut self) -> Option<(&[u8], bool)> {
        let start = self.at;
        if self.eat(b":") {
            let negated = self.eat(b"^");
            let name = self.take_while(|byte| byte.is_ascii_alphabetic());
            if !name.is_empty() && self.eat(b":]") {
                return Some((name, negated));
            }
        }
        self.at = start;
        None
    }

    fn posix_class(&mut self, start: usize) -> Parsed<Member> {
        let caseless = self.flags.caseless;
        let Some((name, negated)) = self.posix_name() else {
            return Ok(Member::Byte(b'['));
        };
        let bounds: &[u8] = match name {
            b"alnum" => b"09AZaz",
            b"alpha" => b"AZaz",
            b"lower" | b"upper" if caseless => b"AZaz",
            b"ascii" => b"\0\x7f",
            b"blank" => b"\t\t  ",
            b"cntrl" => b"\0\x1f\x7f\x7f",
            b"digit" => b"09",
            b"graph" => b"!~",
            b"lower" => b"az",
            b"print" => b" ~",
            b"punct" => b"!/:@[`{~",
            b"space" => SPACE,
            b"upper" => b"AZ",
            b"word" => WORD,
            b"xdigit" => b"09AFaf",
            _ => return fault(start, "there is no such POSIX class"),
        };
        Ok(Member::shorthand(bounds, negated))
    }
}
