//! Two levels of storage under one budget.
//!
//! The shared level is a set-associative table in Envoy's shared data. A key hashes to a set; the
//! set's record lists its entries; each entry's head and body lie in a slot of that set. A worker
//! keeps copies of what it serves, and checks each against the set's record before use, so a hit
//! costs one small read and no worker ever serves what another has replaced or invalidated.
//!
//! Workers take no locks. Sets change by compare-and-swap, and slots are written blindly but carry
//! their entry's id, so a lost race shows as a miss.

mod books;
mod local;
mod record;
mod set;
#[cfg(test)]
mod tests;

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use siphasher::sip::SipHasher13;

use self::books::{Ledger, Roster, Seed};
pub(crate) use self::local::Claim;
use self::local::Local;
pub use self::record::SharedData;
use self::record::{Name, Records, Slot};
use self::set::{Set, Way};
use crate::NotStored;
use crate::entry::{Entry, Head};
use crate::key::Key;

/// It does not follow the budget, so that a new budget finds the entries where they were.
const SETS: u16 = 4096;
/// The table has about one slot for this many bytes of budget.
const BYTES_PER_SLOT: u64 = 2048;
/// What Envoy spends on a slot's two keys, and the index on its way.
const SLOT_OVERHEAD: usize = 360;
/// The workers divide a quarter of the budget.
const LOCAL_FRACTION: u64 = 4;
/// A VM cannot grow beyond 1 GiB.
const MAX_LOCAL: u64 = 256 << 20;
const MAX_BODY: usize = 8 << 20;
/// Bounds on one eviction pass. Four laps wear down any count of uses.
const MAX_SWEPT_SETS: usize = 4 * SETS as usize;
const MAX_EVICTIONS: usize = 16_384;

pub(crate) enum Found {
    Entry(Rc<Entry>),
    OtherVariants,
    Nothing,
}

/// When a fetch began, in its set's epochs. An invalidation after that voids the response.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(u64);

/// What a worker has done to the shared store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The store's size when this worker last looked at it.
    pub bytes: Option<u64>,
    pub stored: u32,
    pub evicted: u32,
    pub invalidated: u32,
}

pub(crate) struct Store<S> {
    records: Records<S>,
    hasher: SipHasher13,
    local: Local,
    worker: u64,
    last_id: u64,
    budget: u64,
    /// Bytes that this worker has freed and not yet taken off the ledger.
    freed: u64,
    usage: Usage,
}

impl<S: SharedData> Store<S> {
    pub fn join(shared: S, random: [u64; 3], budget: u64, now: Duration) -> Option<Self> {
        let [worker, proposal @ ..] = random;
        let records = Records(shared);
        let agree = |seed: &mut Seed| Some(*seed.0.get_or_insert(proposal));
        let [key0, key1] = records.update(Name::Seed, agree)?;
        let mut store = Self {
            records,
            hasher: SipHasher13::new_with_keys(key0, key1),
            local: Local::default(),
            worker,
            // Counting up from a random 64-bit number, no two workers meet.
            last_id: worker,
            budget,
            freed: 0,
            usage: Usage::default(),
        };
        store.maintain(budget, now);
        Some(store)
    }

    pub fn maintain(&mut self, budget: u64, now: Duration) {
        self.budget = budget;
        let renew = |roster: &mut Roster| Some(roster.renew(self.worker, now));
        if let Some(workers) = self.records.update(Name::Roster, renew) {
            let share = (budget / LOCAL_FRACTION / workers).min(MAX_LOCAL);
            self.local.set_allowance(share as usize);
        }
        self.make_room(0);
    }

    pub fn take_usage(&mut self) -> Usage {
        mem::take(&mut self.usage)
    }

    /// Half of the worker's allowance at most, so that one response cannot take it all.
    pub fn max_body(&self) -> usize {
        MAX_BODY.min(self.local.allowance() / 2)
    }

    pub fn claim(&self) -> Claim {
        self.local.claim()
    }

    pub fn grow(&mut self, claim: &mut Claim, bytes: usize) -> Result<(), NotStored> {
        let granted = self.local.grow(claim, bytes);
        granted.then_some(()).ok_or(NotStored::Busy)
    }

    /// The variant of `key` that `selects` accepts. `None` if the shared store failed.
    pub fn find(&mut self, key: &Key, selects: impl Fn(&Head) -> bool) -> Option<(Found, Ticket)> {
        let (index, hash) = self.locate(key);
        let (mut set, cas) = self.records.read::<Set>(Name::Set(index))?;
        let ticket = Ticket(set.epoch);
        let wanted = |head: &Head| head.key == *key && selects(head);
        let variants = || set.ways.iter().filter(|way| way.key == hash);
        let copied = |way: &Way| {
            let entry = self.local.get(slot(index, way), way.id)?;
            wanted(&entry.head).then_some((way.id, entry))
        };
        let found = variants()
            .find_map(copied)
            .or_else(|| variants().find_map(|way| Some((way.id, self.load(index, way, wanted)?))));
        let Some((id, entry)) = found else {
            let miss = variants().next().map(|_| Found::OtherVariants);
            return Some((miss.unwrap_or(Found::Nothing), ticket));
        };
        if set.ways.iter_mut().any(|way| way.id == id && way.touch()) {
            // One try: a use that goes uncounted does no harm.
            self.records.write(Name::Set(index), &set, cas);
        }
        Some((Found::Entry(entry), ticket))
    }

