//! The record of the purges that name no single key.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::record::{Record, Word};
use crate::entry::Head;
use crate::purge::LazyPurge;

const MAX_PURGES: usize = 4096;
const MAX_BYTES: usize = 256 << 10;
/// Control-plane replicas each keep a log, and an Envoy may move between them.
const MAX_LOGS: usize = 16;

#[derive(Default, Deserialize, Serialize)]
pub(super) struct PurgeList {
    /// How many are no longer listed. An entry that was not checked against them is lost.
    dropped: u64,
    list: VecDeque<LazyPurge>,
    /// How much of each purge log has been applied, the most recent last.
    logs: Vec<(String, u64)>,
}

impl PurgeList {
    pub fn count(&self) -> u64 {
        self.dropped + self.list.len() as u64
    }

    /// Whether any after the first `survived` applies.
    pub fn cover(&self, head: &Head, survived: u64) -> bool {
        let Some(checked) = survived.checked_sub(self.dropped) else {
            return true;
        };
        let tags = head.tags();
        (self.list.iter().skip(checked as usize))
            .any(|purge| purge.covers((&head.key, &head.selector), &tags))
    }

    pub fn add(&mut self, new: &[LazyPurge]) {
        self.list.extend(new.iter().cloned());
        let mut bytes = 0;
        let fits = |purge: &&LazyPurge| {
            bytes += purge.size();
            **purge != LazyPurge::All && bytes <= MAX_BYTES
        };
        let kept = self
            .list
            .iter()
            .rev()
            .take(MAX_PURGES)
            .take_while(fits)
            .count();
        self.dropped += self.list.drain(..self.list.len() - kept).count() as u64;
    }

    /// How many of a log's purges have been applied.
    pub fn applied(&self, log: &str) -> u64 {
        let known = self.logs.iter().find(|(id, _)| id == log);
        known.map_or(0, |&(_, applied)| applied)
    }

    pub fn note_applied(&mut self, log: &str, applied: u64) {
        self.logs.retain(|(id, _)| id != log);
        self.logs.push((log.to_owned(), applied));
        self.logs.drain(..self.logs.len().saturating_sub(MAX_LOGS));
    }
}

impl Record for PurgeList {
    fn decode(words: &[Word]) -> Option<Self> {
        postcard::from_bytes(words.as_flattened()).ok()
    }

    fn encode(&self, words: &mut Vec<u64>) {
        let mut bytes = postcard::to_allocvec(self).unwrap_or_default();
        bytes.resize(bytes.len().next_multiple_of(size_of::<Word>()), 0);
        words.extend(bytes.as_chunks().0.iter().map(|&w| u64::from_le_bytes(w)));
    }
}
