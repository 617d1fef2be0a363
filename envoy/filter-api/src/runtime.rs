//! What a host offers in every callback, inside a request or not.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::call::Calls;
use crate::error::Result;
use crate::metric::Metrics;
use crate::queue::Queues;
use crate::store::SharedStore;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Warn,
    Error,
    Critical,
}

pub type Work = Box<dyn FnOnce() + Send>;

/// A thread that is not a worker, set aside for one piece of work.
pub trait Thread {
    fn run(self: Box<Self>, work: Work);
}

/// A handle to the host. It is cheap to clone, and a filter may keep a clone for later callbacks.
/// On a [`Thread`], only its clock and its store work.
pub trait Runtime: Metrics + SharedStore + Queues + Calls + Clone + Send + 'static {
    /// The wall clock, since the Unix epoch. It can go back. `std::time`'s clocks panic in Wasm.
    fn now(&self) -> Duration;

    /// The standard `HashMap` has fixed seeds in Wasm, so hashes of client input take theirs from here.
    fn fill_random(&self, buffer: &mut [u8]) -> Result<()>;

    /// Writes to Envoy's log. The text goes as it is, so the caller escapes what clients sent.
    fn log(&self, level: Level, text: &str);

    /// Calls the current plugin's `on_timer` this often, or with `None` no more.
    fn set_timer(&self, period: Option<Duration>);

    /// Tells apart the plugins of one module that share a worker. It stays when a plugin's
    /// configuration changes.
    fn plugin_name(&self) -> Vec<u8>;

    /// A text in the `metadata` of the bootstrap's `node`.
    fn node_metadata(&self, key: &str) -> Option<Vec<u8>>;

    /// Whether the filter was given this environment variable, with a value that is not empty.
    fn has_env(&self, name: &str) -> bool;

    /// A part of the VM's configuration, of which the host keeps one copy for all workers.
    fn vm_configuration(&self, part: Range<usize>) -> Result<Vec<u8>>;

    fn vm_configuration_len(&self) -> usize;

    /// The one `T` of all this filter's workers, if they share memory.
    fn shared<T: Any + Default + Send + Sync>(&self) -> Option<Arc<T>> {
        None
    }

    /// `None` if the host has no threads, or none is free.
    fn spare_thread(&self) -> Option<Box<dyn Thread>> {
        None
    }

    /// The bytes that a filter may hold for one worker's requests, if the bootstrap says so.
    fn memory_allowance(&self) -> Option<u64> {
        let text = self.node_metadata("redan_max_buffered_mb")?;
        let mebibytes: u64 = str::from_utf8(&text).ok()?.parse().ok()?;
        mebibytes.checked_mul(1 << 20)
    }
}
