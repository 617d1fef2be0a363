//! The body bytes that the requests of one worker hold.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Clone, Debug, Default)]
pub struct Budget(Rc<Cell<u64>>);

/// One request's part of the [`Budget`], given back however the request ends.
#[derive(Debug)]
pub(super) struct Share {
    budget: Budget,
    bytes: u64,
}

impl Share {
    pub fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            bytes: 0,
        }
    }

    /// Returns what all requests hold now.
    pub fn set(&mut self, bytes: usize) -> u64 {
        let total = self.budget.0.get() - self.bytes + bytes as u64;
        self.bytes = bytes as u64;
        self.budget.0.set(total);
        total
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
