//! A rule as it was written, and the numbers in its words.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::syntax::{ActionWords, TargetWords, Word};
use crate::Problem;

/// A `SecRule` or `SecAction`, as written.
#[derive(Clone, Debug)]
pub struct LinkWords {
    pub directive: Word,
    /// `None` in a `SecAction`.
    pub test: Option<(Vec<TargetWords>, Word)>,
    pub actions: Vec<ActionWords>,
}

#[derive(Clone, Debug)]
pub struct RuleWords {
    pub id: u64,
    pub phase: Option<u8>,
    /// Those of `SecDefaultAction` where the rule stands.
    pub defaults: Rc<[ActionWords]>,
    pub head: LinkWords,
    pub chain: Vec<LinkWords>,
}

pub fn phase(word: &Word) -> Result<u8, Problem> {
    match word.text().to_ascii_lowercase().as_str() {
        "1" => Ok(1),
        "2" | "request" => Ok(2),
        "3" => Ok(3),
        "4" | "response" => Ok(4),
        "5" | "logging" => Ok(5),
        _ => Err(word.problem("a phase is 1 to 5, request, response or logging")),
    }
}

pub fn number<T: std::str::FromStr>(word: &Word) -> Result<T, Problem> {
    word.text()
        .trim()
        .parse()
        .map_err(|_| word.problem("expected a whole number in range"))
}

/// Ids and ranges such as `10 20-29`.
pub fn id_ranges(list: &Word) -> Result<Vec<RangeInclusive<u64>>, Problem> {
    let items = list
        .text()
        .split([' ', ',', '\t'])
        .filter(|item| !item.is_empty());
    let range = |item| {
        let (low, high) = list.part(item).split_once(|c| c == '-');
        let range = number(&low)?..=number(high.as_ref().unwrap_or(&low))?;
        match range.is_empty() {
            true => Err(list.part(item).problem("this range ends before it starts")),
            false => Ok(range),
        }
    };
    items.map(range).collect()
}
