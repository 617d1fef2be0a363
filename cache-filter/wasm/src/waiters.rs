//! Requests that are paused while another, on any worker, fetches their response.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::time::Duration;

use redan_cache_core::{Signal, Wait};

use crate::exchange::Handle;

/// A flight and a stream's id.
type Place = (u64, u32);

thread_local! {
    static WAITERS: RefCell<BTreeMap<Place, (Duration, Handle)>> = RefCell::default();
}

pub fn add(wait: &Wait, stream: Handle) {
    WAITERS.with_borrow_mut(|all| all.insert((wait.flight, stream.id), (wait.wake_at, stream)));
}

pub fn remove(wait: &Wait, stream: u32) {
    WAITERS.with_borrow_mut(|all| all.remove(&(wait.flight, stream)));
}

pub fn signal(signal: Signal) {
    let flight = signal.flight;
    wake(
        (flight, 0)..=(flight, u32::MAX),
        Duration::MAX,
        Some(signal),
    );
}

pub fn wake_due(now: Duration) {
    wake(.., now, None);
}

fn wake(places: impl RangeBounds<Place>, until: Duration, signal: Option<Signal>) {
    let is_due = |_: &Place, (wake_at, _): &mut (Duration, Handle)| *wake_at <= until;
    let due: Vec<_> = WAITERS.with_borrow_mut(|all| all.extract_if(places, is_due).collect());
    for (_, (_, stream)) in due {
        stream.wake(signal);
    }
}
