//! Finding the entry for a request.

use std::sync::Arc;

use redan_filter_api::Cas;

use super::lock_state::LockState;
use super::record::Name;
use super::set::{Set, Way};
use super::state::Store;
use super::write::{Generation, Stored};
use crate::entry::Entry;
use crate::key::Key;
use crate::variant::Vary;

pub(crate) enum Found {
    Entry(Stored),
    OtherVariants,
    Nothing,
}

/// A set as a request saw it.
pub(crate) struct SetView {
    pub generation: Generation,
    pub(super) set: Set,
    pub(super) cas: Cas,
}

impl SetView {
    /// Of the lock for this request's response.
    pub fn lock_state(&self) -> Option<LockState> {
        let mut locks = self.set.locks.iter().copied();
        locks.find(|state| state.id == self.generation.lock_id)
    }
}

impl Store {
    /// The variant of `key` with the selector that `select` gives. `None` if the shared store failed.
    pub fn find(
        &mut self,
        key: &Key,
        select: impl Fn(&Vary) -> Vec<u8>,
    ) -> Option<(Found, SetView)> {
        self.read_purges()?;
        let (index, hash) = self.locate(key);
        let (set, cas) = self.records.read::<Set>(Name::Set(index))?;
        let variants = || set.ways.iter().filter(|way| way.key == hash);
        let ids = || variants().map(|way| way.entry_id(index));
        // All variants of a URL have one `Vary`.
        let any = (ids().find_map(|id| self.entries.get_ready(id)))
            .or_else(|| ids().find_map(|id| self.entries.get_head(id)));
        let (selector, otherwise) = match any {
            Some(entry) => (select(&entry.head.vary), Found::OtherVariants),
            None => (select(&Vary::default()), Found::Nothing),
        };
        let selected = self.hasher.hash(&selector);
        let way = variants().find(|way| way.selector == selected).copied();
        let generation = Generation {
            set: index,
            epoch: set.epoch,
            purges: self.purges.count(),
            lock_id: hash ^ selected,
        };
        let mut view = SetView {
            generation,
            set,
            cas,
        };
        let Some(way) = way else {
            return Some((otherwise, view));
        };
        let entry = self.entries.get(way.entry_id(index));
        self.trim_copies();
        let entry = entry.filter(|entry| entry.head.key == *key && entry.head.selector == selector);
        let found = entry.and_then(|entry| self.use_entry(&mut view, way, entry));
        Some((found.map_or(Found::Nothing, Found::Entry), view))
    }

    /// Checks an entry against new purges, and counts its use.
    fn use_entry(&mut self, view: &mut SetView, way: Way, entry: Arc<Entry>) -> Option<Stored> {
        let Generation { set, purges, .. } = view.generation;
        let stored = Stored { entry, set, way };
        let unchecked = way.purges < purges;
        if unchecked && self.purges.cover(&stored.entry.head, way.purges) {
            self.activity.purged += self.remove(&stored);
            return None;
        }
        let listed = view.set.way(way.id)?;
        listed.purges = way.purges.max(purges);
        if listed.touch() | unchecked {
            // One try: a use that goes uncounted does no harm.
            self.records.write(Name::Set(set), &view.set, view.cas);
        }
        Some(stored)
    }

    /// Whether an entry has escaped invalidations and purges since the fetch began.
    pub fn is_intact(&mut self, stored: &Stored, generation: Generation) -> bool {
        let head = &stored.entry.head;
        let (index, hash) = self.locate(&head.key);
        let set = self.records.read::<Set>(Name::Set(index));
        set.is_some_and(|(set, _)| !set.invalidated_since(hash, generation.epoch))
            && self.read_purges().is_some()
            && !self.purges.cover(head, generation.purges)
    }
}
