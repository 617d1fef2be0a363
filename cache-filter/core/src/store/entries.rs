//! Where the entries that the index lists are kept. This is the part of the store that depends on
//! the host: Wasm workers share only bytes, and native ones can share the entries themselves.

use std::sync::Arc;

use crate::entry::Entry;

/// A place for one entry. The slots are a fixed set, and the index reuses them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub(super) set: u16,
    pub(super) way: u8,
}

/// Names one version of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryId {
    pub slot: Slot,
    pub(super) head: u64,
    pub(super) body: u64,
}

/// One worker's access to the entries of all workers.
///
/// Workers race for slots, so a store must give an entry only for the very id under which it was
/// put. Losing one is safe: it costs a miss. The methods with a default are for a store that has
/// to copy an entry in order to serve it.
pub trait EntryStore {
    fn get(&mut self, id: EntryId) -> Option<Arc<Entry>>;

    /// Replaces whatever is in the slot.
    fn put(&mut self, id: EntryId, entry: Entry);

    /// The same, for a new head on the body that is in the slot.
    fn put_head(&mut self, id: EntryId, entry: Arc<Entry>);

    fn clear(&mut self, slot: Slot);

    /// Like `get`, but only if that takes no copying.
    fn get_ready(&mut self, id: EntryId) -> Option<Arc<Entry>> {
        self.get(id)
    }

    /// Like `get`, but the body may be left out.
    fn get_head(&mut self, id: EntryId) -> Option<Arc<Entry>> {
        self.get(id)
    }

    /// Drops this worker's own copies until they take at most so many bytes.
    fn trim(&mut self, _bytes: usize) {}
}
