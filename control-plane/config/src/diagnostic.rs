//! Faults, and how they are shown.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use redan_compiler::{Location, Step};

use crate::text::printable;

/// How much of a long line is shown on either side of the fault.
const CONTEXT_CHARS: usize = 100;

/// Builds the path of a value: `at!["route", 2, "upstream"]`.
macro_rules! at {
    ($($step:expr),*) => { vec![$(redan_compiler::Step::from($step)),*] };
}
pub(super) use at;

/// A fault or warning, placed by the keys that lead to it.
#[derive(Debug)]
pub struct Fault {
    pub path: Vec<Step>,
    /// The place in a rule file, which is the more exact.
    pub source: Option<Box<Location>>,
    pub message: String,
    pub help: Option<String>,
}

impl Fault {
    pub fn new(path: Vec<Step>, message: impl Into<String>) -> Self {
        Self {
            path,
            source: None,
            message: message.into(),
            help: None,
        }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

/// Proposes the nearest of the known names, or else lists them.
pub fn suggest(typed: &str, known: &[&str]) -> Option<String> {
    let typed = typed.to_lowercase();
    let nearest = known
        .iter()
        .map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name))
        .filter(|(similarity, _)| *similarity > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((_, name)) => Some(format!("did you mean `{name}`?")),
        None if known.is_empty() => None,
        None => Some(format!("expected one of `{}`", known.join("`, `"))),
    }
}

/// What the file defines under a name. `kind` is what it is called in the fault.
pub fn look_up<'a, T>(
    defined: &'a BTreeMap<String, T>,
    name: &str,
    kind: &str,
    place: Vec<Step>,
) -> Result<&'a T, Fault> {
    defined.get(name).ok_or_else(|| {
        let known: Vec<_> = defined.keys().map(String::as_str).collect();
        let help = suggest(name, &known).unwrap_or_else(|| "the file defines none".to_owned());
        Fault::new(place, format!("unknown {kind} `{name}`")).help(help)
    })
}

/// A fault or warning, placed in its file.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    file: PathBuf,
    excerpt: Option<Box<Excerpt>>,
    message: String,
    help: Option<String>,
}

#[derive(Clone, Debug)]
struct Excerpt {
    line: usize,
    column: usize,
    text: String,
    /// In characters of `text`.
    marked: Range<usize>,
}

impl Diagnostic {
    pub fn new(file: &Path, message: String, help: Option<String>) -> Self {
        Self {
            file: file.to_owned(),
            excerpt: None,
            message,
            help,
        }
    }

    pub fn pointing_at(mut self, text: &str, span: Option<Range<usize>>) -> Self {
        self.excerpt = span.map(|span| Box::new(Excerpt::new(text, span)));
        self
    }

    pub(super) fn pointing_into_rules(mut self, location: &Location) -> Self {
        self.excerpt = Some(Box::new(Excerpt {
            line: location.line,
            ..Excerpt::new(&location.text, location.marked.clone())
        }));
        self
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

impl Excerpt {
    fn new(text: &str, span: Range<usize>) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.lines().next().unwrap_or_default();
        let column = head.chars().count();
        let indent = column.min(CONTEXT_CHARS);
        let width = tail[..tail.floor_char_boundary(span.len())].chars().count();
        let shown = head.chars().chain(tail.chars()).skip(column - indent);
        Self {
            line: before.matches('\n').count() + 1,
            column: column + 1,
            text: hide_credentials(shown.take(indent + CONTEXT_CHARS).collect()),
            marked: indent..indent + width.clamp(1, CONTEXT_CHARS),
        }
    }
}

/// Diagnostics reach logs, and a URL on the quoted line may hold a password.
fn hide_credentials(mut line: String) -> String {
    if let (Some(scheme), Some(end)) = (line.find("://"), line.rfind('@'))
        && scheme < end
    {
        let secret = scheme + "://".len()..end;
        let stars = "*".repeat(line[secret.clone()].chars().count());
        line.replace_range(secret, &stars);
    }
    line
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = printable(&self.file.to_string_lossy());
        let message = printable(&self.message);
        match &self.excerpt {
            None => write!(f, "{file}: {message}")?,
            Some(at) => {
                writeln!(f, "{file}:{}:{}: {message}", at.line, at.column)?;
                writeln!(f, "{:>5} | {}", at.line, printable(&at.text))?;
                let indent = " ".repeat(at.marked.start);
                write!(f, "      | {indent}{}", "^".repeat(at.marked.len()))?;
            }
        }
        match &self.help {
            Some(help) => write!(f, "\n      = {}", printable(help)),
            None => Ok(()),
        }
    }
}

impl serde::Serialize for Diagnostic {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = serde_json::json!({
            "file": self.file.to_string_lossy(),
            "line": self.excerpt.as_ref().map(|at| at.line),
            "column": self.excerpt.as_ref().map(|at| at.column),
            "message": self.message,
            "help": self.help,
        });
        json.serialize(serializer)
    }
}

impl std::error::Error for Diagnostic {}