    /// Copies an entry into this worker. Only a hit does, so a scan displaces no copies.
    fn load(&mut self, set: u16, way: &Way, wanted: impl Fn(&Head) -> bool) -> Option<Rc<Entry>> {
        let slot = slot(set, way);
        let head = self.records.read_part(Name::Head(slot), way.id)?;
        let head = postcard::from_bytes(&head).ok().filter(wanted)?;
        let body = self.records.read_part(Name::Body(slot), way.id)?;
        let entry = Rc::new(Entry { head, body });
        self.local.insert(slot, way.id, entry.clone());
        Some(entry)
    }

    pub fn insert(&mut self, head: &Head, body: Vec<u8>, ticket: Ticket) -> Result<(), NotStored> {
        let (index, key) = self.locate(&head.key);
        let encoded = postcard::to_allocvec(head).map_err(|_| NotStored::TooLarge)?;
        self.last_id = self.last_id.wrapping_add(1);
        let mut way = Way {
            id: self.last_id,
            key,
            vary: self.hasher.hash(head.vary.bytes()),
            selector: self.hasher.hash(&head.selector),
            bytes: (encoded.len() + body.len() + SLOT_OVERHEAD) as u32,
            slot: 0,
            uses: 0,
        };
        self.make_room(way.bytes.into()).ok_or(NotStored::Busy)?;
        let listed = self.list(index, &mut way, ticket);
        match listed {
            Ok(()) => self.write(index, &way, encoded, body),
            Err(_) => self.freed += u64::from(way.bytes),
        }
        self.refund();
        listed
    }

    /// Enters a way in its set, and empties the slots of the entries that it displaces.
    fn list(&mut self, index: u16, way: &mut Way, ticket: Ticket) -> Result<(), NotStored> {
        let capacity = (self.budget / BYTES_PER_SLOT / u64::from(SETS)).clamp(16, 256);
        let mut refusal = NotStored::Busy;
        let displaced = self.records.update(Name::Set(index), |set: &mut Set| {
            if set.invalidated_since(way.key, ticket.0) {
                refusal = NotStored::Invalidated;
                return None;
            }
            set.insert(way, capacity as usize)
        });
        let (replaced, evicted) = displaced.ok_or(refusal)?;
        self.discard(index, &replaced);
        self.usage.evicted += self.discard(index, &evicted);
        self.usage.stored += 1;
        Ok(())
    }

    fn write(&mut self, index: u16, way: &Way, head: Vec<u8>, body: Vec<u8>) {
        let slot = slot(index, way);
        self.records.write_part(Name::Body(slot), way.id, body);
        self.records.write_part(Name::Head(slot), way.id, head);
        // Another worker may have removed the entry meanwhile, and then nobody counts these bytes.
        let set = self.records.read::<Set>(Name::Set(index));
        if set.is_none_or(|(set, _)| set.ways.iter().all(|listed| listed.id != way.id)) {
            self.records.clear(slot);
        }
    }

    /// Removes all variants of `key`, and voids the fetches of it that are under way.
    pub fn invalidate(&mut self, key: &Key) {
        let (index, hash) = self.locate(key);
        let remove = |set: &mut Set| Some(set.invalidate(hash));
        let removed = self.records.update(Name::Set(index), remove);
        self.usage.invalidated += self.discard(index, &removed.unwrap_or_default());
        self.refund();
    }

    /// Books `bytes`, and evicts until the store is within its budget. `None` if it is not, in
    /// which case the booking is undone.
    fn make_room(&mut self, bytes: u64) -> Option<()> {
        let limit = self.budget - self.budget / LOCAL_FRACTION;
        let ledger = self.book(bytes, None)?;
        let excess = ledger.bytes.saturating_sub(limit);
        if excess == 0 {
            return Some(());
        }
        let hand = self.evict(ledger.hand, excess);
        let enough = self.freed >= excess;
        if !enough {
            self.freed += bytes;
        }
        self.book(0, Some(hand));
        enough.then_some(())
    }

    /// Moves the clock hand over the sets until `bytes` are free, and returns where it stopped.
    fn evict(&mut self, mut hand: u16, bytes: u64) -> u16 {
        let mut evicted = 0;
        for _ in 0..MAX_SWEPT_SETS {
            if self.freed >= bytes || evicted as usize >= MAX_EVICTIONS {
                break;
            }
            hand = hand.wrapping_add(1) % SETS;
            let sweep = |set: &mut Set| (!set.ways.is_empty()).then(|| set.sweep());
            let unused = self.records.update(Name::Set(hand), sweep);
            evicted += self.discard(hand, &unused.unwrap_or_default());
        }
        self.usage.evicted += evicted;
        hand
    }

    /// Empties the slots of ways that this worker has taken out of a set, and counts them.
    fn discard(&mut self, set: u16, ways: &[Way]) -> u32 {
        for way in ways {
            self.records.clear(slot(set, way));
            self.freed += u64::from(way.bytes);
        }
        ways.len() as u32
    }

    fn refund(&mut self) {
        if self.freed > 0 {
            self.book(0, None);
        }
    }

    /// Adds `bytes` to the ledger, less what this worker has freed.
    fn book(&mut self, bytes: u64, hand: Option<u16>) -> Option<Ledger> {
        let ledger = self.records.update(Name::Ledger, |ledger: &mut Ledger| {
            ledger.bytes = ledger
                .bytes
                .saturating_add(bytes)
                .saturating_sub(self.freed);
            ledger.hand = hand.unwrap_or(ledger.hand);
            Some(*ledger)
        })?;
        self.freed = 0;
        self.usage.bytes = Some(ledger.bytes);
        Some(ledger)
    }

    fn locate(&self, key: &Key) -> (u16, u64) {
        let hash = self.hasher.hash(key.bytes());
        ((hash % u64::from(SETS)) as u16, hash)
    }
}

fn slot(set: u16, way: &Way) -> Slot {
    Slot { set, way: way.slot }
}
