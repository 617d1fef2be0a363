//! From the words for an operator to its compiled form, and to what the screen can look for.

use std::net::IpAddr;

use ipnet::IpNet;
use redan_engine::checks;
use redan_engine::matching::{Bits, Classes, Literals, Pattern};
use redan_engine::seclang::{
    Comparison, Key, LastPattern, Operator, Part, Target, Text, TextTest, Variable, Verifier,
};

use super::Compiler;
use super::syntax::Word;
use crate::Problem;
use crate::files::beside;
use crate::problem::did_you_mean;
use crate::screen::Requirement;

#[derive(Clone, Copy)]
enum Kind {
    Regex,
    Phrases,
    PhraseFiles,
    Networks,
    NetworkFiles,
    Text(TextTest),
    Number(Comparison),
    Verify(Verifier),
    ByteRange,
    Fixed(fn() -> Operator),
    Locate,
    /// With the reason.
    Unsupported(&'static str),
}

const NO_SERVICE: Kind = Kind::Unsupported("the filter has no database and calls no service");
const NO_DISK: Kind = Kind::Unsupported("the filter has no disk and runs no program");

#[rustfmt::skip]
const KINDS: &[(&str, Kind)] = &[
    ("rx", Kind::Regex), ("rxGlobal", Kind::Regex),
    ("pm", Kind::Phrases), ("pmFromFile", Kind::PhraseFiles), ("pmf", Kind::PhraseFiles),
    ("ipMatch", Kind::Networks), ("ipMatchFromFile", Kind::NetworkFiles), ("ipMatchF", Kind::NetworkFiles),
    ("streq", Kind::Text(TextTest::Equals)), ("within", Kind::Text(TextTest::Within)),
    ("beginsWith", Kind::Text(TextTest::BeginsWith)), ("endsWith", Kind::Text(TextTest::EndsWith)),
    ("contains", Kind::Text(TextTest::Contains)), ("strmatch", Kind::Text(TextTest::Contains)),
    ("containsWord", Kind::Text(TextTest::ContainsWord)),
    ("eq", Kind::Number(Comparison::Equal)),
    ("lt", Kind::Number(Comparison::Less)), ("le", Kind::Number(Comparison::LessOrEqual)),
    ("gt", Kind::Number(Comparison::Greater)), ("ge", Kind::Number(Comparison::GreaterOrEqual)),
    ("verifyCC", Kind::Verify(Verifier::Card)), ("verifyCPF", Kind::Verify(Verifier::Cpf)),
    ("verifySSN", Kind::Verify(Verifier::Ssn)), ("verifySVNR", Kind::Verify(Verifier::Svnr)),
    ("validateByteRange", Kind::ByteRange),
    ("validateUtf8Encoding", Kind::Fixed(|| Operator::InvalidUtf8)),
    ("validateUrlEncoding", Kind::Fixed(|| Operator::InvalidUrlEncoding)),
    ("detectSQLi", Kind::Fixed(|| Operator::Sqli)), ("detectXSS", Kind::Fixed(|| Operator::Xss)),
    ("unconditionalMatch", Kind::Fixed(|| Operator::Always)), ("noMatch", Kind::Fixed(|| Operator::Never)),
    ("rbl", NO_SERVICE), ("geoLookup", Kind::Locate), ("gsbLookup", NO_SERVICE),
    ("inspectFile", NO_DISK), ("fuzzyHash", NO_DISK), ("validateDTD", NO_DISK), ("validateSchema", NO_DISK),
    ("rsub", Kind::Unsupported("the filter changes no body")),
    ("validateHash", Kind::Unsupported("the filter signs no link")),
];

/// An operator, what a value needs to match it, and where it was first written.
pub struct Pooled {
    pub operator: Operator,
    pub requirement: Requirement,
    pub word: Word,
}

impl Compiler<'_> {
    /// The operator's index, and whether it is negated.
    pub(super) fn operator(&mut self, word: &Word) -> Result<(u32, bool), Problem> {
        let (negated, rest) = word
            .text()
            .strip_prefix('!')
            .map_or((false, word.text()), |rest| (true, rest));
        let (name, argument) = match rest
            .trim_start()
            .strip_prefix('@')
            .map(|call| word.part(call))
        {
            Some(call) => call.split_once(char::is_whitespace),
            None => (word.part(rest.split_at(0).0), Some(word.part(rest))),
        };
        let argument = argument.unwrap_or_else(|| word.part(rest.split_at(rest.len()).1));
        let own = if rest.trim_start().starts_with('@') {
            name.text()
        } else {
            "rx"
        };
        let &(known, kind) = KINDS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(own))
            .ok_or_else(|| {
                let hint = did_you_mean(own, KINDS.iter().map(|&(name, _)| name));
                name.problem(format!("unknown operator @{own}{hint}"))
            })?;
        let kind = match kind {
            Kind::Locate if !self.has_origins => {
                Kind::Unsupported("it needs [origins] in a gateway's file")
            }
            _ => kind,
        };
        let folder = match kind {
            Kind::PhraseFiles | Kind::NetworkFiles => beside(word.file(), ""),
            Kind::Unsupported(reason) => {
                self.warn(name.problem(format!("@{known} never matches: {reason}")));
                String::new()
            }
            _ => String::new(),
        };
        let key = format!("{known} {folder} {}", argument.text());
        let index = self.pool(key, &argument, |compiler| compiler.build(kind, &argument))?;
        Ok((index, negated && !matches!(kind, Kind::Unsupported(_))))
    }

    /// A regular expression that selects the members of a collection.
    pub(super) fn key_regex(&mut self, word: &Word) -> Result<u32, Problem> {
        self.pool(format!("key {}", word.text()), word, |_| {
            regex("(?i)", word).map(Operator::Regex)
        })
    }

    pub(super) fn pool(
        &mut self,
        key: String,
        word: &Word,
        build: impl FnOnce(&mut Self) -> Result<Operator, Problem>,
    ) -> Result<u32, Problem> {
        if let Some(&index) = self.operator_indexes.get(&key) {
            return Ok(index);
        }
        let operator = build(self)?;
        let requirement = requirement(&operator).map_err(|error| word.problem(error))?;
        let index = self.operators.len() as u32;
        self.operators.push(Pooled {
            operator,
            requirement,
            word: word.clone(),
        });
        self.operator_indexes.insert(key, index);
        Ok(index)
    }

    fn build(&mut self, kind: Kind, argument: &Word) -> Result<Operator, Problem> {
        let needs_argument = !matches!(
            kind,
            Kind::Regex | Kind::Text(_) | Kind::Fixed(_) | Kind::Locate | Kind::Unsupported(_)
        );
        if needs_argument && argument.text().trim().is_empty() {
            return Err(argument.problem("this operator needs an argument"));
        }
        Ok(match kind {
            Kind::Regex => match self.text(argument)? {
                text if text.macros().next().is_some() => {
                    Operator::RegexWithMacros(text, LastPattern::default())
                }
                // Rules use this to visit every member of a collection.
                _ if matches!(argument.text(), "^.*$" | ".*" | "^.*") => Operator::Always,
                _ => Operator::Regex(regex("", argument)?),
            },
            Kind::Phrases => Operator::Phrases(Literals::new(
                argument
                    .unescaped()
                    .split_whitespace()
                    .map(phrase)
                    .collect(),
            )),
            Kind::PhraseFiles => Operator::Phrases(Literals::new(
                self.lines(argument)?
                    .into_iter()
                    .map(String::into_bytes)
                    .collect(),
            )),
            Kind::Networks => networks(argument, argument.text().split([',', ' ']))?,
            Kind::NetworkFiles => {
                let lines = self.lines(argument)?;
                networks(
                    argument,
                    lines.iter().filter_map(|line| line.split('#').next()),
                )?
            }
            Kind::Text(test) => Operator::Text(test, self.text(argument)?),
            Kind::Number(comparison) => Operator::Number(comparison, self.text(argument)?),
            Kind::Verify(verifier) => Operator::Verify(verifier, regex("", argument)?),
            Kind::ByteRange => {
                let ranges = super::words::id_ranges(argument)?;
                if ranges.iter().any(|range| *range.end() > 255) {
                    return Err(argument.problem("a byte is 0 to 255"));
                }
                Operator::ByteRange(
                    ranges
                        .into_iter()
                        .flatten()
                        .map(|byte| byte as usize)
                        .collect::<Bits>(),
                )
            }
            // Only the client is ever looked up.
            Kind::Locate => {
                let located = Part::Macro(Target {
                    name: "GEO".to_owned(),
                    variable: Variable::Located,
                    key: Key::All,
                    except: Vec::new(),
                    count: false,
                });
                Operator::Text(TextTest::Equals, Text(vec![located]))
            }
            Kind::Fixed(make) => make(),
            Kind::Unsupported(_) => Operator::Never,
        })
    }

    /// The lines of the data files that `paths` names, without blank ones and comments.
    fn lines(&mut self, paths: &Word) -> Result<Vec<String>, Problem> {
        let mut lines = Vec::new();
        for name in paths.text().split_whitespace() {
            let (word, path) = (paths.part(name), beside(paths.file(), name));
            if name.contains("://") {
                return Err(word.problem("files are not fetched; save this one beside the rules"));
            }
            let text = self
                .files
                .read(&path)
                .map_err(|e| word.problem(format!("cannot read {path:?}: {e}")))?;
            let is_blank = text.trim().is_empty();
            let own = text
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty() && !line.starts_with('#'));
            lines.extend(own.map(String::from));
            if is_blank {
                self.warn(word.problem(format!("{path:?} is empty")));
            }
        }
        Ok(lines)
    }
}

