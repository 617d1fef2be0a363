//! What a few runs say of one figure.

use std::fmt;

use serde::Serialize;

use crate::race::{figure, median};

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub median: f64,
    /// Where the mean lies, by Student's t. It needs three runs.
    pub interval_95: Option<[f64; 2]>,
    /// The standard deviation over the mean.
    pub variation: Option<f64>,
    pub runs: Vec<f64>,
}

impl FromIterator<f64> for Summary {
    fn from_iter<T: IntoIterator<Item = f64>>(runs: T) -> Self {
        let runs = Vec::from_iter(runs);
        let count = runs.len() as f64;
        let mean = runs.iter().sum::<f64>() / count;
        let squares: f64 = runs.iter().map(|run| (run - mean).powi(2)).sum();
        let deviation = (runs.len() >= 3).then(|| (squares / (count - 1.0)).sqrt());
        let margin = deviation.map(|deviation| student(count - 1.0) * deviation / count.sqrt());
        Self {
            median: median(&runs),
            interval_95: margin.map(|margin| [mean - margin, mean + margin]),
            variation: deviation.map(|deviation| deviation / mean),
            runs,
        }
    }
}

/// The 97.5th percentile of Student's t, by the Cornish-Fisher series.
fn student(freedom: f64) -> f64 {
    let terms = [1.96, 2.3724, 2.8226, 2.5561, 1.5897];
    terms
        .iter()
        .rev()
        .fold(0.0, |sum, term| sum / freedom + term)
}

/// With `#`, the interval and the variation too.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", figure(self.median))?;
        if let Some((interval, variation)) = self
            .interval_95
            .zip(self.variation)
            .filter(|_| f.alternate())
        {
            let [low, high] = interval.map(|bound| figure(bound.max(0.0)));
            write!(f, " ({low}–{high}, {:.0}%)", 100.0 * variation)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_runs_have_the_textbook_interval_and_one_has_none() {
        // The deviation is 15.81, and t is 2.776.
        let summary = Summary::from_iter([130.0, 110.0, 150.0, 120.0, 140.0]);
        assert_eq!(format!("{summary:#}"), "130 (110–150, 12%)");
        assert!((summary.interval_95.unwrap()[0] - 110.37).abs() < 0.02);
        assert_eq!(format!("{:#}", Summary::from_iter([130.0])), "130");
    }
}
