//! A worker's own memory: copies of entries that it has served, and responses still arriving.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use super::record::Slot;
use super::set::Way;
use crate::entry::Entry;

/// A part of the worker's allowance, given back when dropped.
pub(crate) struct Claim {
    bytes: usize,
    total: Rc<Cell<usize>>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.bytes);
    }
}

struct Held {
    id: u64,
    body: u64,
    entry: Rc<Entry>,
    /// Spares it once when its turn to go comes.
    used: bool,
}

#[derive(Default)]
pub(super) struct Local {
    allowance: usize,
    /// Slots come from a seeded hash, so this map's fixed seeds give clients nothing to aim at.
    copies: HashMap<Slot, Held>,
    order: VecDeque<Slot>,
    copied: usize,
    claimed: Rc<Cell<usize>>,
}

impl Local {
    pub fn allowance(&self) -> usize {
        self.allowance
    }

    pub fn set_allowance(&mut self, bytes: usize) {
        self.allowance = bytes;
        self.trim();
    }

    /// The copy of a slot, if it is of the entry that the index lists there now.
    pub fn get(&mut self, slot: Slot, id: u64) -> Option<Rc<Entry>> {
        let held = self.copies.get_mut(&slot).filter(|held| held.id == id)?;
        held.used = true;
        Some(held.entry.clone())
    }

    /// The copy of a body whose head another worker has revalidated.
    pub fn body(&self, slot: Slot, id: u64) -> Option<Rc<Vec<u8>>> {
        let held = self.copies.get(&slot).filter(|held| held.body == id)?;
        Some(held.entry.body.clone())
    }

    pub fn insert(&mut self, slot: Slot, way: &Way, entry: Rc<Entry>) {
        self.copied += entry.footprint();
        let held = Held {
            id: way.id,
            body: way.body,
            entry,
            used: false,
        };
        match self.copies.insert(slot, held) {
            Some(old) => self.copied -= old.entry.footprint(),
            None => self.order.push_back(slot),
        }
        self.trim();
    }

    pub fn claim(&self) -> Claim {
        Claim {
            bytes: 0,
            total: self.claimed.clone(),
        }
    }

    /// Sets a claim to `bytes`, at the cost of copies. False if other claims leave no room.
    pub fn grow(&mut self, claim: &mut Claim, bytes: usize) -> bool {
        let total = self.claimed.get() - claim.bytes + bytes;
        if total > self.allowance {
            return false;
        }
        self.claimed.set(total);
        claim.bytes = bytes;
        self.trim();
        true
    }

    fn trim(&mut self) {
        while self.copied + self.claimed.get() > self.allowance
            && let Some(slot) = self.order.pop_front()
        {
            if let Some(held) = self.copies.get_mut(&slot).filter(|held| held.used) {
                held.used = false;
                self.order.push_back(slot);
            } else if let Some(held) = self.copies.remove(&slot) {
                self.copied -= held.entry.footprint();
            }
        }
    }
}
