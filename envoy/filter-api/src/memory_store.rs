//! A shared store in this process's memory.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use crate::error::{Error, Result};
use crate::store::{Cas, SharedStore};

type Values = BTreeMap<Vec<u8>, (Vec<u8>, Cas)>;

/// So many that a writer seldom holds up a reader, and each has few keys.
const SHARDS: usize = 1024;

/// For hosts that have no store of their own. Its clones share their values.
#[derive(Clone, Debug)]
pub struct MemoryStore(Arc<[RwLock<Values>; SHARDS]>);

impl Default for MemoryStore {
    fn default() -> Self {
        Self(Arc::new(std::array::from_fn(|_| RwLock::default())))
    }
}

impl MemoryStore {
    /// A copy of each key's value.
    pub fn values(&self) -> Vec<Vec<u8>> {
        let of_shard = |shard| Vec::from_iter(read(shard).values().map(|(value, _)| value.clone()));
        self.0.iter().flat_map(of_shard).collect()
    }

    /// Filters choose the keys, and not clients, so any hash will do.
    fn shard(&self, key: &[u8]) -> Result<&RwLock<Values>> {
        let hash = (key.iter()).fold(0usize, |hash, &byte| {
            hash.wrapping_mul(31).wrapping_add(byte.into())
        });
        self.0.get(hash % SHARDS).ok_or(Error::NotFound)
    }
}

fn read(shard: &RwLock<Values>) -> RwLockReadGuard<'_, Values> {
    shard.read().unwrap_or_else(PoisonError::into_inner)
}

impl SharedStore for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        let found = read(self.shard(key)?).get(key).cloned();
        Ok(found.unwrap_or((Vec::new(), Cas::ABSENT)))
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        let mut values = self
            .shard(key)?
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        let current = values.get(key).map_or(Cas::ABSENT, |&(_, cas)| cas);
        if cas != Cas::ANY && cas != current {
            return Err(Error::CasMismatch);
        }
        // Never `ANY` or `ABSENT`.
        let next = Cas(current.0 % (u32::MAX - 1) + 1);
        values.insert(key.to_vec(), (value.to_vec(), next));
        Ok(())
    }
}
