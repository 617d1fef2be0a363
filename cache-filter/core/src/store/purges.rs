//! Purges that name no single key. Finding their entries would mean reading every head, so they
//! are kept in a list, and each entry is checked against the new ones before its next use.

use super::globals::PurgeCount;
use super::purge_list::PurgeList;
use super::record::Name;
use super::set::{SETS, Set, Way};
use super::state::Store;
use crate::purge::LazyPurge;

/// How many heads one round of maintenance checks.
const SCAN_LIMIT: usize = 1000;

impl Store {
    /// How many of a log's purges this Envoy has applied.
    pub fn applied(&self, log: &str) -> Option<u64> {
        let (list, _) = self.records.read::<PurgeList>(Name::PurgeList)?;
        Some(list.applied(log))
    }

    /// Adds to the list. With `progress`, the purges bring a log that far, unless another worker was
    /// quicker, in which case the result is false.
    pub fn add_purges(&mut self, new: &[LazyPurge], progress: Option<(&str, u64)>) -> Option<bool> {
        let add = |list: &mut PurgeList| {
            if let Some((log, applied)) = progress {
                if list.applied(log) >= applied {
                    return Some((list.count(), false));
                }
                list.note_applied(log, applied);
            }
            list.add(new);
            Some((list.count(), true))
        };
        let (count, is_news) = self.records.update(Name::PurgeList, add)?;
        let announce = |known: &mut PurgeCount| {
            known.0 = known.0.max(count);
            Some(is_news)
        };
        self.records.update(Name::PurgeCount, announce)
    }

    /// Brings this worker's copy of the list up to date.
    pub(super) fn read_purges(&mut self) -> Option<()> {
        let (PurgeCount(count), _) = self.records.read(Name::PurgeCount)?;
        if count > self.purges.count() {
            self.purges = self.records.read(Name::PurgeList)?.0;
            self.unscanned = SETS;
        }
        Some(())
    }

    /// Checks some entries that no request has asked for, which frees the memory of the purged
    /// ones and keeps the others from falling off the list's end.
    pub(super) fn scan_for_purged(&mut self) -> Option<()> {
        self.read_purges()?;
        let (count, mut work) = (self.purges.count(), 0);
        while self.unscanned > 0 && work < SCAN_LIMIT {
            self.unscanned -= 1;
            self.last_scanned = (self.last_scanned + 1) % SETS;
            let index = self.last_scanned;
            let (mut set, cas) = self.records.read::<Set>(Name::Set(index))?;
            let due = set.ways.iter().filter(|way| way.purges < count).count();
            work += due + 1;
            let is_purged = |way: &mut Way| {
                let due = (way.purges < count).then(|| self.entries.get_head(way.entry_id(index)));
                due.flatten().is_some_and(|entry| {
                    let survived = std::mem::replace(&mut way.purges, count);
                    self.purges.cover(&entry.head, survived)
                })
            };
            let purged: Vec<_> = set.ways.extract_if(.., is_purged).collect();
            if due > 0 && self.records.write(Name::Set(index), &set, cas) {
                self.activity.purged += self.discard(index, &purged);
            }
        }
        Some(())
    }
}
