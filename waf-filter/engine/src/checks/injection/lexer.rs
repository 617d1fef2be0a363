//! The common tokens of libinjection's SQL tokenizer, with the same boundaries, and no allocation.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    /// A word that is no keyword and starts no phrase.
    Word,
    /// Any other word.
    Keyword,
    Number,
    Operator,
    Variable,
    /// Only its opening quote has been read.
    String,
    Comma,
    Dot,
    Colon,
    Semicolon,
    Question,
    Open,
    End,
    /// Left to the detector. Nothing after it can be trusted.
    Unknown,
}

impl Token {
    pub fn is_plain(self) -> bool {
        use Token::*;
        matches!(
            self,
            Word | Number | Operator | Comma | Dot | Colon | Semicolon | Question
        )
    }

    /// Its letter in a fingerprint, if in second place no folding can change or remove it.
    pub fn lasting_letter(self) -> Option<u8> {
        Some(match self {
            Self::Word => b'N',
            Self::Number => b'1',
            Self::Variable => b'V',
            Self::String => b'S',
            Self::Colon => b':',
            Self::Question => b'?',
            Self::Open => b'(',
            _ => return None,
        })
    }
}

/// A Bloom filter of each keyword up to its first space or dot, in any letter case.
pub struct Keywords(Box<[u64; 1024]>);

impl Keywords {
    pub fn new() -> Self {
        Self(Box::new([0; 1024]))
    }

    fn place(word: &[u8]) -> (usize, u64) {
        // No keyword is longer.
        let hash = word.iter().take(32).fold(0u32, |hash, &byte| {
            (hash.rotate_left(5) ^ u32::from(byte | 0x20)).wrapping_mul(0x9e37_79b1)
        });
        let bits = 1 << (hash >> 16 & 63) | 1 << (hash >> 10 & 63);
        ((hash >> 22) as usize, bits)
    }

    pub fn insert(&mut self, keyword: &[u8]) {
        let first = keyword.split(|byte| matches!(byte, b' ' | b'.')).next();
        let (at, bits) = Self::place(first.unwrap_or_default());
        if let Some(word) = self.0.get_mut(at) {
            *word |= bits;
        }
    }

    fn may_hold(&self, word: &[u8]) -> bool {
        let (at, bits) = Self::place(word);
        self.0.get(at).is_none_or(|word| word & bits == bits)
    }
}

const fn set_of(mut bytes: &[u8]) -> [bool; 256] {
    let mut set = [false; 256];
    while let [byte, rest @ ..] = bytes {
        if let (_, [slot, ..]) = set.split_at_mut(*byte as usize) {
            *slot = true;
        }
        bytes = rest;
    }
    set
}

static WORD_ENDS: [bool; 256] = set_of(b" []{}<>:\\?=@!#~+-*/&|^%(),';\t\n\x0b\x0c\r\"\xa0\0");
static VARIABLE_ENDS: [bool; 256] = set_of(b" <>:\\?=@!#~+-*/&|^%(),';\t\n\x0b\x0c\r\"`\0");

fn holds(set: &[bool; 256], byte: u8) -> bool {
    set.get(usize::from(byte)) == Some(&true)
}

pub fn ends_word(byte: u8) -> bool {
    holds(&WORD_ENDS, byte)
}

pub struct Lexer<'a> {
    rest: &'a [u8],
    keywords: &'a Keywords,
}

