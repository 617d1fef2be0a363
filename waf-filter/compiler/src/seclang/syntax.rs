//! Splits SecLang text into directives and words, each of which knows where it was written.

use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

use crate::problem::{At, Location, Problem};

/// A directive's physical lines, joined.
#[derive(Debug)]
struct Line {
    file: Rc<str>,
    at: At,
    text: String,
    /// The number of the first physical line, and where each starts in `text`.
    first: usize,
    starts: Vec<usize>,
}

/// A piece of a directive.
#[derive(Clone, Debug)]
pub struct Word {
    line: Rc<Line>,
    range: Range<usize>,
}

impl Word {
    pub fn text(&self) -> &str {
        self.line.text.get(self.range.clone()).unwrap_or_default()
    }

    pub fn is(&self, name: &str) -> bool {
        self.text().eq_ignore_ascii_case(name)
    }

    pub fn file(&self) -> &str {
        &self.line.file
    }

    /// The word for `part`, which must be a slice of this word's text.
    pub fn part(&self, part: &str) -> Self {
        let start = part
            .as_ptr()
            .addr()
            .wrapping_sub(self.line.text.as_ptr().addr());
        Self {
            line: Rc::clone(&self.line),
            range: start..start.wrapping_add(part.len()),
        }
    }

    pub fn split_once(&self, separator: impl Fn(char) -> bool) -> (Self, Option<Self>) {
        match self.text().split_once(separator) {
            Some((before, after)) => (
                self.part(before.trim()),
                Some(self.part(after.trim_start())),
            ),
            None => (self.part(self.text().trim()), None),
        }
    }

    /// The text with the escapes of its quotes undone.
    pub fn unescaped(&self) -> String {
        self.text().replace("\\\"", "\"").replace("\\'", "'")
    }

    pub fn location(&self) -> Location {
        let Line { text, starts, .. } = &*self.line;
        let index = starts
            .partition_point(|&start| start <= self.range.start)
            .saturating_sub(1);
        let start = starts.get(index).copied().unwrap_or(0);
        let end = starts.get(index + 1).copied().unwrap_or(text.len());
        Location {
            file: self.file().to_owned(),
            line: self.line.first + index,
            text: text.get(start..end).unwrap_or_default().to_owned(),
            marked: self.range.start.min(end) - start..self.range.end.min(end) - start,
        }
    }

    pub fn problem(&self, message: impl Display) -> Problem {
        Problem {
            source: Some(Box::new(self.location())),
            ..self.line.at.problem(message)
        }
    }
}

#[derive(Clone, Debug)]
pub struct Directive {
    pub name: Word,
    pub arguments: Vec<Word>,
}

impl Directive {
    /// The arguments, if there are exactly `N`. `usage` names them.
    pub fn exactly<const N: usize>(&self, usage: &str) -> Result<&[Word; N], Problem> {
        self.arguments.as_slice().try_into().map_err(|_| {
            let place = self.arguments.get(N).unwrap_or(&self.name);
            place.problem(format!(
                "{} takes {usage}; what holds a space needs quotes",
                self.name.text()
            ))
        })
    }
}

/// `at` is the place in the policy that asked for this text.
pub fn parse(file: &str, at: &At, text: &str) -> Result<Vec<Directive>, Problem> {
    let file: Rc<str> = file.into();
    let mut lines = (1..).zip(text.lines()).peekable();
    let mut directives = Vec::new();
    while let Some((first, mut physical)) = lines.next() {
        let is_comment = physical.trim_start().starts_with('#');
        let (mut text, mut starts) = (String::new(), Vec::new());
        loop {
            starts.push(text.len());
            let continued = physical.trim_end().strip_suffix('\\');
            text.push_str(continued.unwrap_or(physical));
            // A comment that happens to end in a backslash must not swallow a directive.
            let joins = |next: &str| !is_comment || !starts_directive(next);
            match lines.next_if(|(_, next)| continued.is_some() && joins(next)) {
                Some((_, next)) => physical = next,
                None => break,
            }
        }
        if is_comment {
            continue;
        }
        let whole = Word {
            range: 0..text.len(),
            line: Rc::new(Line {
                file: Rc::clone(&file),
                at: at.clone(),
                text,
                first,
                starts,
            }),
        };
        let mut words = words(&whole)?.into_iter();
        if let Some(name) = words.next() {
            directives.push(Directive {
                name,
                arguments: words.collect(),
            });
        }
    }
    Ok(directives)
}

