//! Envoy's shared data: one store for all VMs with the same `vm_id`.
//!
//! Keys cannot be deleted, and each call copies the whole value under one process-wide lock.

use crate::abi::{self, Error, Result};

/// The condition under which a write happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cas(pub u32);

impl Cas {
    /// Write in any case.
    pub const ANY: Self = Self(0);
    /// Write only if the key does not exist. Envoy accepts any number for a missing key.
    pub const ABSENT: Self = Self(u32::MAX);
}

/// A key's value, and the condition "unchanged since this read". A missing key reads as empty.
pub fn get(key: &[u8]) -> Result<(Vec<u8>, Cas)> {
    match abi::shared_data(key) {
        Ok((value, cas)) => Ok((value, Cas(cas))),
        Err(Error::NotFound) => Ok((Vec::new(), Cas::ABSENT)),
        Err(error) => Err(error),
    }
}

/// Writes a value, or fails with [`Error::CasMismatch`].
pub fn set(key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
    abi::set_shared_data(key, value, cas.0)
}
