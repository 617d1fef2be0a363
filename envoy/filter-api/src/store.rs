//! The key-value store that all workers share.

use crate::error::{Error, Result};

/// The condition under which a write happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cas(pub u32);

impl Cas {
    /// Write in any case.
    pub const ANY: Self = Self(0);
    /// Write only if the key does not exist.
    pub const ABSENT: Self = Self(u32::MAX);
}

/// It outlives configurations and modules, so a stored format needs a version. Keys cannot be
/// deleted, so a filter uses a fixed set of them. Each call copies the whole value under one lock.
pub trait SharedStore {
    /// A key's value, and the condition "unchanged since this read". A missing key reads as empty.
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)>;
    /// Writes a value, or fails with [`Error::CasMismatch`].
    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()>;
}

/// Replaces a value in one atomic step. `change` gives the new value and a result, or `None` to
/// leave the value alone; it runs again whenever another worker wrote first. Returns that result,
/// if the value was written.
pub fn update<T>(
    store: &(impl SharedStore + ?Sized),
    key: &[u8],
    mut change: impl FnMut(&[u8]) -> Option<(Vec<u8>, T)>,
) -> Option<T> {
    // Each mismatch is another worker's success, so the loop ends. Giving up would lose a count.
    loop {
        let (old, unchanged) = store.get(key).ok()?;
        let (new, result) = change(&old)?;
        match store.set(key, &new, unchanged) {
            Err(Error::CasMismatch) => {}
            outcome => return outcome.ok().map(|()| result),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// One byte, to which a rival adds 10 just before each of so many writes.
    struct Contended {
        value: Cell<u8>,
        races: Cell<u8>,
    }

    impl SharedStore for Contended {
        fn get(&self, _: &[u8]) -> Result<(Vec<u8>, Cas)> {
            Ok((vec![self.value.get()], Cas(self.value.get().into())))
        }

        fn set(&self, _: &[u8], value: &[u8], cas: Cas) -> Result<()> {
            if let Some(left) = self.races.get().checked_sub(1) {
                self.races.set(left);
                self.value.update(|value| value + 10);
            }
            if cas != Cas(self.value.get().into()) {
                return Err(Error::CasMismatch);
            }
            self.value.set(value.iter().sum());
            Ok(())
        }
    }

    #[test]
    fn a_change_builds_on_what_other_workers_wrote() {
        let store = Contended {
            value: Cell::new(1),
            races: Cell::new(3),
        };
        let add_one = |old: &[u8]| old.first().map(|&old| (vec![old + 1], old));
        assert_eq!(update(&store, b"key", add_one), Some(31));
        assert_eq!(update(&store, b"key", |_| None::<(_, ())>), None);
        assert_eq!(store.value.get(), 32);
    }
}
