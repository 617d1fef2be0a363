//! Requests over time, in steps that widen as the recording grows.

use std::collections::BTreeMap;

use serde::Serialize;

const MAX_STEPS: i64 = 120;
/// In seconds. Each is a multiple of the one before, so that steps merge whole.
const WIDTHS: [i64; 9] = [1, 5, 30, 60, 300, 900, 3600, 6 * 3600, 24 * 3600];

#[derive(Serialize)]
pub struct Timeline {
    pub step_secs: i64,
    /// By their start, in seconds since the Unix epoch.
    pub steps: BTreeMap<i64, Interval>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Interval {
    pub requests: u64,
    pub blocked: u64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            step_secs: WIDTHS[0],
            steps: BTreeMap::new(),
        }
    }
}

impl Timeline {
    pub fn add(&mut self, time: i64, is_blocked: bool) {
        self.put(
            time,
            Interval {
                requests: 1,
                blocked: is_blocked.into(),
            },
        );
        while self
            .span()
            .is_some_and(|(start, end)| end - start > MAX_STEPS * self.step_secs)
        {
            let wider = WIDTHS.into_iter().find(|width| *width > self.step_secs);
            self.step_secs = wider.unwrap_or(self.step_secs * 2);
            for (start, step) in std::mem::take(&mut self.steps) {
                self.put(start, step);
            }
        }
    }

    fn put(&mut self, time: i64, more: Interval) {
        let step = self
            .steps
            .entry(time - time.rem_euclid(self.step_secs))
            .or_default();
        step.requests += more.requests;
        step.blocked += more.blocked;
    }

    /// The start of the first step and the end of the last.
    pub fn span(&self) -> Option<(i64, i64)> {
        let (first, last) = (self.steps.first_key_value()?, self.steps.last_key_value()?);
        Some((*first.0, last.0 + self.step_secs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_recording_keeps_its_totals_in_few_steps() {
        let mut timeline = Timeline::default();
        (0..10_000)
            .for_each(|n| timeline.add(1_700_000_000 + n * 7919 % 10_000 * 600, n % 10 == 0));
        assert_eq!(timeline.step_secs, 24 * 3600);
        assert_eq!(
            timeline
                .steps
                .values()
                .map(|step| step.requests)
                .sum::<u64>(),
            10_000
        );
        assert_eq!(
            timeline
                .steps
                .values()
                .map(|step| step.blocked)
                .sum::<u64>(),
            1000
        );
    }
}
