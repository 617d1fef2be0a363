//! Seeded traces: Zipf popularity over a catalogue of mixed sizes, which scans may interrupt.

use std::f64::consts::TAU;

use fastrand::Rng;

use super::assets::Asset;

pub const CATALOGUE: usize = 20_000;
/// With scans, each period ends in one.
pub const PERIOD: usize = 10_000;
pub const SCAN: usize = 2000;

const MEDIAN_SIZE: f64 = 6.0 * 1024.0;
/// The standard deviation of a size's logarithm.
const SIZE_SPREAD: f64 = 1.2;
const SMALLEST: usize = 200;
const LARGEST: usize = 512 * 1024;

#[derive(Clone, Copy)]
pub struct Traffic {
    /// The asset of rank `r` is asked for in proportion to `r` to the power of minus this.
    pub skew: f64,
    /// Whether a crawler passes, with URLs that nobody asks for again.
    pub has_scans: bool,
}

impl Traffic {
    pub fn trace(self, length: usize, seed: u64) -> Vec<Asset> {
        let mut rng = Rng::with_seed(seed);
        let sizes: Vec<_> = (0..CATALOGUE).map(|_| size(&mut rng)).collect();
        let mut total = 0.0;
        let cumulative: Vec<_> = (1..=CATALOGUE)
            .map(|rank| {
                total += (rank as f64).powf(-self.skew);
                total
            })
            .collect();
        let request = |index| {
            if self.has_scans && index % PERIOD >= PERIOD - SCAN {
                let (id, size) = (CATALOGUE + index, size(&mut rng));
                return Asset { id, size };
            }
            let point = rng.f64() * total;
            let id = cumulative.partition_point(|&sum| sum < point);
            let size = sizes[id];
            Asset { id, size }
        };
        (0..length).map(request).collect()
    }
}

/// Log-normal, by the Box–Muller transform.
fn size(rng: &mut Rng) -> usize {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
    ((MEDIAN_SIZE * (SIZE_SPREAD * normal).exp()) as usize).clamp(SMALLEST, LARGEST)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const TRAFFIC: Traffic = Traffic {
        skew: 1.0,
        has_scans: true,
    };

    #[test]
    fn popularity_falls_with_rank_as_the_skew_says() {
        let trace = TRAFFIC.trace(5 * PERIOD, 1);
        let count = |id| trace.iter().filter(|asset| asset.id == id).count() as f64;
        let first_to_fourth = count(0) / count(3);
        assert!((3.5..4.5).contains(&first_to_fourth), "{first_to_fourth}");
    }

    #[test]
    fn scans_repeat_no_url_and_a_seed_repeats_the_trace() {
        let trace = TRAFFIC.trace(2 * PERIOD, 1);
        let ids = trace.iter().map(|asset| asset.id);
        let scanned: HashSet<_> = ids.filter(|&id| id >= CATALOGUE).collect();
        assert_eq!(scanned.len(), 2 * SCAN);
        assert!(trace == TRAFFIC.trace(2 * PERIOD, 1) && trace != TRAFFIC.trace(2 * PERIOD, 2));
    }
}
