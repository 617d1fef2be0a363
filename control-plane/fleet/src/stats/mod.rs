//! The filters' metrics and Envoy's own counts, as one Envoy reported them at one time.
//!
//! A filter names a metric `PROMETHEUS_NAME(.LABEL.VALUE)*`, and Envoy adds `wasmcustom.`.

pub mod histogram;
mod sink;
pub mod traffic;

use std::time::{Instant, SystemTime};

pub use histogram::Histogram;
pub use sink::Sink;
pub use traffic::Ledger;

/// One node's statistics. Counters start again when its Envoy does.
pub struct Stats {
    pub taken: Instant,
    pub date: SystemTime,
    pub samples: Vec<Sample>,
    pub latency: Option<Histogram>,
}

pub struct Sample {
    pub name: String,
    pub labels: Vec<(String, String)>,
    pub value: u64,
}

impl Stats {
    /// Keeps those of Envoy's statistics that are our filters'.
    pub fn new<'a>(values: impl Iterator<Item = (&'a str, u64)>) -> Self {
        Self {
            taken: Instant::now(),
            date: SystemTime::now(),
            samples: values.filter_map(Sample::parse).collect(),
            latency: None,
        }
    }

    /// Keeps the traffic too. The ledger is the node's own.
    pub fn with_traffic(values: &[(&str, u64)], ledger: &mut Ledger) -> Self {
        let mut stats = Self::new(values.iter().copied());
        stats.samples.extend(ledger.samples(values, stats.taken));
        stats
    }

    pub fn value(&self, name: &str) -> Option<u64> {
        let sample = self.samples.iter().find(|sample| sample.name == name);
        sample.map(|sample| sample.value)
    }
}

impl Sample {
    pub fn label(&self, name: &str) -> Option<&str> {
        let label = self.labels.iter().find(|(label, _)| label == name);
        label.map(|(_, value)| value.as_str())
    }

    fn parse((stat, value): (&str, u64)) -> Option<Self> {
        let is_name = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphabetic())
                && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        };
        let mut parts = stat.strip_prefix("wasmcustom.")?.split('.');
        let name = parts
            .next()
            .filter(|n| n.starts_with("redan_") && is_name(n))
            // A second family of that name would fail the whole scrape.
            .filter(|n| !n.starts_with(histogram::METRIC))?;
        let mut labels = Vec::new();
        while let Some(label) = parts.next() {
            // We add the first two, so a node must not. A repeated label fails the whole scrape.
            let is_taken = ["node", "identity"].contains(&label)
                || labels.iter().any(|(known, _)| known == label);
            if is_taken || !is_name(label) {
                return None;
            }
            labels.push((label.to_owned(), parts.next()?.to_owned()));
        }
        Some(Self {
            name: name.to_owned(),
            labels,
            value,
        })
    }
}
