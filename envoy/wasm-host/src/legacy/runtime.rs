//! What a VM has outside any request: configuration, log, clock and randomness.

use std::ops::Range;
use std::panic;
use std::time::Duration;

use crate::abi::{self, Result};

const VM_CONFIGURATION: u32 = 6;
const PLUGIN_CONFIGURATION: u32 = 7;

/// The configuration, given the size that `on_configure` was told.
pub fn plugin_configuration(size: usize) -> Result<Vec<u8>> {
    if size == 0 {
        return Ok(Vec::new());
    }
    abi::buffer(PLUGIN_CONFIGURATION, 0, size)
}

/// A part of the VM's configuration. Envoy allows this in any callback.
pub fn vm_configuration(part: Range<usize>) -> Result<Vec<u8>> {
    abi::buffer(VM_CONFIGURATION, part.start, part.len())
}

/// Whether the VM was given this environment variable, with a value that is not empty.
pub fn has_env(name: &str) -> bool {
    let is_set = |entry: &[u8]| matches!(entry.strip_prefix(name.as_bytes()), Some([b'=', _, ..]));
    abi::environment().is_ok_and(|all| all.split(|&byte| byte == 0).any(is_set))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug = 1,
    Info = 2,
    Warn = 3,
    Error = 4,
    Critical = 5,
}

/// Writes to Envoy's log. The text goes as it is, so the caller escapes what clients sent.
pub fn log(level: Level, text: impl AsRef<[u8]>) {
    // A log that fails has nowhere to report it.
    let _ = abi::log(level as u32, text.as_ref());
}

/// Makes a panic say where it happened before the VM traps. The panic's message is left out,
/// because it can quote a request.
pub fn log_panics() {
    panic::set_hook(Box::new(|panic| match panic.location() {
        Some(place) => log(Level::Critical, format!("panicked at {place}")),
        None => log(Level::Critical, "panicked"),
    }));
}

/// The wall clock, since the Unix epoch. `std::time`'s own clocks panic on this target.
pub fn now() -> Result<Duration> {
    abi::time_nanos().map(Duration::from_nanos)
}

/// Fills `buffer` from the host's generator. The standard `HashMap` has fixed seeds on this
/// target, so hashes of client input take theirs from here.
pub fn fill_random(buffer: &mut [u8]) -> Result<()> {
    abi::random(buffer)
}

/// Makes Envoy call the current root's `on_tick` this often.
pub fn set_tick_period(period: Duration) -> Result<()> {
    abi::set_tick_period(period.as_millis() as u32)
}
