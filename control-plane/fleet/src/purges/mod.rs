//! Purges, from the store to the hub.

mod log;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use redan_cache_core::Purge;
use redan_translate::{CACHE, Feed, Snapshot, with_purges};
use redan_xds::{Hub, Topic};
use tokio::task::block_in_place;

use crate::store::{Store, Unavailable, Unreadable, Write};
use log::Purges;
pub use log::append_to;

/// The filter that carries purges.
pub const TOPIC: Topic = Topic(&[CACHE]);

const NAME: &str = "log";

/// Keeps the nodes' caches in step with the store's log of purges.
pub struct PurgeService {
    store: Arc<Store>,
    hub: Arc<Hub>,
    /// The log, once the state folder has failed to take it.
    in_memory: Mutex<Option<Purges>>,
    /// The log that the hub has, and the serial from which nodes get it.
    published: Mutex<Option<(Purges, u64)>>,
    /// How many this process has taken.
    pub accepted: AtomicU64,
}

impl PurgeService {
    pub fn new(store: Arc<Store>, hub: Arc<Hub>) -> anyhow::Result<Self> {
        let (in_memory, published, accepted) = Default::default();
        let purges = Self {
            store,
            hub,
            in_memory,
            published,
            accepted,
        };
        purges.publish()?;
        Ok(purges)
    }

    /// Blocks. Takes all or none, and returns the serial from which nodes have them.
    pub fn add(&self, purges: Vec<Purge>) -> anyhow::Result<u64> {
        let appended = |mut log: Purges| log.append(purges.clone()).map(|()| log);
        let mut in_memory = self.in_memory.lock();
        let plan = || {
            let mut log = appended(self.stored()?)?;
            log.continue_in(self.store.incarnation());
            Ok(vec![Write::put(NAME, &log)])
        };
        match in_memory.clone() {
            Some(log) => *in_memory = Some(appended(log)?),
            None => match self.store.update(plan) {
                // A stale response must be removable from a machine whose disk is full or read-only.
                Err(error) if error.is::<Unavailable>() && !self.store.is_shared() => {
                    tracing::warn!("{error}; purges are kept in memory until a restart");
                    let mut log = appended(self.stored()?)?;
                    log.rename();
                    *in_memory = Some(log);
                }
                outcome => outcome?,
            },
        }
        drop(in_memory);
        self.accepted.fetch_add(purges.len() as u64, Relaxed);
        self.publish()
    }

    /// Never ends.
    pub async fn follow(self: Arc<Self>) -> anyhow::Result<()> {
        let follower = self.store.follow::<Purges>();
        loop {
            follower.changed().await;
            follower.take();
            if let Err(error) = block_in_place(|| self.publish()) {
                tracing::error!("cannot pass on purges: {error}");
            }
        }
    }

    fn stored(&self) -> Result<Purges, Unreadable> {
        match self.store.get(NAME) {
            Err(Unreadable::Damaged(cause)) => {
                tracing::warn!("{cause}, so earlier purges reach no more nodes");
                Ok(Purges::default())
            }
            found => found.map(Option::unwrap_or_default),
        }
    }

    /// The lock keeps an older log from overtaking a newer one.
    fn publish(&self) -> anyhow::Result<u64> {
        let in_memory = self.in_memory.lock();
        let log = in_memory.clone().map_or_else(|| self.stored(), Ok)?;
        let mut published = self.published.lock();
        if let Some((_, serial)) = published.as_ref().filter(|(old, _)| *old == log) {
            return Ok(*serial);
        }
        let entries = log.log().cloned();
        let overlay = move |feed: &Feed, below: &Snapshot| {
            let entries = entries.as_ref().filter(|_| feed.has_cache())?;
            Some(with_purges(below, entries))
        };
        let serial = self.hub.set_overlay(TOPIC, Box::new(overlay));
        *published = Some((log, serial));
        Ok(serial)
    }
}
