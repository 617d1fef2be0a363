//! What a file offers, divided into the parts that nodes accept and reject separately.

use std::collections::BTreeMap;
use std::sync::Arc;

use redan_config::{Config, Group, Membership};

use crate::{CACHE, SiteFilter, Snapshot, WAF};

/// The resources that one kind of stream gets.
///
/// One group's rejection must not take a change from another, and its cache's acceptance says
/// nothing about its WAF.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    /// Everything, by ADS.
    Gateway,
    /// One filter of one group, by standalone ECDS.
    Filter(Group, &'static str),
}

impl Feed {
    pub fn has_cache(&self) -> bool {
        matches!(self, Self::Gateway | Self::Filter(_, CACHE))
    }

    pub fn has_waf(&self) -> bool {
        matches!(self, Self::Gateway | Self::Filter(_, WAF))
    }
}

/// One valid version of the file, with its static sites packed.
pub struct Revision {
    pub config: Arc<Config>,
    pub sites: SiteFilter,
}

/// A snapshot for each feed, and which nodes may have it.
#[derive(Default)]
pub struct Offer {
    pub feeds: BTreeMap<Feed, Snapshot>,
    pub membership: Membership,
    /// What the snapshots were made from, if that was a file.
    pub revision: Option<Arc<Revision>>,
}
