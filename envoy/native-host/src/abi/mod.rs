//! Envoy's C interface, behind safe types.
//!
//! Envoy's functions are looked up by name, so that an Envoy that lacks one gets a clear message.

mod functions;
pub mod hooks;
mod metrics;
mod objects;

use std::marker::PhantomData;
use std::{ptr, slice};

pub use functions::{has_config_metrics, log};
pub use metrics::Change;
pub use objects::{BodyPart, EnvoyConfig, EnvoyConnection, EnvoyStream, Scheduler};

/// Bytes that one side lends to the other.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    start: *const u8,
    len: usize,
    lifetime: PhantomData<&'a [u8]>,
}

/// A name and a value.
type Header<'a> = [Buffer<'a>; 2];

impl<'a> Buffer<'a> {
    const NULL: Self = Self {
        start: ptr::null(),
        len: 0,
        lifetime: PhantomData,
    };

    fn of(bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        let bytes = bytes.as_ref();
        Self {
            start: bytes.as_ptr(),
            len: bytes.len(),
            lifetime: PhantomData,
        }
    }

    fn bytes(self) -> &'a [u8] {
        // SAFETY: a buffer comes from `of`, or from Envoy. No function of this module lets one of
        // Envoy's outlive the hook, or a call that changes what it points to.
        unsafe { list(self.start, self.len) }
    }
}

fn lend<'a>(pairs: impl IntoIterator<Item = (&'a [u8], &'a [u8])>) -> Vec<Header<'a>> {
    let header = |(name, value)| [Buffer::of(name), Buffer::of(value)];
    pairs.into_iter().map(header).collect()
}

fn copy(headers: &[Header<'_>]) -> redan_filter_api::Headers {
    let pairs = headers
        .iter()
        .map(|[name, value]| (name.bytes(), value.bytes()));
    redan_filter_api::Headers::collect(pairs)
}

/// # Safety
/// `start` is null, or points to `len` items that last for `'a`.
unsafe fn list<'a, T>(start: *const T, len: usize) -> &'a [T] {
    match start.is_null() {
        true => &[],
        // SAFETY: the caller's promise.
        false => unsafe { slice::from_raw_parts(start, len) },
    }
}
