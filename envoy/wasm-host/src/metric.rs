//! Envoy's Wasm metrics have no labels, so a series is named `PROMETHEUS_NAME(.LABEL.VALUE)*`.

use std::cell::RefCell;
use std::collections::BTreeMap;

use redan_filter_api::{Metric, MetricId, Metrics};

use crate::{Envoy, abi};

const COUNTER: u32 = 0;
const GAUGE: u32 = 1;

thread_local! {
    /// Envoy gives a name a new id each time that it is defined, and never frees one, so the ids
    /// outlive the configuration that first asked for them.
    static IDS: RefCell<BTreeMap<String, MetricId>> = const { RefCell::new(BTreeMap::new()) };
}

impl Metrics for Envoy {
    fn define_metric(&self, metric: &Metric) -> Option<MetricId> {
        let name = metric.flat_name();
        IDS.with_borrow_mut(|ids| {
            if let Some(&id) = ids.get(&name) {
                return Some(id);
            }
            let kind = if metric.family.is_counter() {
                COUNTER
            } else {
                GAUGE
            };
            let id = MetricId(abi::define_metric(kind, name.as_bytes()).ok()?);
            ids.insert(name, id);
            Some(id)
        })
    }

    fn add_to_metric(&self, id: MetricId, amount: i64) {
        let _ = abi::increment_metric(id.0, amount);
    }

    fn set_metric(&self, id: MetricId, value: u64) {
        let _ = abi::record_metric(id.0, value);
    }
}
