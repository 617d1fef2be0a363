//! How a rule came to match, with nothing masked. A filter never asks for it.

use std::ops::Range;

use serde::Serialize;

use crate::anomaly::{Features, Observation};
use crate::exclusion::Exclusion;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub rule: String,
    /// The field's label. A rule that reads a fact or a variable has none.
    pub field: Option<String>,
    /// SecLang's name for what was read, such as `ARGS:q`.
    pub variable: Option<String>,
    /// As the request's parser gave it.
    pub value: Vec<u8>,
    /// Each decoding that changed it, with the result.
    pub steps: Vec<(&'static str, Vec<u8>)>,
    /// The bytes that matched, in the last step's result or else in the value.
    pub matched: Option<Range<usize>>,
}

/// A match that an exclusion covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Excused {
    pub rule: String,
    pub field: Option<String>,
    /// Where the exclusion was written, such as `preset wordpress`.
    pub by: String,
}

/// Enough to show, or to exclude, every field of a large form.
const MAX_PIECES: usize = 1024;

/// Holds nothing unless it was started.
#[derive(Debug, Default)]
pub(crate) struct EvidenceLog {
    is_on: bool,
    pub pieces: Vec<Evidence>,
    pub excused: Vec<Excused>,
    /// With the features of the field's name.
    pub observed: Vec<(Observation, Features)>,
}

impl EvidenceLog {
    pub fn start(&mut self) {
        self.is_on = true;
    }

    #[inline]
    pub fn add(&mut self, evidence: impl FnOnce() -> Evidence) {
        if self.is_on && self.pieces.len() < MAX_PIECES {
            self.pieces.push(evidence());
        }
    }

    #[inline]
    pub fn observe(&mut self, observation: impl FnOnce() -> (Observation, Features)) {
        if self.is_on {
            self.observed.push(observation());
        }
    }

    pub fn excuse(&mut self, rule: &str, field: Option<&str>, exclusion: &Exclusion) {
        if self.is_on && self.excused.len() < MAX_PIECES {
            self.excused.push(Excused {
                rule: rule.to_owned(),
                field: field.map(str::to_owned),
                by: exclusion.source.clone(),
            });
        }
    }
}
