//! Counters and gauges, named `PROMETHEUS_NAME(.LABEL.VALUE)*`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::abi;

thread_local! {
    /// Envoy gives a name a new id each time that it is defined, and never frees one, so the ids
    /// outlive the configuration that first asked for them.
    static IDS: RefCell<BTreeMap<Box<str>, u32>> = const { RefCell::new(BTreeMap::new()) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Counter = 0,
    Gauge = 1,
}

/// One time series. Envoy learns of it on first use; after that an update is one host call.
/// A failed update is dropped, since no request should fail over a metric.
#[derive(Clone, Debug)]
pub struct Metric {
    name: Box<str>,
    kind: Kind,
    id: Cell<Option<u32>>,
}

impl Metric {
    /// A counter if `name` ends in `_total`, else a gauge. In label values, characters outside
    /// `[A-Za-z0-9_-]` become `_`.
    pub fn new(name: &str, labels: &[(&str, &str)]) -> Self {
        let mut full = name.to_owned();
        for (label, value) in labels {
            full.extend([".", label, "."]);
            full.extend(value.chars().map(|c| match c {
                'A'..='Z' | 'a'..='z' | '0'..='9' | '-' => c,
                _ => '_',
            }));
            if value.is_empty() {
                full.push('_');
            }
        }
        Self {
            name: full.into(),
            kind: if name.ends_with("_total") {
                Kind::Counter
            } else {
                Kind::Gauge
            },
            id: Cell::new(None),
        }
    }

    /// Makes the series show, as zero, before its first update.
    pub fn define(&self) {
        self.id();
    }

    pub fn increment(&self) {
        self.add(1);
    }

    /// Only a gauge takes a negative amount.
    pub fn add(&self, amount: i64) {
        if amount != 0
            && let Some(id) = self.id()
        {
            let _ = abi::increment_metric(id, amount);
        }
    }

    /// Sets a gauge, which all workers share.
    pub fn set(&self, value: u64) {
        if let Some(id) = self.id() {
            let _ = abi::record_metric(id, value);
        }
    }

    fn id(&self) -> Option<u32> {
        if self.id.get().is_none() {
            self.id.set(IDS.with_borrow_mut(|ids| {
                if let Some(&id) = ids.get(&self.name) {
                    return Some(id);
                }
                let id = abi::define_metric(self.kind as u32, self.name.as_bytes()).ok()?;
                ids.insert(self.name.clone(), id);
                Some(id)
            }));
        }
        self.id.get()
    }
}
