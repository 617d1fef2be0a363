//! The admin port's bearer token.

use http::HeaderValue;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// What 128 random bits take in base64.
const MIN_CHARS: usize = 24;

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Takes a file's text. An error continues a sentence that names the file, and quotes nothing.
    pub fn parse(text: &str) -> Result<Self, String> {
        let token = text.trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("must hold one token, of printable ASCII without spaces".to_owned());
        }
        match token.len() {
            MIN_CHARS.. => Ok(Self(token.to_owned())),
            length => Err(format!(
                "holds {length} characters, and a token needs at least {MIN_CHARS}"
            )),
        }
    }

    /// Whether an `Authorization` header holds it. Comparing digests hides its length too.
    pub fn is_in(&self, header: &HeaderValue) -> bool {
        let credentials = header.to_str().ok().and_then(|text| text.split_once(' '));
        credentials.is_some_and(|(scheme, token)| {
            let (given, own) = (Sha256::digest(token.trim()), Sha256::digest(&self.0));
            scheme.eq_ignore_ascii_case("bearer") && given[..].ct_eq(&own[..]).into()
        })
    }

    pub fn header(&self) -> String {
        format!("Bearer {}", self.0)
    }
}