fn regex(flags: &str, word: &Word) -> Result<Pattern, Problem> {
    Pattern::from_pcre(format!("{flags}{}", word.text()).as_bytes()).map_err(|error| {
        let text = word.text();
        let (_, rest) =
            text.split_at(text.floor_char_boundary(error.offset.saturating_sub(flags.len())));
        let (place, _) = rest.split_at(rest.ceil_char_boundary(1));
        word.part(place)
            .problem(format!("bad regular expression: {}", error.message))
    })
}

/// A phrase of `@pm`, in which `|41 42|` gives bytes in hexadecimal.
fn phrase(text: &str) -> Vec<u8> {
    let piece = |(index, piece): (usize, &str)| match index % 2 {
        0 => Some(piece.as_bytes().to_vec()),
        _ if piece.is_empty() => None,
        _ => (0..piece.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(piece.get(at..at + 2)?, 16).ok())
            .collect(),
    };
    let pieces: Option<Vec<_>> = text.split('|').enumerate().map(piece).collect();
    pieces
        .filter(|pieces| pieces.len() % 2 == 1)
        .map_or_else(|| text.into(), |pieces| pieces.concat())
}

fn networks<'t>(word: &Word, items: impl Iterator<Item = &'t str>) -> Result<Operator, Problem> {
    let network = |item: &str| {
        let parsed = item
            .parse()
            .or_else(|_| item.parse::<IpAddr>().map(IpNet::from));
        parsed.map_err(|_| word.problem(format!("{item:?} is no address or network")))
    };
    let items = items.map(str::trim).filter(|item| !item.is_empty());
    Ok(Operator::Networks(IpNet::aggregate(
        &items.map(network).collect::<Result<_, _>>()?,
    )))
}

fn requirement(operator: &Operator) -> Result<Requirement, String> {
    let bytes = |wanted: &dyn Fn(u8) -> bool| {
        Requirement::class(Classes::scan(
            &(0..=255).filter(|&byte| wanted(byte)).collect::<Vec<_>>(),
        ))
    };
    Ok(match operator {
        Operator::Regex(pattern) | Operator::Verify(_, pattern) => {
            Requirement::regex(pattern.outline())?
        }
        Operator::Phrases(phrases) => Requirement::phrases(phrases.list()),
        Operator::Text(test, text) if text.macros().next().is_none() => {
            let literal = text.without_macros().bytes().into_owned();
            match test {
                TextTest::Within => Requirement::NOTHING,
                TextTest::Equals => Requirement::exactly(literal),
                _ => Requirement::phrases(&[literal]),
            }
        }
        Operator::ByteRange(allowed) => bytes(&|byte| !allowed.contains(byte.into())),
        Operator::InvalidUtf8 => bytes(&|byte| !byte.is_ascii()),
        Operator::InvalidUrlEncoding => bytes(&|byte| byte == b'%'),
        Operator::Xss => Requirement::class(checks::XSS_NEEDS),
        _ => Requirement::NOTHING,
    })
}
