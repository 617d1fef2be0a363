//! What a value must hold for a pattern to match it, as a formula that simplifies itself.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use redan_engine::matching::Classes;

/// Parts of a conjunction that are kept. More would cost more to check than they rule out.
const MAX_CONJUNCTS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// A byte of one of these classes.
    Class(Classes),
    /// One of these literals, which are in lower case.
    Literal(BTreeSet<Vec<u8>>),
    /// The rarest part comes first.
    All(Vec<Need>),
    Any(Vec<Need>),
}

impl Need {
    pub const NOTHING: Self = Self::All(Vec::new());

    /// A letter counts in either case, so that a change of case needs no second pass.
    pub fn class(classes: Classes) -> Self {
        const LETTERS: Classes = Classes::of(b"aA");
        Self::Class(if classes.meets(LETTERS) {
            classes | LETTERS
        } else {
            classes
        })
    }

    /// One of `literals`, in either case.
    pub fn one_of(literals: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self::any(literals.into_iter().map(|literal| {
            // The automaton would stop at these too often to gain anything.
            if literal.len() > 1 && literal_odds(&literal) < 0.01 {
                return Self::Literal(BTreeSet::from([literal]));
            }
            let rarest = literal
                .iter()
                .min_by(|a, b| byte_odds(**a).total_cmp(&byte_odds(**b)));
            rarest.map_or(Self::NOTHING, |&byte| Self::class(Classes::of(&[byte])))
        }))
    }

    pub fn all(needs: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = BTreeSet::new();
        for need in needs {
            match need {
                Self::All(inner) => parts.extend(inner),
                other => drop(parts.insert(other)),
            }
        }
        let mut parts: Vec<_> = parts.into_iter().map(|part| (part.odds(), part)).collect();
        parts.retain(|(odds, part)| *odds < 1.0 || !matches!(part, Self::Class(_)));
        parts.sort_by(|a, b| a.0.total_cmp(&b.0));
        parts.truncate(MAX_CONJUNCTS);
        Self::join(parts.into_iter().map(|(_, part)| part).collect(), Self::All)
    }

    pub fn any(needs: impl IntoIterator<Item = Self>) -> Self {
        let (mut classes, mut literals, mut others) =
            (Classes::NONE, BTreeSet::new(), BTreeSet::new());
        let mut pending: Vec<_> = needs.into_iter().collect();
        while let Some(need) = pending.pop() {
            match need {
                Self::Class(more) => classes |= more,
                Self::Literal(more) => literals.extend(more),
                Self::Any(inner) => pending.extend(inner),
                Self::All(parts) if parts.is_empty() => return Self::NOTHING,
                all => drop(others.insert(all)),
            }
        }
        // In sorted order, a literal follows any that it starts with, and adds nothing to it.
        let mut kept: Vec<Vec<u8>> = Vec::new();
        for literal in literals {
            if kept
                .last()
                .is_none_or(|shorter| !literal.starts_with(shorter))
            {
                kept.push(literal);
            }
        }
        let classes = (classes != Classes::NONE).then_some(Self::Class(classes));
        let literals = (!kept.is_empty()).then(|| Self::Literal(kept.into_iter().collect()));
        Self::join(
            classes.into_iter().chain(literals).chain(others).collect(),
            Self::Any,
        )
    }

    fn join(parts: Vec<Self>, wrap: fn(Vec<Self>) -> Self) -> Self {
        <[Self; 1]>::try_from(parts).map_or_else(wrap, |[only]| only)
    }

    pub fn literals(&self) -> usize {
        match self {
            Self::Class(_) => 0,
            Self::Literal(own) => own.len(),
            Self::All(parts) | Self::Any(parts) => parts.iter().map(Self::literals).sum(),
        }
    }

    /// A guess at how many ordinary values of some twenty bytes would set off a watch on this.
    /// It only steers speed: any choice gives the same matches.
    pub fn odds(&self) -> f64 {
        match self {
            Self::Class(classes) => {
                let own = CLASS_ODDS
                    .iter()
                    .enumerate()
                    .filter(|(n, _)| classes.0 >> n & 1 != 0);
                own.map(|(_, odds)| odds).sum()
            }
            Self::Literal(literals) => literals.iter().map(|literal| literal_odds(literal)).sum(),
            Self::All(parts) => parts.first().map_or(f64::MAX, Self::odds),
            Self::Any(parts) => parts.iter().map(Self::odds).sum(),
        }
    }
}

const VALUE_LEN: f64 = 20.0;

static CLASS_ODDS: LazyLock<[f64; 64]> = LazyLock::new(|| {
    std::array::from_fn(|number| {
        let bytes = (0..=255).filter(|&byte| Classes::of_byte(byte).0 == 1 << number);
        bytes.map(byte_odds).sum::<f64>() * VALUE_LEN
    })
});

/// The piece of `phrase`, in lower case and at most `len` long, that ordinary values hold least.
pub fn rarest_part(phrase: &[u8], len: usize) -> Vec<u8> {
    let lower = phrase.to_ascii_lowercase();
    let rarest = lower
        .windows(len)
        .min_by(|a, b| literal_odds(a).total_cmp(&literal_odds(b)));
    rarest.unwrap_or(&lower).to_vec()
}

fn literal_odds(literal: &[u8]) -> f64 {
    // Letters of a word are far from independent.
    let later = literal.iter().skip(1).map(|&byte| byte_odds(byte) * 2.0);
    literal.first().map_or(1.0, |&byte| byte_odds(byte)) * later.product::<f64>() * VALUE_LEN
}

/// The rough share of a byte in names, identifiers, URLs and prose.
fn byte_odds(byte: u8) -> f64 {
    match byte {
        b'e' | b't' | b'a' | b'o' | b'i' | b'n' | b's' | b'r' => 0.055,
        b'j' | b'q' | b'x' | b'z' => 0.003,
        b'a'..=b'z' => 0.02,
        b' ' => 0.04,
        b'0'..=b'9' | b'.' | b'-' | b'_' | b'/' => 0.01,
        b'A'..=b'Z' | b':' | b',' => 0.003,
        b'=' | b';' => 0.002,
        b'(' | b')' | b'@' | b'+' | b'\'' | b'"' | b'\n' => 0.001,
        b'!'..=b'~' => 0.0003,
        _ => 0.00005,
    }
}
