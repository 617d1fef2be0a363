//! How a rule came to match, with nothing masked. A filter never asks for it.

use std::ops::Range;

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

/// Enough to show, or to exclude, every field of a large form.
const MAX_PIECES: usize = 1024;

/// Holds nothing unless it was started.
#[derive(Debug, Default)]
pub(crate) struct EvidenceLog(Option<Vec<Evidence>>);

impl EvidenceLog {
    pub fn start(&mut self) {
        self.0.get_or_insert_default();
    }

    #[inline]
    pub fn add(&mut self, evidence: impl FnOnce() -> Evidence) {
        if let Some(pieces) = self.0.as_mut().filter(|pieces| pieces.len() < MAX_PIECES) {
            pieces.push(evidence());
        }
    }

    pub fn pieces(&self) -> &[Evidence] {
        self.0.as_deref().unwrap_or_default()
    }
}
