//! A limit on the memory that one worker's requests hold.

use std::cell::Cell;
use std::rc::Rc;

/// A number of bytes, of which requests take [`Reservation`]s.
#[derive(Default)]
pub struct Allowance {
    pub(crate) limit: usize,
    reserved: Rc<Cell<usize>>,
}

/// A part of an [`Allowance`], given back when dropped.
pub struct Reservation {
    bytes: usize,
    total: Rc<Cell<usize>>,
}

impl Allowance {
    pub fn new(limit: usize) -> Self {
        let reserved = Rc::default();
        Self { limit, reserved }
    }

    /// `None` if the other reservations leave too little.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.empty_reservation();
        self.resize(&mut reservation, bytes).then_some(reservation)
    }

    pub(crate) fn empty_reservation(&self) -> Reservation {
        let total = self.reserved.clone();
        Reservation { bytes: 0, total }
    }

    pub(crate) fn resize(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        let total = self.reserved.get() - reservation.bytes + bytes;
        if total > self.limit {
            return false;
        }
        self.reserved.set(total);
        reservation.bytes = bytes;
        true
    }

    pub(crate) fn unreserved(&self) -> usize {
        self.limit.saturating_sub(self.reserved.get())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.bytes);
    }
}
