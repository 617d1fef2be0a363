//! Adding, changing and removing entries.

use std::rc::Rc;

use super::record::Name;
use super::set::{Room, Set, Way};
use super::{Receipt, SharedData, Store, Stored, Ticket, slot};
use crate::NotStored;
use crate::entry::{Entry, Head};
use crate::key::Key;

/// What Envoy spends on a slot's two keys, and the index on its way and its ghosts.
const SLOT_OVERHEAD: usize = 400;

impl<S: SharedData> Store<S> {
    pub fn insert(
        &mut self,
        head: &Head,
        body: Vec<u8>,
        ticket: Ticket,
        max_variants: usize,
    ) -> Result<Receipt, NotStored> {
        let (index, key) = self.locate(&head.key);
        let (encoded, bytes) = encode(head, body.len())?;
        let id = self.next_id();
        let mut way = Way {
            id,
            body: id,
            key,
            vary: self.hasher.hash(head.vary.bytes()),
            selector: self.hasher.hash(&head.selector),
            purges: ticket.purges,
            bytes,
            ..Way::default()
        };
        // It would be found out at its first use, but only after displacing a newer response.
        if self.read_bans().is_none() || self.bans.forbid(head, ticket.purges) {
            return Err(NotStored::Invalidated);
        }
        let ledger = self.make_room(bytes.into()).ok_or(NotStored::Busy)?;
        let listed = self.list(&mut way, ticket, self.room(&ledger, max_variants));
        match listed {
            Ok(()) => {
                (self.records).write_part(Name::Body(slot(index, &way)), id, body);
                self.write_head(index, &way, encoded);
                self.unbooked.off_probation += u64::from(bytes) * u64::from(!way.probation);
            }
            Err(_) => self.unbook(bytes.into(), true),
        }
        self.settle();
        listed.map(|()| Receipt {
            set: index,
            body: id,
        })
    }

    /// Enters a way in its set, and empties the slots of the entries that it displaces.
    fn list(&mut self, way: &mut Way, ticket: Ticket, room: Room) -> Result<(), NotStored> {
        let mut refusal = NotStored::Busy;
        let displaced = self.records.update(Name::Set(ticket.set), |set: &mut Set| {
            if set.invalidated_since(way.key, ticket.epoch) {
                refusal = NotStored::Invalidated;
                return None;
            }
            set.forget_landing(ticket.flight);
            // Another flight, if the fetch began before the response's `Vary` was known.
            set.forget_landing(way.key ^ way.selector);
            set.insert(way, room)
        });
        let (replaced, evicted) = displaced.ok_or(refusal)?;
        self.discard(ticket.set, &replaced);
        self.usage.evicted += self.discard(ticket.set, &evicted);
        self.usage.stored += 1;
        Ok(())
    }

    pub(super) fn write_head(&mut self, index: u16, way: &Way, head: Vec<u8>) {
        let slot = slot(index, way);
        self.records.write_part(Name::Head(slot), way.id, head);
        // Another worker may have removed the entry meanwhile, and then nobody counts these bytes.
        let set = self.records.read::<Set>(Name::Set(index));
        if set.is_none_or(|(set, _)| set.ways.iter().all(|listed| listed.body != way.body)) {
            self.records.clear(slot);
        }
    }

    /// Gives a stored body a new head, unless another worker has done so or removed it.
    pub fn renew(&mut self, old: &Stored, new: Rc<Entry>, ticket: Ticket) -> Result<(), NotStored> {
        let (encoded, bytes) = encode(&new.head, new.body.len())?;
        let (index, id) = (old.set, self.next_id());
        let growth = u64::from(bytes.saturating_sub(old.way.bytes));
        if growth > 0 {
            self.make_room(growth).ok_or(NotStored::Busy)?;
        }
        let renewed = self.records.update(Name::Set(index), |set: &mut Set| {
            set.forget_landing(ticket.flight);
            let way = set.way(old.way.id)?;
            // A head that shrinks keeps its booking.
            (way.id, way.bytes) = (id, way.bytes.max(bytes));
            Some(*way)
        });
        match renewed {
            Some(way) => {
                self.write_head(index, &way, encoded);
                self.local.insert(slot(index, &way), &way, new);
                self.unbooked.off_probation += growth * u64::from(!way.probation);
            }
            None => self.unbook(growth, true),
        }
        self.settle();
        Ok(())
    }

    pub fn vet(&mut self, receipt: Receipt) {
        self.records
            .update(Name::Set(receipt.set), |set: &mut Set| {
                let way = set.ways.iter_mut().find(|way| way.body == receipt.body)?;
                way.vetted = true;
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
        self.settle();
        count
    }

    /// Removes all variants of `key` and counts them, and voids the fetches that are under way.
    pub fn invalidate(&mut self, key: &Key) -> Option<u32> {
        let (index, hash) = self.locate(key);
        let remove = |set: &mut Set| Some(set.invalidate(hash));
        let removed = self.records.update(Name::Set(index), remove)?;
        let count = self.discard(index, &removed);
        self.settle();
        Some(count)
    }
}

/// A head as it is stored, and what its entry costs.
fn encode(head: &Head, body: usize) -> Result<(Vec<u8>, u32), NotStored> {
    let encoded = Vec::with_capacity(head.footprint());
    let encoded = postcard::to_extend(head, encoded).map_err(|_| NotStored::TooLarge)?;
    let bytes = encoded.len() + body + SLOT_OVERHEAD;
    Ok((encoded, bytes as u32))
}
