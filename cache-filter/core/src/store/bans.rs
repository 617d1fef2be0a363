//! Purges that name no single key. Finding their entries would mean reading every head, so they
//! are kept in a list, and each entry is checked against the new ones before its next use.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::books::BanCount;
use super::record::{Name, Record, Word};
use super::set::{Set, Way};
use super::{SETS, SharedData, Store};
use crate::entry::Head;
use crate::purge::Ban;

const MAX_BANS: usize = 4096;
const MAX_BYTES: usize = 256 << 10;
/// Control-plane replicas each keep a log, and an Envoy may move between them.
const MAX_LOGS: usize = 16;
/// How many heads one round of maintenance checks.
const PATROL: usize = 1000;

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Bans {
    /// How many are no longer listed. An entry that was not checked against them is lost.
    dropped: u64,
    list: VecDeque<Ban>,
    /// How much of each purge log has been applied, the most recent last.
    logs: Vec<(String, u64)>,
}

impl Bans {
    pub fn count(&self) -> u64 {
        self.dropped + self.list.len() as u64
    }

    /// Whether any after the first `survived` applies.
    pub fn forbid(&self, head: &Head, survived: u64) -> bool {
        let Some(checked) = survived.checked_sub(self.dropped) else {
            return true;
        };
        let tags = head.tags();
        (self.list.iter().skip(checked as usize)).any(|ban| ban.covers(&head.key, &tags))
    }

    fn add(&mut self, new: &[Ban]) {
        self.list.extend(new.iter().cloned());
        let mut bytes = 0;
        let fits = |ban: &&Ban| {
            bytes += ban.size();
            **ban != Ban::All && bytes <= MAX_BYTES
        };
        let kept = self
            .list
            .iter()
            .rev()
            .take(MAX_BANS)
            .take_while(fits)
            .count();
        self.dropped += self.list.drain(..self.list.len() - kept).count() as u64;
    }

    fn applied(&self, log: &str) -> u64 {
        let known = self.logs.iter().find(|(id, _)| id == log);
        known.map_or(0, |&(_, applied)| applied)
    }
}

impl Record for Bans {
    fn decode(_: u8, words: &[Word]) -> Option<Self> {
        postcard::from_bytes(words.as_flattened()).ok()
    }

    fn encode(&self, words: &mut Vec<u64>) {
        let mut bytes = postcard::to_allocvec(self).unwrap_or_default();
        bytes.resize(bytes.len().next_multiple_of(size_of::<Word>()), 0);
        words.extend(bytes.as_chunks().0.iter().map(|&w| u64::from_le_bytes(w)));
    }
}

impl<S: SharedData> Store<S> {
    /// How many of a log's purges this Envoy has applied.
    pub fn applied(&self, log: &str) -> Option<u64> {
        Some(self.records.read::<Bans>(Name::Bans)?.0.applied(log))
    }

    /// Adds bans. With `progress`, they bring a log that far, unless another worker was quicker,
    /// in which case the result is false.
    pub fn ban(&mut self, new: &[Ban], progress: Option<(&str, u64)>) -> Option<bool> {
        let (count, is_news) = self.records.update(Name::Bans, |bans: &mut Bans| {
            if let Some((log, applied)) = progress {
                if bans.applied(log) >= applied {
                    return Some((bans.count(), false));
                }
                bans.logs.retain(|(id, _)| id != log);
                bans.logs.push((log.to_owned(), applied));
                bans.logs.drain(..bans.logs.len().saturating_sub(MAX_LOGS));
            }
            bans.add(new);
            Some((bans.count(), true))
        })?;
        self.records.update(Name::BanCount, |known: &mut BanCount| {
            known.0 = known.0.max(count);
            Some(is_news)
        })
    }

    /// Brings this worker's copy of the list up to date.
    pub(super) fn read_bans(&mut self) -> Option<()> {
        let (BanCount(count), _) = self.records.read(Name::BanCount)?;
        if count > self.bans.count() {
            self.bans = self.records.read(Name::Bans)?.0;
            self.unpatrolled = SETS;
        }
        Some(())
    }

    /// Checks some entries that no request has asked for, which frees the memory of the banned
    /// ones and keeps the others from falling off the list's end.
    pub(super) fn patrol(&mut self) -> Option<()> {
        self.read_bans()?;
        let (count, mut work) = (self.bans.count(), 0);
        while self.unpatrolled > 0 && work < PATROL {
            self.unpatrolled -= 1;
            self.patrolled = (self.patrolled + 1) % SETS;
            let index = self.patrolled;
            let (mut set, cas) = self.records.read::<Set>(Name::Set(index))?;
            let due = set.ways.iter().filter(|way| way.purges < count).count();
            work += due + 1;
            let banned = |way: &mut Way| {
                let head = (way.purges < count).then(|| self.read_head(index, way));
                let banned = head.flatten().map(|h| self.bans.forbid(&h, way.purges));
                way.purges = if banned.is_some() { count } else { way.purges };
                banned == Some(true)
            };
            let banned: Vec<_> = set.ways.extract_if(.., banned).collect();
            if due > 0 && self.records.write(Name::Set(index), &set, cas) {
                self.usage.purged += self.discard(index, &banned);
            }
        }
        Some(())
    }
}
