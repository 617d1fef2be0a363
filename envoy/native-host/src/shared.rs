//! What the workers of one filter share, whatever its configuration.

use std::any::Any;
use std::array;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use redan_filter_api::{Family, MemoryStore};

use crate::bell::Bell;
use crate::metrics::Series;

/// So that a write holds up few readers.
const SHARDS: usize = 1024;

pub struct Shared {
    pub name: &'static str,
    pub families: &'static [Family],
    stores: [MemoryStore; SHARDS],
    objects: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    /// One for each worker. A queue's id is a position here.
    pub bells: RwLock<Vec<&'static Bell>>,
    /// All that any worker has used, by Envoy's name for them.
    pub series: Mutex<BTreeMap<String, Arc<Series>>>,
}

impl Shared {
    pub fn new(name: &'static str, families: &'static [Family]) -> Self {
        Self {
            name,
            families,
            stores: array::from_fn(|_| MemoryStore::default()),
            objects: Mutex::default(),
            bells: RwLock::default(),
            series: Mutex::default(),
        }
    }

    /// The filters choose their keys, so the hash need not resist an attacker.
    #[expect(clippy::indexing_slicing, reason = "a remainder is within the array")]
    pub fn store(&self, key: &[u8]) -> &MemoryStore {
        let mix = |hash: usize, &byte| hash.wrapping_mul(263).wrapping_add(usize::from(byte));
        &self.stores[key.iter().fold(0, mix) % SHARDS]
    }

    pub fn object<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut objects = self.objects.lock();
        let known = objects.iter().find_map(|any| any.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let new = Arc::<T>::default();
            objects.push(new.clone());
            new
        })
    }
}
