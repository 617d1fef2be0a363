//! Texts drawn from a rule set's own patterns and phrase lists. They reach the branches that no
//! handwritten grammar would, which is where a screen could be wrong.

use anyhow::{Result, ensure};
use fastrand::Rng;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::Crs;

pub struct Samples {
    patterns: Vec<Hir>,
    lists: Vec<Vec<String>>,
}

impl Samples {
    /// From the rule files whose names start with `prefix`, and the lists that they name.
    pub fn new(crs: &Crs, prefix: &str) -> Result<Self> {
        let rules: String = (crs.read("conf")?.into_iter())
            .filter_map(|(name, text)| name.starts_with(prefix).then_some(text))
            .collect();
        let patterns: Vec<_> = rules.lines().filter_map(pattern).collect();
        let lists: Vec<_> = (crs.read("data")?.iter())
            .filter(|(name, _)| rules.contains(name))
            .map(|(_, text)| phrases(text))
            .filter(|list| !list.is_empty())
            .collect();
        ensure!(
            !patterns.is_empty() && !lists.is_empty(),
            "the {prefix} rules have no patterns or no phrase lists"
        );
        Ok(Self { patterns, lists })
    }

    /// A text that some rule's operator is likely to match. Anchors and word boundaries are ignored.
    pub fn draw(&self, rng: &mut Rng) -> Vec<u8> {
        if rng.u8(..8) == 0 {
            let list = &self.lists[rng.usize(..self.lists.len())];
            return list[rng.usize(..list.len())].clone().into_bytes();
        }
        let mut text = Vec::new();
        let pattern = &self.patterns[rng.usize(..self.patterns.len())];
        write(pattern, rng, &mut text);
        text
    }

    /// The same, less one byte.
    pub fn near_miss(&self, rng: &mut Rng) -> Vec<u8> {
        let mut text = self.draw(rng);
        if !text.is_empty() {
            text.remove(rng.usize(..text.len()));
        }
        text
    }
}

/// The few patterns that only PCRE reads are left out.
fn pattern(line: &str) -> Option<Hir> {
    let (before, rest) = line.split_once("\"@rx ")?;
    let (source, _) = rest.rsplit_once('"').filter(|_| !before.contains('#'))?;
    let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
    parser.parse(source).ok()
}

fn phrases(text: &str) -> Vec<String> {
    text.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(str::to_owned)
        .collect()
}

fn write(hir: &Hir, rng: &mut Rng, text: &mut Vec<u8>) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.extend(&literal.0),
        HirKind::Class(Class::Bytes(class)) => {
            let members = || class.iter().flat_map(|range| range.start()..=range.end());
            // Mostly printable, or every wide class would make a text that only byte checks see.
            let printable: Vec<_> = members().filter(|b| (b' '..=b'~').contains(b)).collect();
            let usual = rng.choice(printable).filter(|_| rng.u8(..16) > 0);
            text.extend(usual.or_else(|| rng.choice(members().collect::<Vec<_>>())));
        }
        HirKind::Class(Class::Unicode(class)) => {
            if let Some(range) = rng.choice(class.ranges()) {
                text.extend(rng.char(range.start()..=range.end()).to_string().bytes());
            }
        }
        HirKind::Repetition(repetition) => {
            let most = repetition.max.unwrap_or(u32::MAX).min(repetition.min + 2);
            for _ in 0..rng.u32(repetition.min..=most) {
                write(&repetition.sub, rng, text);
            }
        }
        HirKind::Capture(capture) => write(&capture.sub, rng, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write(part, rng, text)),
        HirKind::Alternation(branches) => write(&branches[rng.usize(..branches.len())], rng, text),
    }
}
