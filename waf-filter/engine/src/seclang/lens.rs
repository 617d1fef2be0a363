//! What a value has to be screened as, under all the transformations that rules give it.
//!
//! Rules share a few dozen chains of transformations, and most steps leave most values as they
//! are. So the chains form a tree, a value's classes of bytes tell which branches can change it,
//! and only a changed value goes through the screen again.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Operator, Text};
use crate::matching::{Bits, Classes};
use crate::transform::Transform;

/// What all rules do with the values of one kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lens {
    /// Of the rulebook's screens, one that knows all of `operators`.
    pub screen: u32,
    pub operators: Bits,
    /// The tree of transformations, each node before those below it.
    pub nodes: Vec<Node>,
    /// What can set off any node.
    pub trigger: Classes,
    /// The probes that the screen cannot rule out for any value.
    pub unscreened: Vec<u32>,
    /// All of them, in order.
    pub probes: Vec<Probe>,
}

/// A test on a value that depends on nothing else, so that its answer can be remembered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Probe {
    /// Under which candidates are listed: the operator, or another for its negation.
    pub id: u32,
    pub operator: u32,
    pub negated: bool,
    pub transforms: Vec<Transform>,
    pub multi_match: bool,
}

impl Lens {
    /// Runs the probes with this id.
    pub(crate) fn confirms(&self, operators: &[Operator], id: u32, value: &[u8]) -> bool {
        let from = self.probes.partition_point(|probe| probe.id < id);
        let mut own = self
            .probes
            .iter()
            .skip(from)
            .take_while(|probe| probe.id == id);
        own.any(|probe| probe.may_match(operators, value))
    }
}

impl Probe {
    fn may_match(&self, operators: &[Operator], value: &[u8]) -> bool {
        let Some(operator) = operators.get(self.operator as usize) else {
            return true;
        };
        let operand = operator
            .operand()
            .map(Text::without_macros)
            .unwrap_or_default();
        let may_match = |reading: &[u8]| operator.decide(reading, &operand) != Some(self.negated);
        let mut reading = Cow::Borrowed(value);
        for transform in &self.transforms {
            let mut next = Vec::new();
            if transform.apply(&reading, &mut next) {
                if self.multi_match && may_match(&reading) {
                    return true;
                }
                reading = next.into();
            }
        }
        may_match(&reading)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub transform: Transform,
    /// How many of the following nodes are below this one.
    pub below: u32,
    /// What can set off this node or one below it.
    pub trigger: Classes,
    /// The shortest value that can still match after these nodes.
    pub least_len: u32,
    /// The operators of the chains that pass through this node, and a screen that knows them.
    pub operators: Bits,
    pub screen: u32,
}

/// A program's lenses, as indexes into the rulebook's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lenses {
    /// For the names and the values of each source.
    pub by_source: Vec<[Option<u32>; 2]>,
    /// For the values of the request headers that rules single out.
    pub by_header: Vec<(String, u32)>,
}
