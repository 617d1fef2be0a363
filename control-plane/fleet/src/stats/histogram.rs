//! How long requests took.

use serde::{Deserialize, Serialize};

pub const METRIC: &str = "redan_http_latency_seconds";
const MICROS: f64 = 1e6;

/// The bounds are the node's own, so two nodes' may differ.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// Rising bounds in seconds, each with the requests that took no longer.
    pub buckets: Vec<(f64, u64)>,
    pub count: u64,
    pub sum_secs: f64,
}

impl Histogram {
    pub fn from_micros(buckets: impl Iterator<Item = (f64, u64)>, count: u64, sum: f64) -> Self {
        let finite = buckets.filter(|(bound, _)| bound.is_finite());
        Self {
            buckets: finite.map(|(bound, n)| (bound / MICROS, n)).collect(),
            count,
            sum_secs: if sum.is_finite() { sum / MICROS } else { 0.0 },
        }
    }

    /// Reads Envoy's Prometheus page, the one format that has both the buckets and the sum.
    pub fn from_page(page: &str) -> Option<Self> {
        let series = |suffix: &'static str| {
            page.lines().filter_map(move |line| {
                let rest = line.strip_prefix("envoy_redan_latency_")?;
                rest.strip_prefix(suffix)?.rsplit_once(' ')
            })
        };
        let buckets = series("bucket{le=\"").filter_map(|(bound, count)| {
            Some((
                bound.strip_suffix("\"}")?.parse().ok()?,
                count.parse().ok()?,
            ))
        });
        let count = series("count").next()?.1.parse().ok()?;
        let sum = series("sum").next()?.1.parse().ok()?;
        Some(Self::from_micros(buckets, count, sum))
    }

    fn has_bounds_of(&self, other: &Self) -> bool {
        (self.buckets.iter().map(|b| b.0)).eq(other.buckets.iter().map(|b| b.0))
    }

    pub fn add(&mut self, more: Self) {
        if !self.has_bounds_of(&more) {
            *self = more;
            return;
        }
        for (own, (_, count)) in self.buckets.iter_mut().zip(more.buckets) {
            own.1 = own.1.saturating_add(count);
        }
        self.count = self.count.saturating_add(more.count);
        self.sum_secs += more.sum_secs;
    }

    /// All of it, if it has started over.
    pub fn since(&self, earlier: &Self) -> Self {
        let pairs = self.buckets.iter().zip(&earlier.buckets);
        let buckets = pairs.map(|(now, then)| Some((now.0, now.1.checked_sub(then.1)?)));
        match (buckets.collect(), self.count.checked_sub(earlier.count)) {
            (Some(buckets), Some(count)) if self.has_bounds_of(earlier) => Self {
                buckets,
                count,
                sum_secs: self.sum_secs - earlier.sum_secs,
            },
            _ => self.clone(),
        }
    }

    /// How many took no longer, if each bucket's are spread evenly.
    fn within(&self, secs: f64) -> f64 {
        let (mut low, mut below) = (0.0, 0.0);
        for &(high, count) in &self.buckets {
            if secs < high {
                return below + (count as f64 - below) * (secs - low) / (high - low);
            }
            (low, below) = (high, count as f64);
        }
        below
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantile {
    About(f64),
    /// Past the last bound, which this is.
    Over(f64),
}

/// Of the requests of all the histograms together.
pub fn quantile(histograms: &[&Histogram], share: f64) -> Option<Quantile> {
    let rank = share * histograms.iter().map(|h| h.count as f64).sum::<f64>();
    let mut bounds = Vec::from_iter(histograms.iter().flat_map(|h| &h.buckets).map(|b| b.0));
    if rank == 0.0 || bounds.is_empty() {
        return None;
    }
    bounds.sort_by(f64::total_cmp);
    bounds.dedup();
    let (mut low, mut below) = (0.0, 0.0);
    for high in bounds {
        let within: f64 = histograms.iter().map(|h| h.within(high)).sum();
        if within >= rank {
            let part = (rank - below) / (within - below);
            return Some(Quantile::About(low + (high - low) * part));
        }
        (low, below) = (high, within);
    }
    Some(Quantile::Over(low))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(buckets: &[(f64, u64)], count: u64) -> Histogram {
        Histogram {
            buckets: buckets.to_vec(),
            count,
            sum_secs: 0.0,
        }
    }

    #[test]
    fn a_quantile_lies_within_its_bucket_or_past_the_last() {
        let one = of(&[(1.0, 25), (2.0, 75), (4.0, 95)], 100);
        assert_eq!(quantile(&[&one], 0.5), Some(Quantile::About(1.5)));
        assert_eq!(quantile(&[&one], 0.95), Some(Quantile::About(4.0)));
        assert_eq!(quantile(&[&one], 0.99), Some(Quantile::Over(4.0)));
        assert_eq!(quantile(&[&of(&[(1.0, 0)], 0)], 0.5), None);
    }

    #[test]
    fn nodes_with_different_bounds_count_by_their_traffic() {
        let (busy, quiet) = (of(&[(1.0, 300)], 300), of(&[(4.0, 0), (8.0, 100)], 100));
        assert_eq!(
            quantile(&[&busy, &quiet], 0.375),
            Some(Quantile::About(0.5))
        );
        assert_eq!(
            quantile(&[&busy, &quiet], 0.875),
            Some(Quantile::About(6.0))
        );
    }

    #[test]
    fn a_histogram_with_any_bucket_gone_back_has_started_over() {
        let before = of(&[(1.0, 5), (2.0, 6)], 6);
        let grown = of(&[(1.0, 6), (2.0, 9)], 10);
        assert_eq!(grown.since(&before), of(&[(1.0, 1), (2.0, 3)], 4));
        let restarted = of(&[(1.0, 2), (2.0, 9)], 9);
        assert_eq!(restarted.since(&before), restarted);
    }
}
