//! Envoy's shared data: one store for all VMs with the same `vm_id`.

use redan_filter_api::{Cas, Error, Result, SharedStore};

use crate::{Envoy, abi};

impl SharedStore for Envoy {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        match abi::shared_data(key) {
            Ok((value, cas)) => Ok((value, Cas(cas))),
            // Envoy accepts any number for a missing key, and never gives a key this one.
            Err(Error::NotFound) => Ok((Vec::new(), Cas::ABSENT)),
            Err(error) => Err(error),
        }
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        abi::set_shared_data(key, value, cas.0)
    }
}
