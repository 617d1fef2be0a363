//! The counts: a hash table with one shared value for each bucket.
//!
//! Envoy cannot delete a key, so the keys are fixed. A bucket lists its clients in full, and only
//! while they have a connection: no client pays for another, and memory follows what is open.

use std::net::IpAddr;

use redan_filter_api::{SharedStore, update};
use siphasher::sip::SipHasher13;

use crate::settings::{Network, Settings};

const BUCKETS: u64 = 4096;
/// Shared data outlives a module, so another layout needs other keys.
const FORMAT: &str = "v1";

type Id = [u8; 17];
/// An id and its count.
const ENTRY: usize = size_of::<Id>() + size_of::<u32>();

/// The limit that a connection would exceed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Total,
    PerClient,
}

/// Where one connection is counted. It is given back there, whatever the settings have become.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    total: Counter,
    client: Option<Counter>,
}

impl Permit {
    pub fn release(self, store: &impl SharedStore) {
        for counter in self.client.into_iter().chain([self.total]) {
            counter.lower(store);
        }
    }
}

pub struct Ledger {
    hasher: SipHasher13,
}

impl Ledger {
    /// The first worker's `random` keys the hash for all, so that nobody can aim at one bucket.
    pub fn open(store: &impl SharedStore, random: [u8; 16]) -> Self {
        let mut secret = random;
        update(store, format!("{FORMAT}/secret").as_bytes(), |stored| {
            let stored = stored.try_into().ok();
            secret = stored.unwrap_or(random);
            stored.is_none().then(|| (random.to_vec(), ()))
        });
        let hasher = SipHasher13::new_with_key(&secret);
        Self { hasher }
    }

    /// Counts also where there is no limit, so that one which a reload adds sees what is open.
    pub fn admit(
        &self,
        store: &impl SharedStore,
        settings: &Settings,
        peer: Option<IpAddr>,
    ) -> Result<Permit, Limit> {
        let table = format!("{FORMAT}/{}", settings.transport.name());
        // The client comes first, so that one past its limit never holds a place of the total.
        let client = peer.and_then(|address| settings.client(address));
        let client = client.map(|network| self.counter(&table, network));
        if (client.as_ref()).is_some_and(|c| !c.raise(store, settings.per_client)) {
            return Err(Limit::PerClient);
        }
        let total = Counter {
            key: table,
            id: Id::default(),
        };
        if !total.raise(store, settings.total) {
            client.inspect(|counter| counter.lower(store));
            return Err(Limit::Total);
        }
        Ok(Permit { total, client })
    }

    fn counter(&self, table: &str, network: Network) -> Counter {
        let mut id = Id::default();
        let [length, bits @ ..] = &mut id;
        (*length, *bits) = (network.length, network.bits.to_be_bytes());
        let key = format!("{table}/{}", self.hasher.hash(&id) % BUCKETS);
        Counter { key, id }
    }
}

#[derive(Debug)]
struct Counter {
    key: String,
    id: Id,
}

impl Counter {
    fn raise(&self, store: &impl SharedStore, limit: Option<u32>) -> bool {
        let limit = limit.unwrap_or(u32::MAX);
        self.change(store, |count| (count < limit).then(|| count + 1))
    }

    fn lower(&self, store: &impl SharedStore) {
        self.change(store, |count| count.checked_sub(1));
    }

    fn change(&self, store: &impl SharedStore, step: impl Fn(u32) -> Option<u32>) -> bool {
        let written = update(store, self.key.as_bytes(), |bucket| {
            let mut count = 0;
            let mut changed = Vec::with_capacity(bucket.len() + ENTRY);
            for entry in bucket.chunks_exact(ENTRY) {
                match entry.strip_prefix(&self.id) {
                    Some(own) => count = u32::from_le_bytes(own.try_into().ok()?),
                    None => changed.extend_from_slice(entry),
                }
            }
            let count = step(count)?;
            if count > 0 {
                changed.extend(self.id.into_iter().chain(count.to_le_bytes()));
            }
            Some((changed, ()))
        });
        written.is_some()
    }
}
