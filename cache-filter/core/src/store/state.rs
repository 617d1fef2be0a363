//! One worker's handle on the store.

use std::rc::Rc;

use redan_filter_api::SharedStore;
use siphasher::sip::SipHasher13;

use super::activity::Activity;
use super::entries::EntryStore;
use super::globals::Seed;
use super::purge_list::PurgeList;
use super::record::{Name, Records};
use super::set::SETS;
use crate::allowance::{Allowance, Reservation};
use crate::key::Key;
use crate::status::NotStored;

pub(crate) struct Store {
    pub(super) records: Records,
    pub(super) entries: Box<dyn EntryStore>,
    pub(super) hasher: SipHasher13,
    /// This worker's share of the budget. What requests leave of it is for copies of entries.
    pub(super) allowance: Allowance,
    pub(super) purges: PurgeList,
    /// The set that was last scanned for purged entries, and how many more are due.
    pub(super) last_scanned: u16,
    pub(super) unscanned: u16,
    pub(super) worker: u64,
    last_id: u64,
    pub(super) budget: u64,
    pub(super) released: Released,
    pub activity: Activity,
}

/// What a worker has yet to take off the shared totals.
#[derive(Default)]
pub(super) struct Released {
    pub freed: u64,
    /// Bytes that have left probation, or were reserved for it and never were on it.
    pub off_probation: u64,
}

impl Store {
    pub fn open(
        shared: Rc<dyn SharedStore>,
        entries: Box<dyn EntryStore>,
        random: [u64; 3],
    ) -> Option<Self> {
        let [worker, proposal @ ..] = random;
        let records = Records(shared);
        let agree = |seed: &mut Seed| Some(*seed.0.get_or_insert(proposal));
        let [key0, key1] = records.update(Name::Seed, agree)?;
        Some(Self {
            records,
            entries,
            hasher: SipHasher13::new_with_keys(key0, key1),
            allowance: Allowance::default(),
            purges: PurgeList::default(),
            last_scanned: worker as u16 % SETS,
            unscanned: 0,
            worker,
            // Counting up from a random 64-bit number, no two workers meet.
            last_id: worker,
            budget: 0,
            released: Released::default(),
            activity: Activity::default(),
        })
    }

    /// Half of the worker's allowance, so that one response cannot take it all.
    pub fn max_body(&self) -> usize {
        self.allowance.limit / 2
    }

    pub fn empty_reservation(&self) -> Reservation {
        self.allowance.empty_reservation()
    }

    /// Sets a reservation to `bytes`, at the cost of copies.
    pub fn resize(&mut self, reservation: &mut Reservation, bytes: usize) -> Result<(), NotStored> {
        let granted = self.allowance.resize(reservation, bytes);
        self.trim_copies();
        granted.then_some(()).ok_or(NotStored::Busy)
    }

    pub(super) fn trim_copies(&mut self) {
        self.entries.trim(self.allowance.unreserved());
    }

    /// A key's set, and its hash.
    pub(super) fn locate(&self, key: &Key) -> (u16, u64) {
        let hash = self.hasher.hash(key.bytes());
        ((hash % u64::from(SETS)) as u16, hash)
    }

    /// Never 0.
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id = self.last_id.wrapping_add(1).max(1);
        self.last_id
    }
}
