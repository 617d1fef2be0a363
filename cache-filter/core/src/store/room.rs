//! The byte budget, and eviction.
//!
//! As in S3-FIFO, a new entry is on probation. It is established by a hit, or by coming back soon
//! after it was evicted. While more than a tenth of the store is on probation, only such entries
//! go, so a scan passes through without touching the rest. Two clock hands stand in for the
//! queues, which shared data cannot hold.

use super::books::Ledger;
use super::record::Name;
use super::set::{Room, Set, Way};
use super::{SETS, SharedData, Store, slot};

/// The workers divide a quarter of the budget.
pub(super) const LOCAL_FRACTION: u64 = 4;
const PROBATION_FRACTION: u64 = 10;
/// The table has about one slot for this many bytes of budget.
const BYTES_PER_SLOT: u64 = 2048;
/// Bounds on one eviction pass. One lap ends all probation, and four wear down any count of uses.
const MAX_SWEPT_SETS: usize = 5 * SETS as usize;
const MAX_EVICTIONS: u32 = 16_384;

/// What a worker has changed and not yet entered in the ledger.
#[derive(Default)]
pub(super) struct Unbooked {
    pub freed: u64,
    /// Bytes that have left probation, or were booked for it and never were on it.
    pub off_probation: u64,
}

impl<S: SharedData> Store<S> {
    fn limit(&self) -> u64 {
        self.budget - self.budget / LOCAL_FRACTION
    }

    pub(super) fn room(&self, ledger: &Ledger, variants: usize) -> Room {
        let ways = (self.budget / BYTES_PER_SLOT / u64::from(SETS)).clamp(16, 256) as usize;
        Room {
            ways: ways.max(2 * variants),
            variants,
            time: time(ledger.intake),
            ghost_life: time(2 * self.limit()),
        }
    }

    /// Books `bytes` on probation, and evicts until the store is within its budget. `None` if it
    /// is not, in which case the booking is undone.
    pub(super) fn make_room(&mut self, bytes: u64) -> Option<Ledger> {
        let ledger = self.book(bytes, None)?;
        let excess = ledger.bytes.saturating_sub(self.limit());
        if excess == 0 {
            return Some(ledger);
        }
        let hands = self.evict(&ledger, excess);
        let enough = self.unbooked.freed >= excess;
        if !enough {
            self.unbook(bytes, true);
        }
        self.book(0, Some(hands)).filter(|_| enough)
    }

    /// Moves the clock hands over the sets until `bytes` are free, and returns where they stopped.
    fn evict(&mut self, ledger: &Ledger, bytes: u64) -> [u16; 2] {
        let [mut established, mut on_probation] = ledger.hands;
        let (mut evicted, mut lap) = (0, 0..SETS);
        for _ in 0..MAX_SWEPT_SETS {
            if self.unbooked.freed >= bytes || evicted >= MAX_EVICTIONS {
                break;
            }
            let left = ledger.probation.saturating_sub(self.unbooked.off_probation);
            let probation = left > self.limit() / PROBATION_FRACTION && lap.next().is_some();
            let hand = match probation {
                true => &mut on_probation,
                false => &mut established,
            };
            *hand = hand.wrapping_add(1) % SETS;
            let sweep = |set: &mut Set| set.sweep(probation, time(ledger.intake));
            if let Some((unused, promoted)) = self.records.update(Name::Set(*hand), sweep) {
                evicted += self.discard(*hand, &unused);
                self.unbooked.off_probation += promoted;
            }
        }
        self.usage.evicted += evicted;
        [established, on_probation]
    }

    /// Empties the slots of ways that this worker has taken out of a set, and counts them.
    pub(super) fn discard(&mut self, set: u16, ways: &[Way]) -> u32 {
        for way in ways {
            self.records.clear(slot(set, way));
            self.unbook(way.bytes.into(), way.probation);
        }
        ways.len() as u32
    }

    pub(super) fn unbook(&mut self, bytes: u64, probation: bool) {
        self.unbooked.freed += bytes;
        self.unbooked.off_probation += bytes * u64::from(probation);
    }

    pub(super) fn settle(&mut self) {
        if self.unbooked.freed > 0 || self.unbooked.off_probation > 0 {
            self.book(0, None);
        }
    }

    /// Adds `bytes` to the ledger, less what this worker has freed.
    fn book(&mut self, bytes: u64, hands: Option<[u16; 2]>) -> Option<Ledger> {
        let ledger = self.records.update(Name::Ledger, |ledger: &mut Ledger| {
            let change = |old: u64, less| old.saturating_add(bytes).saturating_sub(less);
            *ledger = Ledger {
                bytes: change(ledger.bytes, self.unbooked.freed),
                probation: change(ledger.probation, self.unbooked.off_probation),
                intake: ledger.intake.wrapping_add(bytes),
                hands: hands.unwrap_or(ledger.hands),
            };
            Some(*ledger)
        })?;
        self.unbooked = Unbooked::default();
        self.usage.bytes = Some(ledger.bytes);
        Some(ledger)
    }
}

/// In KiB, wrapping.
fn time(bytes: u64) -> u32 {
    (bytes >> 10) as u32
}
