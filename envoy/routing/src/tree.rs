//! One host's path patterns, as a tree of segments.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Segment;

/// The leaves are indices into the table's values.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Tree {
    end: Option<usize>,
    literals: BTreeMap<Vec<u8>, Tree>,
    parameter: Option<Box<Tree>>,
    rest: Option<usize>,
}

impl Tree {
    /// Where the pattern's value belongs.
    pub fn leaf(&mut self, pattern: &[Segment]) -> &mut Option<usize> {
        match pattern {
            [] => &mut self.end,
            [Segment::Rest, ..] => &mut self.rest,
            [Segment::Parameter, below @ ..] => self.parameter.get_or_insert_default().leaf(below),
            [Segment::Literal(literal), below @ ..] => {
                (self.literals.entry(literal.clone().into()).or_default()).leaf(below)
            }
        }
    }

    /// Whether every path gives the same.
    pub fn is_uniform(&self) -> bool {
        self.end.is_none() && self.literals.is_empty() && self.parameter.is_none()
    }

    /// The most specific match. `path` is in lower case, and empty or starts with a slash.
    pub fn find(&self, path: &[u8]) -> Option<usize> {
        let Some((_, path)) = path.split_first().filter(|(_, path)| !path.is_empty()) else {
            return self.end.or(self.rest);
        };
        let length = path.iter().position(|&b| b == b'/').unwrap_or(path.len());
        let (segment, below) = path.split_at(length);
        let parameter = self.parameter.as_deref().filter(|_| !segment.is_empty());
        let branches = self.literals.get(segment).into_iter().chain(parameter);
        { branches }.find_map(|tree| tree.find(below)).or(self.rest)
    }
}
