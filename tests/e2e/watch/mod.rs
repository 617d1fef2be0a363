//! Metrics, dashboards and `redan top`.
