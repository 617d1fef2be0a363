//! How many requests all workers hold together.
//!
//! They are counted by the second in which they end. A worker that traps cannot take its requests
//! off the count, and so they lapse by themselves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Occupancy(BTreeMap<u64, u32>);

impl Occupancy {
    /// Without the requests that should have left a second before `now`.
    pub fn decode(bytes: &[u8], now: u64) -> Self {
        let mut all: Self = postcard::from_bytes(bytes).unwrap_or_default();
        all.0.retain(|until, count| until + 1 >= now && *count > 0);
        all
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    pub fn total(&self) -> u32 {
        self.0.values().sum()
    }

    pub fn enter(&mut self, until: u64, ceiling: u32) -> bool {
        let has_room = self.total() < ceiling;
        *self.0.entry(until).or_default() += u32::from(has_room);
        has_room
    }

    pub fn leave(&mut self, until: u64) {
        if let Some(count) = self.0.get_mut(&until) {
            *count = count.saturating_sub(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceiling_holds_and_forgotten_requests_lapse() {
        let mut all = Occupancy::decode(&[], 100);
        assert_eq!(
            [105, 105, 106, 106].map(|until| all.enter(until, 3)),
            [true, true, true, false]
        );
        all.leave(105);
        all.leave(99);
        let at = |now| Occupancy::decode(&all.encode(), now).total();
        assert_eq!([106, 107, 108].map(at), [2, 1, 0]);
    }
}
