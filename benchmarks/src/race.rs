//! Times several sides in turn. A shared machine's speed drifts within seconds, so the sides work
//! back to back in short slices, and a ratio is only ever taken within one run.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;

const FEWEST_RUNS: u32 = 3;

pub trait Runner {
    /// Handles requests for about this long, and at least one. Returns µs of CPU for each.
    fn work(&mut self, slice: Duration) -> Result<f64>;
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub runs: u32,
    /// How long each side works in a run.
    pub slice: Duration,
    /// After this long a race settles for [`FEWEST_RUNS`].
    pub patience: Duration,
}

/// One figure for each run.
#[derive(Clone, Default)]
pub struct Series(pub Vec<f64>);

/// Microseconds of CPU per request, for each side.
pub fn race<const N: usize>(pace: Pace, mut sides: [&mut dyn Runner; N]) -> Result<[Series; N]> {
    let mut series = race_all(pace, &mut sides)?.into_iter();
    Ok(std::array::from_fn(|_| series.next().unwrap_or_default()))
}

pub fn race_all(pace: Pace, sides: &mut [&mut dyn Runner]) -> Result<Vec<Series>> {
    let mut series = vec![Series::default(); sides.len()];
    let (start, mut rng) = (Instant::now(), fastrand::Rng::with_seed(1));
    let mut order = Vec::from_iter(0..sides.len());
    for run in 0..pace.runs {
        if run >= FEWEST_RUNS && start.elapsed() > pace.patience {
            break;
        }
        // Neither a steady drift nor the warm caches of two turns in a row may favour one side.
        rng.shuffle(&mut order);
        for &turn in &order {
            series[turn].0.push(sides[turn].work(pace.slice)?);
        }
    }
    Ok(series)
}

impl Series {
    pub fn median(&self) -> f64 {
        median(&self.0)
    }

    pub fn most(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max)
    }

    /// The median, with the range in which that of all possible runs lies at 95% confidence. It
    /// assumes no distribution, so with fewer than six runs it is their whole range, and less sure.
    pub fn estimate(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len() as f64;
        let outside = (count / 2.0 - 0.98 * count.sqrt()).max(0.0) as usize;
        [
            self.median(),
            sorted[outside],
            sorted[sorted.len() - 1 - outside],
        ]
    }

    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }
}

/// The median, and the range in brackets.
impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let least = self.0.iter().copied().fold(f64::INFINITY, f64::min);
        let show = |value: f64| match f.precision() {
            Some(decimals) => format!("{value:.decimals$}"),
            None => figure(value),
        };
        let [median, least, most] = [self.median(), least, self.most()].map(show);
        write!(f, "{median} ({least}–{most})")
    }
}

pub fn median(runs: &[f64]) -> f64 {
    let mut sorted = runs.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

pub fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

pub fn figure(value: f64) -> String {
    let decimals = match value {
        ..1.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_of_a_median_narrows_with_the_runs() {
        let estimate = |count| Series((1..=count).rev().map(f64::from).collect()).estimate();
        assert_eq!(estimate(5), [3.0, 1.0, 5.0]);
        assert_eq!(estimate(101), [51.0, 41.0, 61.0]);
    }

    #[test]
    fn ratios_are_taken_within_each_run() {
        let slow = Series(vec![100.0, 400.0, 330.0]);
        let fast = Series(vec![10.0, 20.0, 30.0]);
        assert_eq!(slow.over(&fast).to_string(), "11.0 (10.0–20.0)");
    }
}
