//! What a VM has outside any request: configuration, log, clock and randomness.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use redan_filter_api::{Level, Result, Runtime};

use crate::{Envoy, abi};

const VM_CONFIGURATION: u32 = 6;

thread_local! {
    /// Envoy tells it only when the VM starts.
    pub static VM_CONFIGURATION_LEN: Cell<usize> = const { Cell::new(0) };
}

impl Runtime for Envoy {
    fn now(&self) -> Duration {
        Duration::from_nanos(abi::time_nanos().unwrap_or_default())
    }

    fn fill_random(&self, buffer: &mut [u8]) -> Result<()> {
        abi::random(buffer)
    }

    fn log(&self, level: Level, text: &str) {
        let level = match level {
            Level::Warn => 3,
            Level::Error => 4,
            Level::Critical => 5,
        };
        // A log that fails has nowhere to report it.
        let _ = abi::log(level, text.as_bytes());
    }

    fn set_timer(&self, period: Option<Duration>) {
        let _ = abi::set_tick_period(period.map_or(0, |period| period.as_millis() as u32));
    }

    fn plugin_name(&self) -> Vec<u8> {
        abi::property(b"plugin_name").unwrap_or_default()
    }

    fn node_metadata(&self, key: &str) -> Option<Vec<u8>> {
        abi::property(["xds\0node\0metadata", key].join("\0").as_bytes()).ok()
    }

    fn has_env(&self, name: &str) -> bool {
        let is_set =
            |entry: &[u8]| matches!(entry.strip_prefix(name.as_bytes()), Some([b'=', _, ..]));
        abi::environment().is_ok_and(|all| all.split(|&byte| byte == 0).any(is_set))
    }

    fn vm_configuration(&self, part: Range<usize>) -> Result<Vec<u8>> {
        abi::buffer(VM_CONFIGURATION, part.start, part.len())
    }

    fn vm_configuration_len(&self) -> usize {
        VM_CONFIGURATION_LEN.get()
    }
}
