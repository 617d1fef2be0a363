//! Responses that are being copied while their own client has stopped reading.
//!
//! Envoy then stops reading from the origin too, and those who wait for the copy would go at that
//! client's pace. So one of them takes over.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::exchange::Handle;

/// Envoy's smallest usual buffer. A pause before that is the origin's, which others would meet too.
pub const FROM_LEN: usize = 32 << 10;

thread_local! {
    /// By stream, each with whether a chunk has come since the last tick.
    static FILLS: RefCell<BTreeMap<u32, (Handle, bool)>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn note_chunk(stream: &Handle) {
    FILLS.with_borrow_mut(|all| all.insert(stream.id, (stream.clone(), true)));
}

pub fn forget(stream: u32) {
    FILLS.with_borrow_mut(|all| all.remove(&stream));
}

pub fn tick() {
    let has_stalled = |_: &u32, (_, has_moved): &mut (Handle, bool)| !std::mem::take(has_moved);
    let stalled = FILLS.with_borrow_mut(|all| Vec::from_iter(all.extract_if(.., has_stalled)));
    for (_, (stream, _)) in stalled {
        stream.step_aside();
    }
}