fn starts_directive(line: &str) -> bool {
    let first = line
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    first.starts_with("sec") || first.starts_with("include")
}

fn words(line: &Word) -> Result<Vec<Word>, Problem> {
    let (mut words, mut rest) = (Vec::new(), line.text().trim_start());
    while !rest.is_empty() {
        let (word, after) = match rest.starts_with(['"', '\'']) {
            true => quoted(line, rest)?,
            false => rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len())),
        };
        if rest.starts_with('#') {
            return Err(line.part(word).problem("a comment needs a line of its own"));
        }
        words.push(line.part(word));
        rest = after.trim_start();
    }
    Ok(words)
}

/// Splits `text`, which starts with a quote, into what is inside and what follows.
pub fn quoted<'t>(within: &Word, text: &'t str) -> Result<(&'t str, &'t str), Problem> {
    let (quote, inside) = text.split_at(1);
    let mut characters = inside.char_indices();
    while let Some((at, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if quote.starts_with(character) {
            let (inside, after) = inside.split_at(at);
            return Ok((inside, after.split_at(1).1));
        }
    }
    Err(within
        .part(quote)
        .problem("this quote is not closed; a line that goes on must end in a backslash"))
}

/// `name` or `name:value`
#[derive(Clone, Debug)]
pub struct ActionWords {
    pub name: Word,
    pub value: Option<Word>,
}

pub fn actions(list: &Word) -> Result<Vec<ActionWords>, Problem> {
    let is_gap = |c: char| c == ',' || c.is_whitespace();
    let (mut actions, mut rest) = (Vec::new(), list.text().trim_start_matches(is_gap));
    while !rest.is_empty() {
        let (name, after) = rest.split_at(rest.find([':', ',']).unwrap_or(rest.len()));
        let (value, after) = match after.strip_prefix(':').map(str::trim_start) {
            None => (None, after),
            Some(value) if value.starts_with('\'') => {
                quoted(list, value).map(|(v, after)| (Some(v), after))?
            }
            Some(value) => {
                let (value, after) = value.split_at(value.find(',').unwrap_or(value.len()));
                (Some(value.trim_end()), after)
            }
        };
        if !matches!(after.trim_start().chars().next(), None | Some(',')) {
            return Err(list
                .part(after.trim_start())
                .problem("a comma is missing before this"));
        }
        actions.push(ActionWords {
            name: list.part(name.trim_end()),
            value: value.map(|value| list.part(value)),
        });
        rest = after.trim_start_matches(is_gap);
    }
    Ok(actions)
}

/// `NAME`, `NAME:key`, `&NAME` or `!NAME:key`
#[derive(Clone, Debug)]
pub struct TargetWords {
    pub is_count: bool,
    pub is_exception: bool,
    pub name: Word,
    pub key: Option<Word>,
}

pub fn targets(list: &Word) -> Result<Vec<TargetWords>, Problem> {
    let is_gap = |c: char| c == '|' || c == ',' || c.is_whitespace();
    let (mut targets, mut rest) = (Vec::new(), list.text().trim_start_matches(is_gap));
    while !rest.is_empty() {
        let bare = rest.trim_start_matches(['&', '!']);
        let (name, after) = bare.split_at(
            bare.find(|c| c == ':' || c == '.' || is_gap(c))
                .unwrap_or(bare.len()),
        );
        let (key, after) = match after.strip_prefix([':', '.']) {
            None => (None, after),
            Some(key) if key.starts_with('\'') => {
                quoted(list, key).map(|(key, after)| (Some(key), after))?
            }
            Some(key) => {
                // A regular expression may hold a bar, and ends at the slash before the next target.
                let is_regex = key.starts_with('/') && !name.eq_ignore_ascii_case("xml");
                let mut ends = key.match_indices(is_gap).map(|(at, _)| at);
                let is_end =
                    |&at: &usize| !is_regex || key.get(1..at).is_some_and(|k| k.ends_with('/'));
                let (key, after) = key.split_at(ends.find(is_end).unwrap_or(key.len()));
                (Some(key), after)
            }
        };
        targets.push(TargetWords {
            is_count: rest.starts_with('&'),
            is_exception: rest.starts_with('!'),
            name: list.part(name),
            key: key.map(|key| list.part(key)),
        });
        rest = after.trim_start_matches(is_gap);
    }
    match targets.is_empty() {
        true => Err(list.problem("no variable is named")),
        false => Ok(targets),
    }
}
