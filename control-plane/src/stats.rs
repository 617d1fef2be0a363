//! The filters' metrics, as one Envoy reported them at one time.
//!
//! A filter names a metric `PROMETHEUS_NAME(.LABEL.VALUE)*`, and Envoy adds `wasmcustom.`.

use std::time::Instant;

pub struct Stats {
    pub taken: Instant,
    pub samples: Vec<Sample>,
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
            samples: values.filter_map(Sample::parse).collect(),
        }
    }

    pub fn value(&self, name: &str) -> Option<u64> {
        let sample = self.samples.iter().find(|sample| sample.name == name);
        sample.map(|sample| sample.value)
    }
}

impl Sample {
    fn parse((stat, value): (&str, u64)) -> Option<Self> {
        let is_name = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphabetic())
                && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        };
        let mut parts = stat.strip_prefix("wasmcustom.")?.split('.');
        let name = parts
            .next()
            .filter(|n| n.starts_with("redan_") && is_name(n))?;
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
