//! Two levels of storage under one budget.
//!
//! The shared level is a set-associative table in Envoy's shared data. A key hashes to a set; the
//! set's record lists its entries; each entry's head and body lie in a slot of that set. A worker
//! keeps copies of what it serves, and checks each against the set's record before use, so a hit
//! costs two small reads and no worker ever serves what another has replaced or purged.
//!
//! Sets change by compare-and-swap, and slots are written blindly but carry their entry's id, so a
//! lost race shows as a miss.

mod bans;
mod books;
mod flight;
mod local;
mod record;
mod room;
mod set;
#[cfg(test)]
mod tests;
mod write;

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use siphasher::sip::SipHasher13;

use self::bans::Bans;
use self::books::{Roster, Seed};
pub use self::flight::Signal;
pub(crate) use self::flight::{Conflict, Landing, Lock};
pub(crate) use self::local::Claim;
use self::local::Local;
pub use self::record::SharedData;
use self::record::{Name, Records, Slot};
use self::room::{LOCAL_FRACTION, Unbooked};
use self::set::{Set, Way};
use crate::NotStored;
use crate::entry::{Entry, Head};
use crate::key::Key;
use crate::variant::Vary;

/// It does not follow the budget, so that a new budget finds the entries where they were.
const SETS: u16 = 4096;
/// A VM cannot grow beyond 1 GiB.
const MAX_LOCAL: u64 = 256 << 20;

pub(crate) enum Found {
    Entry(Stored),
    OtherVariants,
    Nothing,
}

/// An entry, and where the index listed it.
pub(crate) struct Stored {
    pub entry: Rc<Entry>,
    set: u16,
    way: Way,
}

impl Stored {
    pub fn is_vetted(&self) -> bool {
        self.way.vetted
    }
}

/// Names a stored body.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    set: u16,
    body: u64,
}

/// When a fetch began. An invalidation or a purge after that voids the response.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    set: u16,
    epoch: u64,
    purges: u64,
    /// Equal for requests that, as far as is known, can share a response.
    pub flight: u64,
}

/// A set as a request saw it.
pub(crate) struct View {
    pub ticket: Ticket,
    set: Set,
    cas: u32,
}

/// What a worker has done to the shared store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The store's size when this worker last looked at it.
    pub bytes: Option<u64>,
    pub stored: u32,
    pub evicted: u32,
    pub invalidated: u32,
    pub purged: u32,
}

pub(crate) struct Store<S> {
    records: Records<S>,
    hasher: SipHasher13,
    local: Local,
    bans: Bans,
    /// The set that was last checked against the bans, and how many more are due.
    patrolled: u16,
    unpatrolled: u16,
    worker: u64,
    pub queue: Option<u32>,
    last_id: u64,
    budget: u64,
    unbooked: Unbooked,
    pub usage: Usage,
}

impl<S: SharedData> Store<S> {
    /// It can purge at once, and store after the first [`Self::maintain`].
    pub fn open(shared: S, random: [u64; 3]) -> Option<Self> {
        let [worker, proposal @ ..] = random;
        let records = Records(shared);
        let agree = |seed: &mut Seed| Some(*seed.0.get_or_insert(proposal));
        let [key0, key1] = records.update(Name::Seed, agree)?;
        Some(Self {
            records,
            hasher: SipHasher13::new_with_keys(key0, key1),
            local: Local::default(),
            bans: Bans::default(),
            patrolled: worker as u16 % SETS,
            unpatrolled: 0,
            worker,
            queue: None,
            // Counting up from a random 64-bit number, no two workers meet.
            last_id: worker,
            budget: 0,
            unbooked: Unbooked::default(),
            usage: Usage::default(),
        })
    }

    pub fn maintain(&mut self, budget: u64, now: Duration) {
        self.budget = budget;
        let renew = |roster: &mut Roster| Some(roster.renew(self.worker, self.queue, now));
        if let Some(workers) = self.records.update(Name::Roster, renew) {
            let share = (budget / LOCAL_FRACTION / workers).min(MAX_LOCAL);
            self.local.set_allowance(share as usize);
        }
        self.patrol();
        self.make_room(0);
    }

    pub fn take_usage(&mut self) -> Usage {
        mem::take(&mut self.usage)
    }

    /// Half of the worker's allowance, so that one response cannot take it all.
    pub fn max_body(&self) -> usize {
        self.local.allowance() / 2
    }

