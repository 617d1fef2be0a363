//! Scores that halve over time, for a bounded number of clients.

use std::collections::HashMap;

use ipnet::IpNet;

/// When it is full, the lower half goes.
pub const MAX_CLIENTS: usize = 100_000;
/// A score below this is forgotten.
const FLOOR: f64 = 0.05;

#[derive(Default)]
pub struct Scores(HashMap<IpNet, f64>);

impl Scores {
    pub fn add(&mut self, client: IpNet) {
        if self.0.len() >= MAX_CLIENTS && !self.0.contains_key(&client) {
            self.0 = self.highest(MAX_CLIENTS / 2).into_iter().collect();
        }
        *self.0.entry(client).or_default() += 1.0;
    }

    pub fn age(&mut self, half_lives: f64) {
        let factor = 0.5_f64.powf(half_lives);
        self.0.retain(|_, score| {
            *score *= factor;
            *score >= FLOOR
        });
    }

    pub fn of(&self, client: &IpNet) -> f64 {
        self.0.get(client).copied().unwrap_or(0.0)
    }

    pub fn forget(&mut self, client: &IpNet) {
        self.0.remove(client);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn highest(&self, count: usize) -> Vec<(IpNet, f64)> {
        highest(&self.0, count)
    }
}

/// In the order of the addresses. Ties go the same way each time.
pub fn highest(scores: &HashMap<IpNet, f64>, count: usize) -> Vec<(IpNet, f64)> {
    let mut all = Vec::from_iter(scores.iter().map(|(client, score)| (*client, *score)));
    if all.len() > count {
        all.select_nth_unstable_by(count, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        all.truncate(count);
    }
    all.sort_unstable_by_key(|(client, _)| *client);
    all
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, Ipv4Addr};

    use super::*;

    fn client(number: u32) -> IpNet {
        IpAddr::V4(Ipv4Addr::from(number)).into()
    }

    #[test]
    fn a_flood_of_addresses_neither_fills_memory_nor_clears_an_offender() {
        let mut scores = Scores::default();
        (0..8).for_each(|_| scores.add(client(u32::MAX)));
        (0..160_000).for_each(|number| scores.add(client(number)));
        assert!(scores.len() <= MAX_CLIENTS);
        scores.age(2.0);
        assert_eq!(scores.highest(1), [(client(u32::MAX), 2.0)]);
        scores.age(3.0);
        assert_eq!(scores.len(), 1);
    }
}
