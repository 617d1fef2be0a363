//! Faults, and how they are shown.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use redan_compiler::{Location, Step};

use crate::text::printable;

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
    /// In bytes of `text`.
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
        let end = tail.ceil_char_boundary(span.len());
        Self {
            line: before.matches('\n').count() + 1,
            column: head.chars().count() + 1,
            text: hide_credentials([head, tail].concat()),
            marked: head.len()..head.len() + end,
        }
    }
}

/// Diagnostics reach logs, and a URL on the quoted line may hold a password.
fn hide_credentials(mut line: String) -> String {
    if let (Some(scheme), Some(end)) = (line.find("://"), line.rfind('@'))
        && scheme < end
    {
        let secret = scheme + "://".len()..end;
        line.replace_range(secret.clone(), &"*".repeat(secret.len()));
    }
    line
}

/// The first line is `FILE:LINE:COLUMN: MESSAGE`, which editors understand.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = (self.excerpt.as_ref()).map(|at| format!(":{}:{}", at.line, at.column));
        let heading = format!(
            "{}{}: {}",
            self.file.display(),
            place.unwrap_or_default(),
            self.message
        );
        f.write_str(&printable(&heading))?;

        let snippet = self.excerpt.as_ref().map(|at| {
            // Spaces for bytes, so that the marks stay where they are.
            let blank = |c: char| " ".repeat(c.len_utf8());
            let text = (at.text.chars()).map(|c| if c.is_control() { blank(c) } else { c.into() });
            let mark = AnnotationKind::Primary.span(at.marked.clone());
            Snippet::source(String::from_iter(text))
                .line_start(at.line)
                .annotation(mark)
        });
        let help = (self.help.iter()).map(|help| Level::HELP.no_name().message(printable(help)));
        let group = Group::with_level(Level::ERROR)
            .elements(snippet)
            .elements(help);
        let details = Renderer::plain().render(&[group]);
        let digits = self
            .excerpt
            .as_ref()
            .map_or(0, |at| at.line.to_string().len());
        let indent = " ".repeat(5_usize.saturating_sub(digits));
        let mut lines = details.lines().filter(|line| line.trim() != "|");
        lines.try_for_each(|line| write!(f, "\n{indent}{line}"))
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
