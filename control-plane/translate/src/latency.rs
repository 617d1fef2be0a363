//! The histogram of how long requests take.

/// Envoy's name for it. It counts microseconds.
pub const STAT: &str = "redan.latency";

/// The bounds that a bootstrap asks for, in microseconds: five a decade, from 0.1 ms to 70 s.
pub fn bounds() -> Vec<u64> {
    let decade = |power| [1, 2, 3, 5, 7].map(|step| step * 10_u64.pow(power));
    (2..=7).flat_map(decade).collect()
}
