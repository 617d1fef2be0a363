//! What a rule looks at, and text with macros.

use serde::{Deserialize, Serialize};

use super::{CAPTURES, Collection, Scalar, Side, Source, Value, XPath};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// As the language has it, such as `ARGS`.
    pub name: String,
    pub variable: Variable,
    pub key: Key,
    /// `!NAME:key`
    pub except: Vec<Key>,
    /// `&NAME`
    pub count: bool,
}

impl Target {
    /// Whether it has a value without a body, and another with one.
    pub fn measures_the_body(&self) -> bool {
        match &self.variable {
            Variable::Table(sources, _) => {
                self.count && sources.iter().any(|s| s.is_request_body())
            }
            Variable::Xml(_) => self.count,
            Variable::Scalar(scalar) => matches!(
                scalar,
                Scalar::BodyLength | Scalar::ArgumentsSize | Scalar::FilesSize
            ),
            _ => false,
        }
    }
    pub fn is_capture(&self) -> bool {
        matches!(self.variable, Variable::Slot(slot) if (slot as usize) < CAPTURES)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Variable {
    /// Names or values of the request or the response.
    Table(Vec<Source>, Side),
    Scalar(Scalar),
    /// One `TX` variable.
    Slot(u32),
    /// `TX`: those of its slots that the key selects, and the variables that have none.
    Slots(Vec<u32>),
    Stored(Collection),
    /// `MATCHED_VAR` or `MATCHED_VAR_NAME`
    LastMatch(Side),
    Matches(Side),
    Xml(XPath),
    /// `RULE`
    Rule,
    /// Never has a value inside a proxy.
    Absent,
    /// `GEO`, from the client's origin tags.
    Geo,
    /// The client's address if it has such tags, and otherwise a byte that no address has.
    Located,
}

/// The members of `GEO`, each with the start of the tags that give its values.
pub const GEO_MEMBERS: [(&str, &str); 4] = [
    ("COUNTRY_CODE", "country:"),
    ("COUNTRY_CONTINENT", "continent:"),
    ("ASN", "asn:"),
    ("TAG", ""),
];

/// Which members of a collection. Case does not matter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Key {
    All,
    Name(String),
    /// The index of a regular expression among the operators.
    Regex(u32),
}

impl Key {
    pub fn is_name(&self, name: &str) -> bool {
        matches!(self, Self::Name(own) if own.eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Text(pub Vec<Part>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Part {
    Literal(Value),
    /// The target's first value.
    Macro(Target),
}

impl Text {
    /// The longest text that macros may put together. No value of a request is cut by it.
    pub const MAX_LEN: usize = 64 << 20;

    /// The text, if it is words without macros.
    pub fn constant(&self) -> Option<&[u8]> {
        match self.0.as_slice() {
            [] => Some(&[]),
            [Part::Literal(Value::Text(bytes))] => Some(bytes),
            _ => None,
        }
    }

    /// The text with each macro left empty.
    pub fn without_macros(&self) -> Value {
        self.expand(Self::MAX_LEN, |_| Value::Unset)
    }

    pub fn macros(&self) -> impl Iterator<Item = &Target> {
        self.0.iter().filter_map(|part| match part {
            Part::Macro(target) => Some(target),
            Part::Literal(_) => None,
        })
    }

    /// Expands the text with `lookup`, into at most `limit` bytes.
    #[inline]
    pub fn expand(&self, limit: usize, mut lookup: impl FnMut(&Target) -> Value) -> Value {
        let mut value = |part: &Part| match part {
            Part::Literal(value) => value.clone(),
            Part::Macro(target) => lookup(target),
        };
        if let [only] = self.0.as_slice() {
            return Some(value(only))
                .filter(Value::is_set)
                .unwrap_or_else(|| Value::text(b""));
        }
        let mut out = Vec::with_capacity(64);
        for part in &self.0 {
            let part = value(part);
            let bytes = part.bytes();
            out.extend_from_slice(bytes.get(..limit - out.len()).unwrap_or(&bytes));
        }
        Value::text(&out)
    }
}
