//! The WAF's policies while a roll-out holds the file's own back.

use std::collections::{BTreeMap, BTreeSet};

use redan_config::FilterConfig;

use crate::Feed;

/// What nodes get in place of the file's own policies.
#[derive(Default)]
pub struct Staging {
    pub feeds: BTreeMap<Feed, StagedWaf>,
    /// The gateway's routes on which any of these policies wants the WAF.
    pub inspected: BTreeSet<String>,
    /// The most of a body that they hold.
    pub inspect_limit: u64,
    /// Whether any of them has a challenge.
    pub has_challenge: bool,
    /// The audiences for which the trial changes something.
    pub changed: BTreeSet<String>,
}

/// What one feed gets.
pub struct StagedWaf {
    pub waf: FilterConfig,
    /// The stage's token, if every node takes part.
    pub trial: Option<u64>,
    pub canary: Option<StagedCanary>,
}

/// What its nodes up to the rank `cutoff` get instead.
pub struct StagedCanary {
    pub waf: FilterConfig,
    pub token: u64,
    pub cutoff: u32,
}
