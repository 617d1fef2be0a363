//! Envoy's shared queues.

use redan_filter_api::{QueueId, Queues, Result};

use crate::{Envoy, abi};

impl Queues for Envoy {
    fn register_queue(&self, name: &str) -> Result<QueueId> {
        abi::register_queue(name.as_bytes()).map(QueueId)
    }

    fn enqueue(&self, queue: QueueId, message: &[u8]) -> Result<()> {
        abi::enqueue(queue.0, message)
    }

    fn dequeue(&self, queue: QueueId) -> Option<Vec<u8>> {
        abi::dequeue(queue.0).ok()
    }
}
