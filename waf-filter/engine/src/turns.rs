//! Long work in turns, so that a worker can serve other requests in between.
//!
//! Such work is a future that waits for nothing. It counts what it does, and is pending after each
//! few KiB. Whoever polls it has the clock, and decides whether to go on at once.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

/// Bytes between two chances to stop.
pub(crate) const QUANTUM: usize = 16 << 10;
/// What a field costs besides its bytes.
pub(crate) const PER_FIELD: usize = 32;

thread_local! {
    static DONE: Cell<usize> = const { Cell::new(0) };
}

/// Goes on until the next chance to stop. `None` if there is more to do.
pub fn advance<T>(work: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Option<T> {
    DONE.set(0);
    match work.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}

/// Does all of it now.
#[inline]
pub fn finish<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Some(result) = advance(work.as_mut()) {
            return result;
        }
    }
}

/// Counts one pass over so many bytes.
#[inline]
pub(crate) fn after(bytes: usize) -> Chance {
    let done = DONE.get().saturating_add(bytes);
    DONE.set(done);
    Chance(done >= QUANTUM)
}

/// Pending once, if it is due.
pub(crate) struct Chance(bool);

impl Future for Chance {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        match std::mem::take(&mut self.0) {
            true => Poll::Pending,
            false => Poll::Ready(()),
        }
    }
}
