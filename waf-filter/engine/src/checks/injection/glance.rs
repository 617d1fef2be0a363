//! Proving from its first few tokens that a value is no SQL injection.
//!
//! libinjection folds tokens (`a + 1` becomes `a`), and looks up the kinds of the first five that
//! remain: the fingerprint. The proofs rest on three facts about its list, which tests check:
//!
//! - Every fingerprint has a token that is not [`Token::is_plain`].
//! - Every fingerprint of one or two tokens has a comment, or ends in `UNION`. The latter counts
//!   only after folding.
//! - Many pairs of tokens, such as two words, start no fingerprint.

use std::sync::LazyLock;

use libinjectionrs::sqli::sqli_data::SQL_KEYWORDS;
use memchr::{memchr, memchr2};

use super::lexer::{Keywords, Lexer, Token};

struct Lists {
    keywords: Keywords,
    /// By the letter of a fingerprint's first token, a bit for the letter of each second one.
    pairs: [u128; 128],
}

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    let (mut keywords, mut pairs) = (Keywords::new(), [0; 128]);
    for entry in SQL_KEYWORDS {
        match (entry.token_type, entry.word.as_bytes()) {
            (b'F', [_, first, second, ..]) => {
                if let Some(seconds) = pairs.get_mut(usize::from(*first)) {
                    *seconds |= 1 << (second & 127);
                }
            }
            (_, word) => keywords.insert(word),
        }
    }
    Lists { keywords, pairs }
});

/// Whether `value` is surely no injection where it stands outside quotes.
pub fn is_harmless_bare(value: &[u8]) -> bool {
    let mut lexer = Lexer::new(value, &LISTS.keywords);
    let head = match lexer.next() {
        Token::End => return true,
        Token::Unknown | Token::String => return false,
        head @ (Token::Word | Token::Number) => head,
        other if other.is_plain() => return is_plain_to_the_end(lexer),
        _ => return !matches!(lexer.next(), Token::Unknown | Token::String) && lexer.is_done(),
    };
    loop {
        match lexer.next() {
            Token::End => return true,
            Token::Operator | Token::Comma => match lexer.next() {
                // These fold into the head.
                Token::Word | Token::Number => {}
                third => return third.is_plain() && is_plain_to_the_end(lexer),
            },
            second if starts_nothing(head, second, &lexer) => return true,
            Token::Variable => return lexer.is_done(),
            second => return second.is_plain() && is_plain_to_the_end(lexer),
        }
    }
}

/// Whether `value` is surely no injection where it stands after an opening `quote`.
pub fn is_harmless_quoted(value: &[u8], quote: u8) -> bool {
    let Some((inside, rest)) = memchr(quote, value).and_then(|at| value.split_at_checked(at))
    else {
        return true;
    };
    let rest = rest.get(1..).unwrap_or_default();
    if inside.last() == Some(&b'\\') || rest.first() == Some(&quote) {
        return false;
    }
    let mut lexer = Lexer::new(rest, &LISTS.keywords);
    match lexer.next() {
        Token::End => true,
        // Two strings fold into one.
        Token::String => false,
        second => starts_nothing(Token::String, second, &lexer),
    }
}

fn is_plain_to_the_end(mut lexer: Lexer) -> bool {
    loop {
        match lexer.next() {
            Token::End => return true,
            token if token.is_plain() => {}
            _ => return false,
        }
    }
}

fn starts_nothing(first: Token, second: Token, lexer: &Lexer) -> bool {
    let (Some(first), Some(second)) = (first.lasting_letter(), second.lasting_letter()) else {
        return false;
    };
    let seconds = LISTS.pairs.get(usize::from(first));
    // A nested comment or an empty quoted name is an injection wherever it stands.
    seconds.is_some_and(|seconds| seconds >> second & 1 == 0)
        && memchr2(b'*', b'`', lexer.rest()).is_none()
}
