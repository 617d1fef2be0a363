//! Envoy's shared queues, with which one VM wakes another.

use crate::abi::{self, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queue(pub u32);

impl Queue {
    /// From now on, each message calls `on_queue_ready` in the current root context, and only there.
    pub fn register(name: &[u8]) -> Result<Self> {
        abi::register_queue(name).map(Self)
    }

    pub fn send(self, message: &[u8]) -> Result<()> {
        abi::enqueue(self.0, message)
    }

    /// The oldest message, if there is one.
    pub fn receive(self) -> Option<Vec<u8>> {
        abi::dequeue(self.0).ok()
    }
}
