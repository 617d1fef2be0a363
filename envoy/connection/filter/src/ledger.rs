//! The counts: a hash table with one shared value for each bucket.
//!
//! Envoy cannot delete a key, so the keys are fixed. A bucket lists its clients in full, and only
//! while they have a connection: no client pays for another, and memory follows what is open.

use std::net::IpAddr;

use siphasher::sip::SipHasher13;

use crate::{Network, Settings};

const BUCKETS: u64 = 4096;
/// Shared data outlives a module, so another layout needs other keys.
const FORMAT: &str = "v1";

type Id = [u8; 17];
/// An id and its count.
const ENTRY: usize = size_of::<Id>() + size_of::<u32>();

/// Values that all workers see.
pub trait Shared {
    /// Replaces a value in one atomic step, and tells whether it did. A missing value is empty.
    /// `change` may be called several times, and leaves the value alone by returning nothing.
    fn update(&self, key: &str, change: impl FnMut(&[u8]) -> Option<Vec<u8>>) -> bool;
}

/// The limit that a connection would exceed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Total,
    PerClient,
}

/// Where one connection is counted. It is given back there, whatever the settings have become.
#[derive(Debug)]
#[must_use]
pub struct Seat {
    total: Counter,
    client: Option<Counter>,
}

pub struct Ledger<S> {
    shared: S,
    hasher: SipHasher13,
}

impl<S: Shared> Ledger<S> {
    /// The first worker's `random` keys the hash for all, so that nobody can aim at one bucket.
    pub fn open(shared: S, random: [u8; 16]) -> Self {
        let mut secret = random;
        shared.update(&format!("{FORMAT}/secret"), |stored| {
            let stored = stored.try_into().ok();
            secret = stored.unwrap_or(random);
            stored.is_none().then(|| random.to_vec())
        });
        let hasher = SipHasher13::new_with_key(&secret);
        Self { shared, hasher }
    }

    /// Counts also where there is no limit, so that one which a reload adds sees what is open.
    pub fn admit(&self, settings: &Settings, peer: Option<IpAddr>) -> Result<Seat, Limit> {
        let table = format!("{FORMAT}/{}", settings.transport.name());
        // The client comes first, so that one past its limit never holds a place of the total.
        let client = peer.and_then(|address| settings.client(address));
        let client = client.map(|network| self.counter(&table, network));
        if (client.as_ref()).is_some_and(|c| !c.raise(&self.shared, settings.per_client)) {
            return Err(Limit::PerClient);
        }
        let total = Counter {
            key: table,
            id: Id::default(),
        };
        if !total.raise(&self.shared, settings.total) {
            client.inspect(|counter| counter.lower(&self.shared));
            return Err(Limit::Total);
        }
        Ok(Seat { total, client })
    }

    pub fn release(&self, seat: Seat) {
        for counter in seat.client.into_iter().chain([seat.total]) {
            counter.lower(&self.shared);
        }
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
    fn raise(&self, shared: &impl Shared, limit: Option<u32>) -> bool {
        let limit = limit.unwrap_or(u32::MAX);
        self.change(shared, |count| (count < limit).then(|| count + 1))
    }

    fn lower(&self, shared: &impl Shared) {
        self.change(shared, |count| count.checked_sub(1));
    }

    fn change(&self, shared: &impl Shared, step: impl Fn(u32) -> Option<u32>) -> bool {
        shared.update(&self.key, |bucket| {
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
            Some(changed)
        })
    }
}
