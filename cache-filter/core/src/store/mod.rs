//! Storage that all workers share, under one budget.
//!
//! The index is a set-associative table in the host's shared store. A key hashes to a set; the set's
//! record lists its entries, one to a way, and changes by compare-and-swap. The entries themselves
//! are in an [`EntryStore`]. Each use of one is checked against its set's record, so a hit costs two
//! small reads and no worker ever serves what another has replaced or purged.

mod activity;
mod entries;
mod eviction;
mod globals;
mod lock;
mod lock_state;
mod lookup;
mod purge_list;
mod purges;
mod record;
mod serialized;
mod set;
mod shared;
mod state;
#[cfg(test)]
mod tests;
mod write;

use std::time::Duration;

use redan_filter_api::QueueId;

pub use self::activity::{Activity, LockRelease};
pub use self::entries::{EntryId, EntryStore, Slot};
use self::eviction::LOCAL_FRACTION;
use self::globals::Workers;
pub(crate) use self::lock::{Conflict, Lock};
pub(crate) use self::lock_state::FetchOutcome;
pub(crate) use self::lookup::{Found, SetView};
use self::record::Name;
pub use self::serialized::SerializedEntries;
pub use self::shared::SharedEntries;
pub(crate) use self::state::Store;
pub use self::write::BodyId;
pub(crate) use self::write::{Generation, Stored};

/// A VM cannot grow beyond 1 GiB.
const MAX_ALLOWANCE: u64 = 256 << 20;

impl Store {
    pub fn maintain(&mut self, budget: u64, queue: Option<QueueId>, now: Duration) {
        self.budget = budget;
        let renew = |workers: &mut Workers| Some(workers.renew(self.worker, queue, now));
        if let Some(workers) = self.records.update(Name::Workers, renew) {
            self.allowance.limit = (budget / LOCAL_FRACTION / workers).min(MAX_ALLOWANCE) as usize;
            self.trim_copies();
        }
        self.scan_for_purged();
        self.reserve(0);
    }
}
