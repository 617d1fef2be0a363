//! The budgets of a control plane without replicas.

use std::collections::HashMap;
use std::time::Instant;

use super::Budget;

/// A budget is forgotten once between this many and twice as many others were used after it.
const GENERATION: usize = 400_000;

pub struct Counters {
    started: Instant,
    /// When each is full again.
    young: HashMap<u128, f64>,
    old: HashMap<u128, f64>,
}

impl Default for Counters {
    fn default() -> Self {
        let (started, young, old) = (Instant::now(), HashMap::new(), HashMap::new());
        Self {
            started,
            young,
            old,
        }
    }
}

impl Counters {
    pub fn spend(&mut self, budgets: &[Budget]) -> u64 {
        self.spend_at(budgets, self.started.elapsed().as_micros() as f64)
    }

    fn spend_at(&mut self, budgets: &[Budget], now: f64) -> u64 {
        let full_at = Vec::from_iter(budgets.iter().map(|budget| {
            let known = self.young.get(&budget.key).or(self.old.get(&budget.key));
            known.map_or(now, |time| time.max(now))
        }));
        let early = |(budget, time): (&Budget, &f64)| {
            time + budget.quota.share() - budget.quota.window() - now
        };
        let wait = budgets.iter().zip(&full_at).map(early).fold(0.0, f64::max) as u64;
        if self.young.len() >= GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        for (budget, time) in budgets.iter().zip(full_at) {
            // A refused client stays known, so that it cannot wait out its place in the table.
            let spent = if wait == 0 { budget.quota.share() } else { 0.0 };
            self.young.insert(budget.key, time + spent);
        }
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::super::Quota;
    use super::*;

    fn budget(key: u128, requests: u32) -> Budget {
        let quota = Quota {
            requests,
            refill_millis: 1000,
            ipv6_prefix: 64,
        };
        Budget { key, quota }
    }

    #[test]
    fn a_flood_gets_one_window_at_once_and_then_the_rate() {
        let mut counters = Counters::default();
        let each_millisecond = (0..=10_000).map(|millis| f64::from(millis) * 1000.0);
        let allowed = each_millisecond.filter(|now| counters.spend_at(&[budget(1, 30)], *now) == 0);
        assert_eq!(allowed.count(), 30 + 300);
    }

    #[test]
    fn a_refused_request_costs_its_other_budgets_nothing() {
        let mut counters = Counters::default();
        let waits =
            [1, 1, 1, 2, 3].map(|key| counters.spend_at(&[budget(key, 1), budget(0, 2)], 0.0));
        assert_eq!(waits, [0, 1_000_000, 1_000_000, 0, 500_000]);
    }
}