impl<'a> Lexer<'a> {
    pub fn new(rest: &'a [u8], keywords: &'a Keywords) -> Self {
        Self { rest, keywords }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_done(&mut self) -> bool {
        self.next() == Token::End
    }

    pub fn next(&mut self) -> Token {
        self.take(|byte| matches!(byte, 0..=b' ' | 0x7f | 0xa0));
        let Some((&first, tail)) = self.rest.split_first() else {
            return Token::End;
        };
        let token = match (first, tail.first()) {
            (b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., _) => return self.word(),
            (b'0'..=b'9' | b'.', _) => return self.number(),
            // Comments, operators of two bytes and odd variables.
            (b'-', Some(b'-'))
            | (b'/', Some(b'*'))
            | (b'|', Some(b'/'))
            | (b'@', Some(b'@' | b'`' | b'\'' | b'"'))
            | (
                b'!' | b'&' | b'*' | b':' | b'<' | b'=' | b'>' | b'|',
                Some(b'!' | b'&' | b':' | b'<' | b'=' | b'>' | b'@' | b'|'),
            ) => Token::Unknown,
            (b'!' | b'%' | b'&' | b'*' | b'+' | b'-' | b'/', _) => Token::Operator,
            (b'<' | b'=' | b'>' | b'^' | b'|' | b'~', _) => Token::Operator,
            (b'\'' | b'"', _) => Token::String,
            (b',', _) => Token::Comma,
            (b':', _) => Token::Colon,
            (b';', _) => Token::Semicolon,
            (b'?' | b']', _) => Token::Question,
            (b'(', _) => Token::Open,
            (b'@', _) => {
                self.rest = tail;
                self.take(|byte| !holds(&VARIABLE_ENDS, byte));
                return Token::Variable;
            }
            (b'[', _) => {
                self.take(|byte| byte != b']');
                self.eat(b"]");
                return Token::Word;
            }
            _ => Token::Unknown,
        };
        self.rest = tail;
        token
    }

    #[inline]
    fn take(&mut self, passes: impl Fn(u8) -> bool) -> &'a [u8] {
        let end = self.rest.iter().position(|&byte| !passes(byte));
        let parts = end.and_then(|end| self.rest.split_at_checked(end));
        let taken;
        (taken, self.rest) = parts.unwrap_or((self.rest, &[]));
        taken
    }

    #[inline]
    fn eat(&mut self, any_of: &[u8]) -> bool {
        match self.rest {
            [first, rest @ ..] if any_of.iter().any(|byte| byte == first) => self.rest = rest,
            _ => return false,
        }
        true
    }

    fn word(&mut self) -> Token {
        let stem = self.take(|byte| !ends_word(byte) && byte != b'.' && byte != b'`');
        // A keyword ends at a dot or backtick, but another word goes on.
        let more = self.take(|byte| !ends_word(byte));
        let prefixes_string = match (stem, self.rest) {
            ([letter], [b'\'', ..]) => b"benqx".contains(&(letter | 0x20)),
            ([b'n' | b'N', b'q' | b'Q'], [b'\'', ..]) | ([b'u' | b'U'], [b'&', b'\'', ..]) => true,
            _ => false,
        };
        match self.keywords.may_hold(stem) {
            _ if prefixes_string => Token::Unknown,
            false => Token::Word,
            true if more.is_empty() => Token::Keyword,
            true => Token::Unknown,
        }
    }

    fn number(&mut self) -> Token {
        let whole = self.take(|byte| byte.is_ascii_digit());
        let with = |digits: &[u8]| match digits {
            [] => Token::Word,
            _ => Token::Number,
        };
        if whole == b"0" && self.eat(b"xX") {
            return with(self.take(|byte| byte.is_ascii_hexdigit()));
        } else if whole == b"0" && self.eat(b"bB") {
            return with(self.take(|byte| matches!(byte, b'0' | b'1')));
        }
        if self.eat(b".") && self.take(|byte| byte.is_ascii_digit()).is_empty() && whole.is_empty()
        {
            return Token::Dot;
        }
        let mut token = Token::Number;
        if self.eat(b"eE") {
            self.eat(b"+-");
            token = with(self.take(|byte| byte.is_ascii_digit()));
        }
        // Oracle's suffix for floating point.
        if let None | Some(b' ' | b'\t'..=b'\r' | 0 | 0xa0 | b';' | b'u' | b'U') = self.rest.get(1)
        {
            self.eat(b"dDfF");
        }
        token
    }
}
