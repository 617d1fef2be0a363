//! The byte budget, and eviction.
//!
//! As in S3-FIFO, a new entry is on probation. It is established by a hit, or by coming back soon
//! after it was evicted. While more than a tenth of the store is on probation, only such entries
//! go, so a scan passes through without touching the rest. Two clock hands stand in for the
//! queues, which shared data cannot hold.

use super::globals::Totals;
use super::record::Name;
use super::set::{SETS, Set, SetLimits, Way};
use super::state::{Released, Store};

/// The workers divide a quarter of the budget.
pub(super) const LOCAL_FRACTION: u64 = 4;
const PROBATION_FRACTION: u64 = 10;
/// The table has about one slot for this many bytes of budget.
const BYTES_PER_SLOT: u64 = 2048;
/// Bounds on one eviction pass. One lap ends all probation, and four wear down any count of uses.
const MAX_SWEPT_SETS: usize = 5 * SETS as usize;
const MAX_EVICTIONS: u32 = 16_384;

impl Store {
    fn limit(&self) -> u64 {
        self.budget - self.budget / LOCAL_FRACTION
    }

    pub(super) fn set_limits(&self, totals: &Totals, variants: usize) -> SetLimits {
        let ways = (self.budget / BYTES_PER_SLOT / u64::from(SETS)).clamp(16, 256) as usize;
        SetLimits {
            ways: ways.max(2 * variants),
            variants,
            time: time(totals.intake),
            ghost_life: time(2 * self.limit()),
        }
    }

    /// Counts `bytes` as on probation, and evicts until the store is within its budget. `None` if it
    /// is not, in which case they are not counted.
    pub(super) fn reserve(&mut self, bytes: u64) -> Option<Totals> {
        let totals = self.update_totals(bytes, None)?;
        let excess = totals.bytes.saturating_sub(self.limit());
        if excess == 0 {
            return Some(totals);
        }
        let hands = self.evict(&totals, excess);
        let enough = self.released.freed >= excess;
        if !enough {
            self.release(bytes, true);
        }
        self.update_totals(0, Some(hands)).filter(|_| enough)
    }

    /// Moves the clock hands over the sets until `bytes` are free, and returns where they stopped.
    fn evict(&mut self, totals: &Totals, bytes: u64) -> [u16; 2] {
        let [mut established, mut on_probation] = totals.hands;
        let (mut evicted, mut lap) = (0, 0..SETS);
        for _ in 0..MAX_SWEPT_SETS {
            if self.released.freed >= bytes || evicted >= MAX_EVICTIONS {
                break;
            }
            let left = totals.probation.saturating_sub(self.released.off_probation);
            let probation = left > self.limit() / PROBATION_FRACTION && lap.next().is_some();
            let hand = match probation {
                true => &mut on_probation,
                false => &mut established,
            };
            *hand = hand.wrapping_add(1) % SETS;
            let sweep = |set: &mut Set| set.sweep(probation, time(totals.intake));
            if let Some((unused, promoted)) = self.records.update(Name::Set(*hand), sweep) {
                evicted += self.discard(*hand, &unused);
                self.released.off_probation += promoted;
            }
        }
        self.activity.evicted += evicted;
        [established, on_probation]
    }

    /// Empties the slots of ways that this worker has taken out of a set, and counts them.
    pub(super) fn discard(&mut self, set: u16, ways: &[Way]) -> u32 {
        for way in ways {
            self.entries.clear(way.entry_id(set).slot);
            self.release(way.bytes.into(), way.probation);
        }
        ways.len() as u32
    }

    pub(super) fn release(&mut self, bytes: u64, probation: bool) {
        self.released.freed += bytes;
        self.released.off_probation += bytes * u64::from(probation);
    }

    pub(super) fn flush_totals(&mut self) {
        if self.released.freed > 0 || self.released.off_probation > 0 {
            self.update_totals(0, None);
        }
    }

    /// Adds `bytes` to the totals, less what this worker has freed.
    fn update_totals(&mut self, bytes: u64, hands: Option<[u16; 2]>) -> Option<Totals> {
        let totals = self.records.update(Name::Totals, |totals: &mut Totals| {
            let change = |old: u64, less| old.saturating_add(bytes).saturating_sub(less);
            *totals = Totals {
                bytes: change(totals.bytes, self.released.freed),
                probation: change(totals.probation, self.released.off_probation),
                intake: totals.intake.wrapping_add(bytes),
                hands: hands.unwrap_or(totals.hands),
            };
            Some(*totals)
        })?;
        self.released = Released::default();
        self.activity.bytes = Some(totals.bytes);
        Some(totals)
    }
}

/// In KiB, wrapping.
fn time(bytes: u64) -> u32 {
    (bytes >> 10) as u32
}
