//! Tells from the version that a proxy has acknowledged which policies it runs as they are now.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use crate::cluster::Key;

const REMEMBERED: usize = 256;

/// For a filter's unread `$schema`. Envoy acknowledges, and does not load, what it has just rejected,
/// and a new leader would take that for the truth if its configuration were the same.
pub static SALT: LazyLock<String> = LazyLock::new(redan_fleet::store::random_name);

/// Of one filter of one group. An edit of one policy changes the filter's version, and leaves all
/// other policies as enforced as they were.
#[derive(Clone, Default)]
pub struct Served {
    serial: u64,
    /// The latest is first.
    versions: VecDeque<(u64, Progress)>,
    /// Each policy's part in the filter, and the serial from which it has been so.
    parts: BTreeMap<Key, (u64, u64)>,
    /// The highest rank of a canary.
    pub cutoff: Option<u32>,
}

/// How far a proxy has come.
#[derive(Clone, Copy, PartialEq)]
pub struct Progress {
    serial: u64,
    pub is_canary: bool,
}

/// The hashes of all that each policy contributes to a filter.
#[derive(Default)]
pub struct Parts(BTreeMap<Key, DefaultHasher>);

impl Parts {
    pub fn add(&mut self, policy: &Key, part: impl Hash) {
        part.hash(self.0.entry(policy.clone()).or_default());
    }
}

impl Served {
    pub fn then(&self, parts: &Parts, version: u64, canary: Option<(u64, u32)>) -> Self {
        let serial = self.serial + 1;
        let since = |(key, hasher): (&Key, &DefaultHasher)| {
            let known = self
                .parts
                .get(key)
                .filter(|(hash, _)| *hash == hasher.finish());
            (
                key.clone(),
                known.copied().unwrap_or((hasher.finish(), serial)),
            )
        };
        let mut versions = self.versions.clone();
        let all = [
            (Some(version), false),
            (canary.map(|(version, _)| version), true),
        ];
        for (version, is_canary) in all.into_iter().filter_map(|(own, kind)| Some((own?, kind))) {
            versions.retain(|(known, _)| *known != version);
            versions.push_front((version, Progress { serial, is_canary }));
        }
        versions.truncate(REMEMBERED);
        Self {
            serial,
            versions,
            parts: parts.0.iter().map(since).collect(),
            cutoff: canary.map(|(_, cutoff)| cutoff),
        }
    }

    pub fn progress(&self, version: u64) -> Option<Progress> {
        let found = self.versions.iter().find(|(known, _)| *known == version);
        found.map(|(_, progress)| *progress)
    }

    pub fn has_reached(&self, policy: &Key, progress: Progress) -> bool {
        (self.parts.get(policy)).is_some_and(|(_, since)| *since <= progress.serial)
    }
}
