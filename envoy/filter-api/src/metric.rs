//! Counters and gauges.

use std::cell::OnceCell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetricId(pub u32);

/// The host's side of a [`Metric`]. A failed update is dropped: no request should fail over one.
pub trait Metrics {
    fn define_metric(&self, metric: &Metric) -> Option<MetricId>;
    /// `amount` is not zero.
    fn add_to_metric(&self, id: MetricId, amount: i64);
    fn set_metric(&self, id: MetricId, value: u64);
}

/// A metric's name, as Prometheus shows it, and the names of its labels.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    pub name: &'static str,
    pub labels: &'static [&'static str],
}

/// Declares a filter's metrics, and lists them in `FAMILIES` for `Plugin::METRICS`.
#[macro_export]
macro_rules! families {
    ($($constant:ident = $name:literal $(by $($label:literal),+)?;)*) => {
        $(pub(crate) const $constant: $crate::Family =
            $crate::Family { name: $name, labels: &[$($($label),+)?] };)*
        pub(crate) const FAMILIES: &[$crate::Family] = &[$($constant),*];
    };
}

impl Family {
    /// If not, it is a gauge.
    pub fn is_counter(&self) -> bool {
        self.name.ends_with("_total")
    }

    /// With a value for each label. Characters outside `[A-Za-z0-9_-]` become `_`.
    pub fn series(self, values: &[&str]) -> Metric {
        let plain = |value: &&str| match value.is_empty() {
            true => "_".to_owned(),
            false => value.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"),
        };
        Metric {
            family: self,
            values: values.iter().map(plain).collect(),
            id: OnceCell::new(),
        }
    }
}

/// One time series, which all workers add to. The host learns of it on first use; after that an
/// update is one host call.
#[derive(Clone, Debug)]
pub struct Metric {
    pub family: Family,
    pub values: Vec<String>,
    id: OnceCell<Option<MetricId>>,
}

impl Metric {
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

    /// Its name among Envoy's statistics: `NAME(.LABEL.VALUE)*`.
    pub fn flat_name(&self) -> String {
        let mut name = self.family.name.to_owned();
        for (label, value) in self.family.labels.iter().zip(&self.values) {
            name.extend([".", label, ".", value]);
        }
        name
    }

    fn id(&self, host: &impl Metrics) -> Option<MetricId> {
        *self.id.get_or_init(|| host.define_metric(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    families! {
        COUNTER = "x_total" by "profile", "rule";
        GAUGE = "x";
    }

    #[test]
    fn the_suffix_decides_the_kind() {
        let kinds = Vec::from_iter(FAMILIES.iter().map(Family::is_counter));
        assert_eq!(kinds, [true, false]);
    }

    #[test]
    fn a_label_value_cannot_break_the_naming_scheme() {
        let name = COUNTER.series(&["a.b é-1", ""]).flat_name();
        assert_eq!(name, "x_total.profile.a_b__-1.rule._");
    }
}