    pub fn claim(&self) -> Claim {
        self.local.claim()
    }

    pub fn grow(&mut self, claim: &mut Claim, bytes: usize) -> Result<(), NotStored> {
        let granted = self.local.grow(claim, bytes);
        granted.then_some(()).ok_or(NotStored::Busy)
    }

    /// The variant of `key` with the selector that `select` gives. `None` if the shared store failed.
    pub fn find(&mut self, key: &Key, select: impl Fn(&Vary) -> Vec<u8>) -> Option<(Found, View)> {
        self.read_bans()?;
        let (index, hash) = self.locate(key);
        let (set, cas) = self.records.read::<Set>(Name::Set(index))?;
        let variants = || set.ways.iter().filter(|way| way.key == hash);
        let copied = |way: &Way| Some(select(&self.local.get(slot(index, way), way.id)?.head.vary));
        let known = (variants().find_map(copied))
            .or_else(|| variants().find_map(|way| Some(select(&self.read_head(index, way)?.vary))));
        let others = known.as_ref().map(|_| Found::OtherVariants);
        let selector = known.unwrap_or_else(|| select(&Vary::default()));
        let selected = self.hasher.hash(&selector);
        let way = variants().find(|way| way.selector == selected).copied();
        let ticket = Ticket {
            set: index,
            epoch: set.epoch,
            purges: self.bans.count(),
            flight: hash ^ selected,
        };
        let mut view = View { ticket, set, cas };
        let Some(way) = way else {
            return Some((others.unwrap_or(Found::Nothing), view));
        };
        let entry = (self.local.get(slot(index, &way), way.id)).or_else(|| self.load(index, &way));
        let entry = entry.filter(|entry| entry.head.key == *key && entry.head.selector == selector);
        let found = entry.and_then(|entry| self.admit(&mut view, way, entry));
        Some((found.map_or(Found::Nothing, Found::Entry), view))
    }

    /// Checks an entry against new bans, and counts its use.
    fn admit(&mut self, view: &mut View, way: Way, entry: Rc<Entry>) -> Option<Stored> {
        let (index, purges) = (view.ticket.set, view.ticket.purges);
        let stored = Stored {
            entry,
            set: index,
            way,
        };
        let unchecked = way.purges < purges;
        if unchecked && self.bans.forbid(&stored.entry.head, way.purges) {
            self.usage.purged += self.remove(&stored);
            return None;
        }
        let listed = view.set.way(way.id)?;
        listed.purges = way.purges.max(purges);
        if listed.touch() | unchecked {
            // One try: a use that goes uncounted does no harm.
            self.records.write(Name::Set(index), &view.set, view.cas);
        }
        Some(stored)
    }

    /// Whether an entry has escaped invalidations and purges since the fetch began.
    pub fn is_intact(&mut self, stored: &Stored, ticket: Ticket) -> bool {
        let head = &stored.entry.head;
        let (index, hash) = self.locate(&head.key);
        let set = self.records.read::<Set>(Name::Set(index));
        set.is_some_and(|(set, _)| !set.invalidated_since(hash, ticket.epoch))
            && self.read_bans().is_some()
            && !self.bans.forbid(head, ticket.purges)
    }

    fn read_head(&self, set: u16, way: &Way) -> Option<Head> {
        let head = self.records.read_part(Name::Head(slot(set, way)), way.id)?;
        postcard::from_bytes(&head).ok()
    }

    /// Copies an entry into this worker. Only a hit does, so a scan displaces no copies.
    fn load(&mut self, set: u16, way: &Way) -> Option<Rc<Entry>> {
        let (slot, head) = (slot(set, way), self.read_head(set, way)?);
        let shared = || Some(Rc::new(self.records.read_part(Name::Body(slot), way.body)?));
        let body = self.local.body(slot, way.body).or_else(shared)?;
        let entry = Rc::new(Entry::new(head, body));
        self.local.insert(slot, way, entry.clone());
        Some(entry)
    }

    fn locate(&self, key: &Key) -> (u16, u64) {
        let hash = self.hasher.hash(key.bytes());
        ((hash % u64::from(SETS)) as u16, hash)
    }

    /// Never 0.
    fn next_id(&mut self) -> u64 {
        self.last_id = self.last_id.wrapping_add(1).max(1);
        self.last_id
    }
}

fn slot(set: u16, way: &Way) -> Slot {
    Slot { set, way: way.slot }
}
