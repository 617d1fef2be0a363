//! Counters and gauges.

use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetricId(pub u32);

/// The host's side of a [`Metric`]. A failed update is dropped: no request should fail over one.
pub trait Metrics {
    fn define_metric(&self, metric: &Metric) -> Option<MetricId>;
    /// `amount` is not zero.
    fn add_to_metric(&self, id: MetricId, amount: i64);
    fn set_metric(&self, id: MetricId, value: u64);
}

/// One time series, which all workers share. The host learns of it on first use; after that an
/// update is one host call.
#[derive(Clone, Debug)]
pub struct Metric {
    name: &'static str,
    labels: Vec<(&'static str, String)>,
    id: OnceLock<Option<MetricId>>,
}

impl Metric {
    /// `name` is the one that Prometheus shows. It is a counter if that ends in `_total`, else a gauge.
    pub fn new(name: &'static str, labels: &[(&'static str, &str)]) -> Self {
        let labels = labels.iter().map(|&(label, value)| (label, value.into()));
        Self {
            name,
            labels: labels.collect(),
            id: OnceLock::new(),
        }
    }

    /// Makes the series show, as zero, before its first update.
    pub fn defined(self, host: &impl Metrics) -> Self {
        self.id(host);
        self
    }

    pub fn increment(&self, host: &impl Metrics) {
        self.add(host, 1);
    }

    /// Only a gauge takes a negative amount.
    pub fn add(&self, host: &impl Metrics, amount: i64) {
        if amount != 0
            && let Some(id) = self.id(host)
        {
            host.add_to_metric(id, amount);
        }
    }

    /// For a gauge.
    pub fn set(&self, host: &impl Metrics, value: u64) {
        if let Some(id) = self.id(host) {
            host.set_metric(id, value);
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn labels(&self) -> &[(&'static str, String)] {
        &self.labels
    }

    pub fn is_counter(&self) -> bool {
        self.name.ends_with("_total")
    }

    fn id(&self, host: &impl Metrics) -> Option<MetricId> {
        *self.id.get_or_init(|| host.define_metric(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suffix_decides_the_kind() {
        assert!(Metric::new("x_total", &[("a", "b")]).is_counter());
        assert!(!Metric::new("x", &[("a", "b_total")]).is_counter());
    }
}
