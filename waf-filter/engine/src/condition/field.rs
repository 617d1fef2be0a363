//! Conditions on headers, query parameters and cookies.

use serde::{Deserialize, Serialize};

use super::Match;
use crate::request::{Place, Request, percent, split_once};
use crate::wildcard::glob;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FieldKind {
    Header,
    Query,
    Cookie,
}

/// One of the names must be there, with one of the values if any is given. Both are globs.
#[derive(Debug, Serialize, Deserialize)]
pub struct FieldTest {
    kind: FieldKind,
    names: Vec<Pattern>,
    values: Vec<Pattern>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Pattern {
    exact: String,
    /// In lower case, and for a name without the differences that frameworks overlook.
    loose: String,
}

impl FieldTest {
    pub fn new(kind: FieldKind, names: &[String], values: &[String]) -> Self {
        let name = |name: &String| Pattern {
            exact: match kind {
                FieldKind::Header => name.to_ascii_lowercase(),
                _ => name.clone(),
            },
            loose: Vec::from_iter(name.split('*').map(|part| loose_name(part.as_bytes())))
                .join("*"),
        };
        let value = |value: &String| Pattern {
            exact: value.clone(),
            loose: value.to_lowercase(),
        };
        Self {
            kind,
            names: names.iter().map(name).collect(),
            values: values.iter().map(value).collect(),
        }
    }

    /// A server may take the first of several values, or the last.
    pub(super) fn test(&self, request: &Request) -> Match {
        let (mut best, mut has_other_value) = (Match::No, false);
        let mut visit = |name: &[u8], value: &[u8], at_most: Match| {
            let by_name = self.test_name(name);
            if by_name != Match::No {
                let by_value = self.test_value(value);
                has_other_value |= by_value != Match::Yes;
                best = best.max(by_name.min(by_value).min(at_most));
            }
        };
        for field in request.fields() {
            let (name, value) = (request.name(field), request.value(field));
            let separators: &[u8] = match (self.kind, field.place) {
                (FieldKind::Header, Place::Header) => b"",
                (FieldKind::Query, Place::Query) => b";",
                (FieldKind::Cookie, Place::Cookie) => b", ;",
                // PHP and Rails merge a form into the query's parameters.
                (FieldKind::Query, Place::Form) => {
                    visit(name, value, Match::No);
                    continue;
                }
                // Rails does so with the members of a JSON object too.
                (FieldKind::Query, Place::Json) => {
                    if self.test_name(name) != Match::No && !request.label(field).contains('.') {
                        visit(name, value, Match::No);
                    }
                    continue;
                }
                _ => continue,
            };
            visit(name, value, Match::Yes);
            if name.iter().chain(value).any(|b| separators.contains(b)) {
                let whole = [name, b"=", value].concat();
                for pair in whole.split(|byte| separators.contains(byte)) {
                    let (own_name, value) = split_once(pair, b'=');
                    if own_name != name {
                        visit(own_name, value, Match::Maybe);
                    }
                }
            }
        }
        match has_other_value {
            true => best.min(Match::Maybe),
            false => best,
        }
    }

    fn test_name(&self, name: &[u8]) -> Match {
        let text = String::from_utf8_lossy(name);
        if self.names.iter().any(|own| glob(&own.exact, &text)) {
            return Match::Yes;
        }
        let decoded = decoded(name);
        let whole = split_once(&decoded, 0).0.trim_ascii();
        // To PHP and Rails, `a[]` and `a[b]` set `a`. To Rack and Express, `[a]` does.
        let mut steps = whole.split(|byte| b"[]".contains(byte));
        let first = steps.find(|step| !step.is_empty()).unwrap_or_default();
        let readings = [whole, first].map(loose_name);
        let resembles = |own: &Pattern| readings.iter().any(|name| glob(&own.loose, name));
        Match::of(false, self.names.iter().any(resembles))
    }

    fn test_value(&self, value: &[u8]) -> Match {
        let text = String::from_utf8_lossy(value);
        if self.values.is_empty() || self.values.iter().any(|own| glob(&own.exact, &text)) {
            return Match::Yes;
        }
        let resembles = |reading: &[u8]| {
            let reading = String::from_utf8_lossy(reading).to_lowercase();
            let bare = reading.trim().trim_matches('"');
            (self.values.iter()).any(|own| glob(&own.loose, bare) || glob(&own.loose, &reading))
        };
        let decoded = decoded(value);
        let mut pieces = decoded.split(|byte| b",;\0".contains(byte));
        Match::of(
            false,
            resembles(value) || resembles(&decoded) || pieces.any(resembles),
        )
    }
}

/// Whether a framework may take `sent` for `name`, which is in lower case.
pub fn is_spelling_of(name: &str, sent: &[u8]) -> bool {
    name.bytes()
        .map(loose)
        .eq(sent.trim_ascii_start().iter().copied().map(loose))
}

/// CGI turns a header's punctuation into `_`, and PHP that of a parameter or a cookie.
fn loose(byte: u8) -> u8 {
    match byte.is_ascii_punctuation() || byte == b' ' {
        true => b'_',
        false => byte.to_ascii_lowercase(),
    }
}

fn loose_name(name: &[u8]) -> String {
    String::from_utf8_lossy(&Vec::from_iter(name.iter().copied().map(loose))).into_owned()
}

fn decoded(text: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::new();
    percent::decode_form(text, &mut decoded);
    decoded
}
