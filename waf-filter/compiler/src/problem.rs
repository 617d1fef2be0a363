//! Faults and warnings, placed so that the caller can point at the user's line.

use std::fmt;
use std::ops::Range;

/// One step from the root of a [`Policy`](crate::Policy) towards a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl From<usize> for Step {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// Something wrong or doubtful in a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Such as `profiles`, `api`, `exclusions`, 0, `rule`. The last steps may name a value that
    /// the user left out.
    pub path: Vec<Step>,
    pub message: String,
    /// Where in a rule file, if it is in one.
    pub source: Option<Box<Location>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    /// From 1.
    pub line: usize,
    /// That line.
    pub text: String,
    /// Bytes of `text`.
    pub marked: Range<usize>,
}

impl Problem {
    pub fn general(message: impl fmt::Display) -> Self {
        At::default().problem(message)
    }
}

/// A place in the policy.
#[derive(Clone, Debug, Default)]
pub(crate) struct At(Vec<Step>);

impl At {
    pub fn then(&self, step: impl Into<Step>) -> Self {
        Self(self.0.iter().cloned().chain([step.into()]).collect())
    }

    /// Converts the items of the list that is here.
    pub fn each<T>(
        &self,
        items: &[String],
        convert: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<T>, Problem> {
        let convert = |(index, item): (usize, &String)| {
            convert(item.trim()).map_err(|message| self.then(index).problem(message))
        };
        items.iter().enumerate().map(convert).collect()
    }

    /// A problem with one profile, as one of the profile that is here.
    pub fn adopt(&self, problem: &Problem) -> Problem {
        let below = problem.path.iter().skip(self.0.len());
        Problem {
            path: self.0.iter().chain(below).cloned().collect(),
            ..problem.clone()
        }
    }

    pub fn problem(&self, message: impl fmt::Display) -> Problem {
        Problem {
            path: self.0.clone(),
            message: message.to_string(),
            source: None,
        }
    }
}

/// A hint to append to a message, or nothing if no known name is close.
pub(crate) fn did_you_mean<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(wrong, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((0.8.., name)) => format!("; did you mean {name:?}?"),
        _ => String::new(),
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(at) = &self.source {
            return write!(
                f,
                "{}:{}:{}: {}",
                at.file,
                at.line,
                at.marked.start + 1,
                self.message
            );
        }
        for (position, step) in self.path.iter().enumerate() {
            match step {
                Step::Key(key) if position == 0 => write!(f, "{key}")?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        let separator = if self.path.is_empty() { "" } else { ": " };
        write!(f, "{separator}{}", self.message)
    }
}

impl std::error::Error for Problem {}
