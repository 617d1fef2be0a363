//! What nodes get on top of the file's resources. It makes no generation, and a rejection that leads
//! back to an earlier one takes none of it away.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Resource;
use super::purges::Purges;
use crate::translate::{BAN_FILTERS, CACHE};

/// What an operator can wait for every node to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Purges,
    Bans,
}

impl Topic {
    pub const ALL: [Self; 2] = [Self::Purges, Self::Bans];

    /// The filters that carry it.
    pub fn filters(self) -> &'static [&'static str] {
        match self {
            Self::Purges => &[CACHE],
            Self::Bans => &BAN_FILTERS,
        }
    }
}

#[derive(Default)]
pub struct Overlay {
    pub purges: Purges,
    /// For every node that has the WAF's place in its chain.
    pub filters: BTreeMap<String, Arc<Resource>>,
    /// Counts the changes to any of this.
    pub serial: u64,
}
