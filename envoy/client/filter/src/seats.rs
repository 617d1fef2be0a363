//! How many requests all workers hold together.
//!
//! They are counted by the second in which they end. A worker that traps cannot give its seats
//! back, and so they lapse by themselves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Seats(BTreeMap<u64, u32>);

impl Seats {
    /// Without the seats that should have been given back a second before `now`.
    pub fn decode(bytes: &[u8], now: u64) -> Self {
        let mut seats: Self = postcard::from_bytes(bytes).unwrap_or_default();
        seats
            .0
            .retain(|until, count| until + 1 >= now && *count > 0);
        seats
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    pub fn taken(&self) -> u32 {
        self.0.values().sum()
    }

    pub fn take(&mut self, until: u64, ceiling: u32) -> bool {
        let has_room = self.taken() < ceiling;
        *self.0.entry(until).or_default() += u32::from(has_room);
        has_room
    }

    pub fn give_back(&mut self, until: u64) {
        if let Some(count) = self.0.get_mut(&until) {
            *count = count.saturating_sub(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceiling_holds_and_forgotten_seats_lapse() {
        let mut seats = Seats::decode(&[], 100);
        assert_eq!(
            [105, 105, 106, 106].map(|until| seats.take(until, 3)),
            [true, true, true, false]
        );
        seats.give_back(105);
        seats.give_back(99);
        let at = |now| Seats::decode(&seats.encode(), now).taken();
        assert_eq!([106, 107, 108].map(at), [2, 1, 0]);
    }
}
