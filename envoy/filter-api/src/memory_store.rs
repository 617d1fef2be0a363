//! A shared store in this process's memory.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use crate::error::{Error, Result};
use crate::store::{Cas, SharedStore};

type Values = BTreeMap<Vec<u8>, (Vec<u8>, Cas)>;

/// For hosts that have no store of their own. Its clones share their values.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<RwLock<Values>>);

impl MemoryStore {
    /// A copy of each key's value.
    pub fn values(&self) -> Vec<Vec<u8>> {
        Vec::from_iter(self.read().values().map(|(value, _)| value.clone()))
    }

    fn read(&self) -> RwLockReadGuard<'_, Values> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SharedStore for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        let found = self.read().get(key).cloned();
        Ok(found.unwrap_or((Vec::new(), Cas::ABSENT)))
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        let mut values = self.0.write().unwrap_or_else(PoisonError::into_inner);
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
