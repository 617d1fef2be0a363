//! Adding, changing and removing entries.

use std::sync::Arc;

use postcard::ser_flavors::Size;

use super::record::Name;
use super::set::{Set, SetLimits, Way};
use super::state::Store;
use crate::entry::{Entry, Head};
use crate::key::Key;
use crate::status::NotStored;

/// What Envoy spends on a slot's two keys, and the index on its way and its ghosts.
const SLOT_OVERHEAD: usize = 400;

/// An entry, and where the index listed it.
pub(crate) struct Stored {
    pub entry: Arc<Entry>,
    pub(super) set: u16,
    pub(super) way: Way,
}

impl Stored {
    pub fn is_known_unaltered(&self) -> bool {
        self.way.unaltered
    }
}

/// Names a stored body.
#[derive(Clone, Copy, Debug)]
pub struct BodyId {
    set: u16,
    body: u64,
}

/// The state of the store when a fetch began. A later invalidation or purge voids the response.
#[derive(Clone, Copy, Default)]
pub(crate) struct Generation {
    pub(super) set: u16,
    pub(super) epoch: u64,
    pub(super) purges: u64,
    /// Equal for requests that, as far as is known, can share a response.
    pub lock_id: u64,
}

impl Store {
    pub fn insert(
        &mut self,
        head: Head,
        body: Vec<u8>,
        generation: Generation,
        max_variants: usize,
    ) -> Result<BodyId, NotStored> {
        let (index, key) = self.locate(&head.key);
        let bytes = cost(&head, body.len())?;
        let id = self.next_id();
        let mut way = Way {
            id,
            body: id,
            key,
            vary: self.hasher.hash(head.vary.bytes()),
            selector: self.hasher.hash(&head.selector),
            purges: generation.purges,
            bytes,
            ..Way::default()
        };
        // It would be found out at its first use, but only after displacing a newer response.
        if self.read_purges().is_none() || self.purges.cover(&head, generation.purges) {
            return Err(NotStored::Invalidated);
        }
        let totals = self.reserve(bytes.into()).ok_or(NotStored::Busy)?;
        let listed = self.list(&mut way, generation, self.set_limits(&totals, max_variants));
        match listed {
            Ok(()) => {
                let entry = Entry::new(head, Arc::new(body));
                self.entries.put(way.entry_id(index), entry);
                self.clear_if_unlisted(index, &way);
                self.released.off_probation += u64::from(bytes) * u64::from(!way.probation);
            }
            Err(_) => self.release(bytes.into(), true),
        }
        self.flush_totals();
        listed.map(|()| BodyId {
            set: index,
            body: id,
        })
    }

    /// Enters a way in its set, and empties the slots of the entries that it displaces.
    fn list(
        &mut self,
        way: &mut Way,
        generation: Generation,
        limits: SetLimits,
    ) -> Result<(), NotStored> {
        let mut refusal = NotStored::Busy;
        let displaced = self
            .records
            .update(Name::Set(generation.set), |set: &mut Set| {
                if set.invalidated_since(way.key, generation.epoch) {
                    refusal = NotStored::Invalidated;
                    return None;
                }
                set.forget_outcome(generation.lock_id);
                // Another lock, if the fetch began before the response's `Vary` was known.
                set.forget_outcome(way.key ^ way.selector);
                set.insert(way, limits)
            });
        let (replaced, evicted) = displaced.ok_or(refusal)?;
        self.discard(generation.set, &replaced);
        self.activity.evicted += self.discard(generation.set, &evicted);
        self.activity.stored += 1;
        Ok(())
    }

    /// Another worker may remove an entry while it is written, and then nobody counts its bytes.
    fn clear_if_unlisted(&mut self, index: u16, way: &Way) {
        let set = self.records.read::<Set>(Name::Set(index));
        if set.is_none_or(|(set, _)| set.ways.iter().all(|listed| listed.body != way.body)) {
            self.entries.clear(way.entry_id(index).slot);
        }
    }

    /// Gives a stored body a new head, unless another worker has done so or removed it.
    pub fn renew(
        &mut self,
        old: &Stored,
        new: Arc<Entry>,
        generation: Generation,
    ) -> Result<(), NotStored> {
        let bytes = cost(&new.head, new.body.len())?;
        let (index, id) = (old.set, self.next_id());
        let growth = u64::from(bytes.saturating_sub(old.way.bytes));
        if growth > 0 {
            self.reserve(growth).ok_or(NotStored::Busy)?;
        }
        let renewed = self.records.update(Name::Set(index), |set: &mut Set| {
            set.forget_outcome(generation.lock_id);
            let way = set.way(old.way.id)?;
            // A head that shrinks keeps its bytes.
            (way.id, way.bytes) = (id, way.bytes.max(bytes));
            Some(*way)
        });
        match renewed {
            Some(way) => {
                self.entries.put_head(way.entry_id(index), new);
                self.clear_if_unlisted(index, &way);
                self.trim_copies();
                self.released.off_probation += growth * u64::from(!way.probation);
            }
            None => self.release(growth, true),
        }
        self.flush_totals();
        Ok(())
    }

    pub fn mark_unaltered(&mut self, id: BodyId) {
        self.records.update(Name::Set(id.set), |set: &mut Set| {
            let way = set.ways.iter_mut().find(|way| way.body == id.body)?;
            way.unaltered = true;
            Some(())
        });
    }

    /// Removes one variant, and counts it if it was still there.
    pub fn remove(&mut self, stored: &Stored) -> u32 {
        let (index, body) = (stored.set, stored.way.body);
        let removed = self.records.update(Name::Set(index), |set: &mut Set| {
            let position = set.ways.iter().position(|way| way.body == body)?;
            Some(set.ways.remove(position))
        });
        let count = self.discard(index, removed.as_slice());
        self.flush_totals();
        count
    }

    /// Removes all variants of `key` and counts them, and voids the fetches that are under way.
    pub fn invalidate(&mut self, key: &Key) -> Option<u32> {
        let (index, hash) = self.locate(key);
        let remove = |set: &mut Set| Some(set.invalidate(hash));
        let removed = self.records.update(Name::Set(index), remove)?;
        let count = self.discard(index, &removed);
        self.flush_totals();
        Some(count)
    }
}

/// What an entry takes of the budget.
fn cost(head: &Head, body: usize) -> Result<u32, NotStored> {
    let head = postcard::serialize_with_flavor(head, Size::default());
    Ok((head.map_err(|_| NotStored::TooLarge)? + body + SLOT_OVERHEAD) as u32)
}
