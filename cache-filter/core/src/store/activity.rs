//! What the store leaves for its caller to do: counts to report, and messages to send.

use redan_filter_api::QueueId;

/// What one worker has done to the shared store.
#[derive(Debug, Default)]
pub struct Activity {
    /// The store's size, if this worker has looked at it.
    pub bytes: Option<u64>,
    pub stored: u32,
    pub evicted: u32,
    pub invalidated: u32,
    pub purged: u32,
    /// To be sent, each to its queue. One that is lost delays the requests that wait for it.
    pub releases: Vec<(QueueId, LockRelease)>,
}

/// Tells a worker that a cache lock is free for which its requests may be waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockRelease {
    pub lock_id: u64,
    /// Waiting for another fetch would be in vain.
    pub(crate) ends_waiting: bool,
}

impl LockRelease {
    pub fn encode(self) -> Vec<u8> {
        [&self.lock_id.to_le_bytes()[..], &[self.ends_waiting.into()]].concat()
    }

    pub fn decode(message: &[u8]) -> Option<Self> {
        let (lock_id, ends_waiting) = message.split_first_chunk()?;
        Some(Self {
            lock_id: u64::from_le_bytes(*lock_id),
            ends_waiting: ends_waiting == [1],
        })
    }
}
