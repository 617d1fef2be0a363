//! The tests that rules apply to values.

use std::cell::RefCell;
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use ipnet::IpNet;
use memchr::memmem;
use serde::{Deserialize, Serialize};
use thread_local::ThreadLocal;

use super::value::{CAPTURES, leading_number};
use super::{Text, Value};
use crate::checks;
use crate::matching::{Bits, Literals, Pattern};

/// The longest regular expression that macros may put together.
const MAX_EXPANDED_REGEX: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operator {
    Always,
    Never,
    Regex(Pattern),
    RegexWithMacros(Text, #[serde(skip)] LastPattern),
    Phrases(Literals),
    Text(TextTest, Text),
    Number(Comparison, Text),
    /// Sorted, and without overlap.
    Networks(Vec<IpNet>),
    /// Matches a value with a byte outside this set.
    ByteRange(Bits),
    Sqli,
    Xss,
    InvalidUtf8,
    InvalidUrlEncoding,
    Verify(Verifier, Pattern),
    /// No rule can spell this one. The compiler makes gates of it.
    AnyWrapped(Vec<Wrapped>),
}

/// An operator without macros, on a value between two texts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wrapped {
    pub around: [Vec<u8>; 2],
    pub operator: Operator,
}

impl Wrapped {
    fn may_match(&self, value: &[u8]) -> bool {
        let [before, after] = &self.around;
        let operand = self.operator.operand().map(Text::without_macros);
        let text = [before, value, after].concat();
        self.operator.decide(&text, &operand.unwrap_or_default()) != Some(false)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextTest {
    Equals,
    BeginsWith,
    EndsWith,
    Contains,
    ContainsWord,
    Within,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verifier {
    Card,
    Cpf,
    Ssn,
    Svnr,
}

/// The pattern that an operator's macros last gave on each worker. They seldom give another.
#[derive(Debug, Default)]
pub struct LastPattern(Box<ThreadLocal<RefCell<Option<Expanded>>>>);

type Expanded = (Vec<u8>, Arc<Pattern>);

impl Clone for LastPattern {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl LastPattern {
    fn get(&self, source: &[u8]) -> Option<Arc<Pattern>> {
        let mut last =
            (source.len() <= MAX_EXPANDED_REGEX).then(|| self.0.get_or_default().borrow_mut())?;
        if last.as_ref().is_none_or(|(known, _)| known != source) {
            *last = Some((source.to_vec(), Arc::new(Pattern::from_pcre(source).ok()?)));
        }
        last.as_ref().map(|(_, pattern)| Arc::clone(pattern))
    }
}

impl Operator {
    /// The operand, for the operators that may have macros in it.
    pub fn operand(&self) -> Option<&Text> {
        match self {
            Self::RegexWithMacros(text, _) | Self::Text(_, text) | Self::Number(_, text) => {
                Some(text)
            }
            _ => None,
        }
    }

    /// Whether `value` matches, or `None` if a limit kept that from being worked out. `operand` is
    /// [`Self::operand`], expanded.
    #[inline]
    pub fn decide(&self, value: &[u8], operand: &Value) -> Option<bool> {
        Some(match self {
            Self::Always => true,
            Self::Never => false,
            Self::Regex(pattern) => pattern.decide(value)?,
            Self::RegexWithMacros(..) if operand.bytes().len() > MAX_EXPANDED_REGEX => return None,
            Self::RegexWithMacros(_, last) => match last.get(&operand.bytes()) {
                Some(pattern) => pattern.decide(value)?,
                None => false,
            },
            Self::Phrases(phrases) => phrases.find(value).is_some(),
            Self::Text(test, _) => test.holds(value, &operand.bytes()),
            Self::Number(comparison, _) => {
                comparison.holds(leading_number(value), operand.number())
            }
            Self::Networks(networks) => address(value).is_some_and(|ip| is_within(ip, networks)),
            Self::ByteRange(allowed) => value.iter().any(|&byte| !allowed.contains(byte.into())),
            Self::Sqli => checks::sqli(value).is_some(),
            Self::Xss => checks::xss(value),
            Self::InvalidUtf8 => checks::invalid_utf8(value),
            Self::InvalidUrlEncoding => checks::invalid_url_encoding(value),
            Self::Verify(verifier, pattern) => verifier.find(pattern, value).is_some(),
            Self::AnyWrapped(all) => all.iter().any(|wrapped| wrapped.may_match(value)),
        })
    }

    /// The bytes that matched, for the operators that look for a part of a value.
    pub(crate) fn find(&self, value: &[u8], operand: &Value) -> Option<Range<usize>> {
        match self {
            Self::Regex(pattern) => pattern.find(value),
            Self::RegexWithMacros(_, last) => last.get(&operand.bytes())?.find(value),
            Self::Phrases(phrases) => phrases.find(value),
            Self::Verify(verifier, pattern) => verifier.find(pattern, value),
            Self::ByteRange(allowed) => {
                let start = value
                    .iter()
                    .position(|&byte| !allowed.contains(byte.into()))?;
                Some(start..start + 1)
            }
            Self::Text(test, _) => {
                let part = operand.bytes();
                let start = match test {
                    TextTest::Within => return None,
                    TextTest::EndsWith => memmem::rfind(value, &part)?,
                    _ => memmem::find(value, &part)?,
                };
                Some(start..start + part.len())
            }
            _ => None,
        }
    }

    /// Gives `set` each of `TX:0` to `TX:9` for a value that matched, so that none is left from another.
    pub(crate) fn capture(
        &self,
        value: &[u8],
        operand: &Value,
        groups: &mut Vec<Option<Range<usize>>>,
        mut set: impl FnMut(usize, Value),
    ) {
        groups.clear();
        match self {
            Self::Regex(pattern) => drop(pattern.captures(value, groups)),
            Self::RegexWithMacros(_, last) => drop(
                last.get(&operand.bytes())
                    .map(|p| p.captures(value, groups)),
            ),
            Self::Phrases(phrases) => groups.push(phrases.find(value)),
            Self::Verify(verifier, pattern) => groups.push(verifier.find(pattern, value)),
            Self::Text(TextTest::Contains | TextTest::ContainsWord, _) => {
                let part = operand.bytes();
                groups.push(memmem::find(value, &part).map(|start| start..start + part.len()));
            }
            Self::Sqli => {
                (1..CAPTURES).for_each(|slot| set(slot, Value::Unset));
                return set(0, Value::text(&checks::sqli(value).unwrap_or_default()));
            }
            _ => groups.push(Some(0..value.len())),
        }
        // A group that took no part is empty, and one that the pattern lacks is unset.
        let text = |group: &Option<Range<usize>>| {
            Value::text(
                group
                    .clone()
                    .and_then(|range| value.get(range))
                    .unwrap_or_default(),
            )
        };
        let used = groups
            .iter()
            .rposition(Option::is_some)
            .map_or(0, |last| last + 1);
        for slot in 0..CAPTURES {
            set(
                slot,
                groups
                    .get(slot)
                    .filter(|_| slot < used)
                    .map_or(Value::Unset, text),
            );
        }
    }
}

impl TextTest {
    fn holds(self, value: &[u8], operand: &[u8]) -> bool {
        match self {
            Self::Equals => value == operand,
            Self::BeginsWith => value.starts_with(operand),
            Self::EndsWith => value.ends_with(operand),
            Self::Contains => contains(value, operand),
            Self::Within => contains(operand, value),
            Self::ContainsWord => memmem::find_iter(value, operand).any(|start| {
                let beside = [
                    value.get(start.wrapping_sub(1)),
                    value.get(start + operand.len()),
                ];
                beside
                    .into_iter()
                    .flatten()
                    .all(|b| !b.is_ascii_alphanumeric() && *b != b'_')
            }),
        }
    }
}

impl Comparison {
    #[inline]
    pub fn holds(self, value: i64, operand: i64) -> bool {
        match self {
            Self::Equal => value == operand,
            Self::Less => value < operand,
            Self::LessOrEqual => value <= operand,
            Self::Greater => value > operand,
            Self::GreaterOrEqual => value >= operand,
        }
    }
}

impl Verifier {
    /// The first of the pattern's matches whose check digits are right.
    fn find(self, pattern: &Pattern, value: &[u8]) -> Option<Range<usize>> {
        let check = match self {
            Self::Card => checks::luhn,
            Self::Cpf => checks::cpf,
            Self::Ssn => checks::ssn,
            Self::Svnr => checks::svnr,
        };
        let mut start = 0;
        loop {
            let found = pattern.find(value.get(start..)?)?;
            let found = start + found.start..start + found.end;
            if check(value.get(found.clone())?) {
                return Some(found);
            }
            start = found.end.max(start + 1);
        }
    }
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    match part.last() {
        // Setting up a searcher costs more than it saves on a list of methods or header names.
        Some(last) if text.len() <= 256 => {
            let starts =
                |window: &[u8]| window.first() == part.first() && window.last() == Some(last);
            text.windows(part.len())
                .any(|window| starts(window) && window == part)
        }
        _ => memmem::find(text, part).is_some(),
    }
}

fn address(value: &[u8]) -> Option<IpAddr> {
    Some(
        str::from_utf8(value)
            .ok()?
            .parse::<IpAddr>()
            .ok()?
            .to_canonical(),
    )
}

fn is_within(address: IpAddr, networks: &[IpNet]) -> bool {
    let after = networks.partition_point(|network| network.network() <= address);
    networks
        .get(after.wrapping_sub(1))
        .is_some_and(|network| network.contains(&address))
}
