//! Entries as bytes in the shared store, and a worker's copies of those that it has served.
//!
//! Head and body are apart, because each read copies a whole value. Both are written without
//! compare-and-swap but end with their id, so a lost race shows as a miss.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use redan_filter_api::{Cas, SharedStore};

use super::entries::{EntryId, EntryStore, Slot};
use super::record::Name;
use crate::entry::{Entry, Head};

/// The last byte of each head and body. A value with another one reads as absent.
const VERSION: u8 = 2;

/// The [`EntryStore`] for workers that share no memory.
pub struct SerializedEntries {
    shared: Rc<dyn SharedStore>,
    /// Slots come from a seeded hash, so this map's fixed seeds give clients nothing to aim at.
    copies: HashMap<Slot, LocalCopy>,
    order: VecDeque<Slot>,
    copied_bytes: usize,
}

struct LocalCopy {
    id: EntryId,
    entry: Arc<Entry>,
    /// Spares it once when its turn to go comes.
    used: bool,
}

impl SerializedEntries {
    pub fn new(shared: Rc<dyn SharedStore>) -> Self {
        Self {
            shared,
            copies: HashMap::new(),
            order: VecDeque::new(),
            copied_bytes: 0,
        }
    }

    fn read(&self, name: Name, id: u64) -> Option<Vec<u8>> {
        let (mut value, _) = self.shared.get(&name.key()).ok()?;
        let part = value.strip_suffix(&[VERSION])?;
        value.truncate(part.strip_suffix(&id.to_le_bytes())?.len());
        Some(value)
    }

    fn write(&self, name: Name, id: u64, mut part: Vec<u8>) {
        part.reserve_exact(size_of_val(&id) + 1);
        part.extend(id.to_le_bytes());
        part.push(VERSION);
        let _ = self.shared.set(&name.key(), &part, Cas::ANY);
    }

    fn read_head(&self, id: EntryId) -> Option<Head> {
        postcard::from_bytes(&self.read(Name::Head(id.slot), id.head)?).ok()
    }

    fn write_head(&self, id: EntryId, head: &Head) {
        if let Ok(bytes) = postcard::to_extend(head, Vec::with_capacity(head.footprint())) {
            self.write(Name::Head(id.slot), id.head, bytes);
        }
    }

    fn keep_copy(&mut self, id: EntryId, entry: Arc<Entry>) {
        self.copied_bytes += entry.footprint();
        let used = false;
        match self.copies.insert(id.slot, LocalCopy { id, entry, used }) {
            Some(old) => self.copied_bytes -= old.entry.footprint(),
            None => self.order.push_back(id.slot),
        }
    }
}

impl EntryStore for SerializedEntries {
    fn get(&mut self, id: EntryId) -> Option<Arc<Entry>> {
        if let Some(entry) = self.get_ready(id) {
            return Some(entry);
        }
        let head = self.read_head(id)?;
        // Another worker may have revalidated the head of a body that is here already.
        let body = match (self.copies.get(&id.slot)).filter(|copy| copy.id.body == id.body) {
            Some(copy) => copy.entry.body.clone(),
            None => Arc::new(self.read(Name::Body(id.slot), id.body)?),
        };
        let entry = Arc::new(Entry::new(head, body));
        self.keep_copy(id, entry.clone());
        Some(entry)
    }

    /// It keeps no copy. Only a hit does, so a scan displaces none.
    fn put(&mut self, id: EntryId, entry: Entry) {
        self.write(
            Name::Body(id.slot),
            id.body,
            Arc::unwrap_or_clone(entry.body),
        );
        self.write_head(id, &entry.head);
    }

    fn clear(&mut self, slot: Slot) {
        for name in [Name::Head(slot), Name::Body(slot)] {
            let _ = self.shared.set(&name.key(), &[], Cas::ANY);
        }
    }

    fn put_head(&mut self, id: EntryId, entry: Arc<Entry>) {
        self.write_head(id, &entry.head);
        self.keep_copy(id, entry);
    }

    fn get_ready(&mut self, id: EntryId) -> Option<Arc<Entry>> {
        let copy = self.copies.get_mut(&id.slot).filter(|copy| copy.id == id)?;
        copy.used = true;
        Some(copy.entry.clone())
    }

    fn get_head(&mut self, id: EntryId) -> Option<Arc<Entry>> {
        Some(Arc::new(Entry::new(self.read_head(id)?, Arc::default())))
    }

    fn trim(&mut self, bytes: usize) {
        while self.copied_bytes > bytes
            && let Some(slot) = self.order.pop_front()
        {
            if let Some(copy) = self.copies.get_mut(&slot).filter(|copy| copy.used) {
                copy.used = false;
                self.order.push_back(slot);
            } else if let Some(copy) = self.copies.remove(&slot) {
                self.copied_bytes -= copy.entry.footprint();
            }
        }
    }
}
