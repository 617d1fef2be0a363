//! Entries that all workers serve from the same memory.

use std::sync::{Arc, PoisonError, RwLock};

use super::entries::{EntryId, EntryStore, Slot};
use super::set::SETS;
use crate::entry::Entry;

type Ways = Vec<Option<(EntryId, Arc<Entry>)>>;

/// The [`EntryStore`] for workers that share memory. Each set has a lock, which a hit only reads.
pub struct SharedEntries(Vec<RwLock<Ways>>);

impl Default for SharedEntries {
    fn default() -> Self {
        Self(Vec::from_iter((0..SETS).map(|_| RwLock::default())))
    }
}

impl SharedEntries {
    /// Returns what was there, so that it is freed outside the lock.
    fn replace(
        &self,
        slot: Slot,
        new: Option<(EntryId, Arc<Entry>)>,
    ) -> Option<(EntryId, Arc<Entry>)> {
        let set = self.0.get(usize::from(slot.set))?;
        let (mut ways, way) = (
            set.write().unwrap_or_else(PoisonError::into_inner),
            usize::from(slot.way),
        );
        if ways.len() <= way {
            ways.resize(way + 1, None);
        }
        std::mem::replace(ways.get_mut(way)?, new)
    }
}

impl EntryStore for Arc<SharedEntries> {
    fn get(&mut self, id: EntryId) -> Option<Arc<Entry>> {
        let set = self.0.get(usize::from(id.slot.set))?;
        let ways = set.read().unwrap_or_else(PoisonError::into_inner);
        let (stored, entry) = ways.get(usize::from(id.slot.way))?.as_ref()?;
        (*stored == id).then(|| entry.clone())
    }

    fn put(&mut self, id: EntryId, mut entry: Entry) {
        // The budget counts a body's length, and a fill's buffer may be twice that.
        Arc::get_mut(&mut entry.body).map(Vec::shrink_to_fit);
        self.put_head(id, Arc::new(entry));
    }

    fn put_head(&mut self, id: EntryId, entry: Arc<Entry>) {
        self.replace(id.slot, Some((id, entry)));
    }

    fn clear(&mut self, slot: Slot) {
        self.replace(slot, None);
    }
}
