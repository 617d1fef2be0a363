//! Notes that each replica leaves for the others, and that lapse when it stops renewing them.

use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Record, Store, Write, record};
use crate::clock;

const RENEWAL_SECS: u64 = 3;
const LIFETIME_SECS: u64 = 15;

#[derive(Serialize, Deserialize)]
struct Dated<T> {
    at: u64,
    note: T,
}

impl<T: Record> Record for Dated<T> {
    const KIND: &str = T::KIND;
    const VERSION: u32 = T::VERSION;
}

pub struct ReplicaReports<T> {
    store: Arc<Store>,
    /// When we last posted, and what.
    posted: Mutex<(u64, String)>,
    kind: PhantomData<T>,
}

impl<T: Record> ReplicaReports<T> {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            posted: Mutex::default(),
            kind: PhantomData,
        }
    }

    /// Blocks. Call it at least once a second. The store reports its own failures.
    pub fn post(&self, note: T) {
        if !self.store.is_shared() {
            return;
        }
        let (at, text, mut posted) = (clock::now(), record::encode(&note), self.posted.lock());
        if text == posted.1 && at.abs_diff(posted.0) < RENEWAL_SECS {
            return;
        }
        let lapsed = self
            .all()
            .filter(|(_, note)| note.at + 4 * LIFETIME_SECS < at);
        let mut writes = Vec::from_iter(lapsed.map(|(name, _)| Write::remove::<T>(&name)));
        writes.push(Write::put(&self.store.replica, &Dated { at, note }));
        // After a failure too, so that a store in trouble gets no more than it has to.
        *posted = (at, text);
        _ = self.store.write(writes);
    }

    /// The notes of the other replicas that are alive.
    pub fn others(&self) -> Vec<T> {
        let alive = self
            .all()
            .filter(|(_, note)| note.at + LIFETIME_SECS >= clock::now());
        alive.map(|(_, note)| note.note).collect()
    }

    fn all(&self) -> impl Iterator<Item = (String, Dated<T>)> {
        let names = self.store.names::<T>().into_iter();
        let others = names.filter(|name| *name != self.store.replica);
        others.filter_map(|name| Some((name.clone(), self.store.get(&name).ok()??)))
    }
}
