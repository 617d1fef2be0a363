//! What a pass of the planner has come to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use redan_config::FilterConfig;

use super::served::Served;
use crate::cluster::Key;
use crate::targets::{Fault, Located};

#[derive(Default)]
pub struct Plan {
    /// The ancestors whose proxies are to be wired.
    pub groups: BTreeMap<Key, Group>,
    /// The others, with what keeps them from it.
    pub unlocated: BTreeMap<Key, Fault>,
    /// By policy.
    pub outcomes: BTreeMap<Key, Outcome>,
}

pub struct Group {
    pub located: Located,
    /// By the kind of policy.
    pub served: [Arc<Served>; 2],
    /// What a proxy enforces that is no canary, and has no purge to catch up with.
    pub waf: Option<Arc<FilterConfig>>,
    pub cache: Option<Arc<redan_cache_core::Config>>,
    /// Differs whenever `cache` does.
    pub cache_version: u64,
    /// What `waf` was compiled from.
    pub profiles: Arc<redan_compiler::Policy>,
}

/// By policy, the compiler's warnings and what else its owner should know.
pub type Notes = BTreeMap<Key, BTreeSet<String>>;

pub struct Outcome {
    pub uid: String,
    pub generation: i64,
    /// The planner has yet to look at this generation.
    pub is_queued: bool,
    /// Why this generation was not taken up.
    pub fault: Option<Fault>,
    /// Its ancestors and the targets that have none, with what is wrong there.
    pub places: BTreeMap<Key, Option<Fault>>,
    pub notes: BTreeSet<String>,
    /// The generation of the last good version.
    pub live: Option<i64>,
    /// The stage of its roll-out, or the end of one that failed.
    pub rollout: Option<RolloutState>,
    /// For `status.record`.
    pub record: Arc<str>,
    /// For `status.purged`, once all proxies run this generation.
    pub purged: Option<String>,
}

#[derive(Clone)]
pub struct RolloutState {
    pub reason: &'static str,
    pub message: String,
    /// Whether all proxies are meant to enforce the new version by now.
    pub is_everywhere: bool,
}
