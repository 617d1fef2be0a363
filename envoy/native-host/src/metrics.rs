//! A filter's metrics as Envoy's statistics, under the names that they have in Wasm.
//!
//! Envoy ties a statistic to the configurations that have used it, and takes definitions only while
//! one is being made. So each new configuration defines them all, and touches every series so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use redan_filter_api::{Family, Metric};

use crate::abi::{Change, EnvoyConfig};

/// One time series.
pub struct Series {
    pub family: &'static str,
    pub values: Vec<String>,
    /// With its labels.
    pub name: String,
    is_counter: bool,
}

/// A change that waits for a way to make it.
pub type Deferred = Vec<(Arc<Series>, Change)>;

impl Series {
    pub fn of(metric: &Metric) -> Self {
        Self {
            family: metric.family.name,
            values: metric.values.clone(),
            name: metric.flat_name(),
            is_counter: metric.family.is_counter(),
        }
    }

    pub fn add(&self, amount: i64) -> Change {
        match (self.is_counter, amount.unsigned_abs()) {
            (true, more) => Change::Count(more),
            (false, less) if amount < 0 => Change::Lower(less),
            (false, more) => Change::Raise(more),
        }
    }
}

/// One configuration's ids: for an HTTP filter by family, and for a network filter by series.
#[derive(Default)]
pub struct MetricIds(BTreeMap<String, usize>);

impl MetricIds {
    pub fn define<'a>(
        config: &EnvoyConfig,
        families: &[Family],
        series: impl Iterator<Item = &'a Arc<Series>>,
    ) -> Self {
        let define = |name: &str, labels, is_counter| {
            Some((name.to_owned(), config.define(name, labels, is_counter)?))
        };
        let of_family = |family: &Family| define(family.name, family.labels, family.is_counter());
        let of_series = |series: &Arc<Series>| define(&series.name, &[], series.is_counter);
        Self(match config.is_http {
            true => families.iter().filter_map(of_family).collect(),
            false => series.filter_map(of_series).collect(),
        })
    }

    pub fn get(&self, name: &str) -> Option<usize> {
        self.0.get(name).copied()
    }
}
