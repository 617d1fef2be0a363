//! What a value has to be screened as, under all the transformations that rules give it.
//!
//! Rules share a few dozen chains of transformations, and most steps leave most values as they
//! are. So the chains form a tree, a value's classes of bytes tell which branches can change it,
//! and only a changed value goes through the screen again.

use serde::{Deserialize, Serialize};

use crate::matching::{Bits, Classes};
use crate::transform::Transform;

/// What all rules do with the values of one kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lens {
    pub operators: Bits,
    /// The tree of transformations, each node before those below it.
    pub nodes: Vec<Node>,
    /// What can set off any node.
    pub trigger: Classes,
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
    /// The operators of the chains that pass through this node.
    pub operators: Bits,
}

/// A program's lenses, as indexes into the rulebook's.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lenses {
    /// For the names and the values of each source.
    pub by_source: Vec<[Option<u32>; 2]>,
    /// For the values of the request headers that rules single out.
    pub by_header: Vec<(String, u32)>,
}
