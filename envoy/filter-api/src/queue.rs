//! Message queues, with which one worker wakes another.

use crate::error::Result;

/// Valid in every worker, so it can be kept in the shared store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueId(pub u32);

pub trait Queues {
    /// From now on, each message calls `Plugin::on_queue_ready` of the current plugin, and no other.
    fn register_queue(&self, name: &str) -> Result<QueueId>;
    fn enqueue(&self, queue: QueueId, message: &[u8]) -> Result<()>;
    /// The oldest message, if there is one.
    fn dequeue(&self, queue: QueueId) -> Option<Vec<u8>>;
}
