//! Defining and changing Envoy's statistics. An HTTP filter's take labels, and a network filter's do not.

use super::Buffer;
use super::functions::{CONFIG_METRICS, Update};
use super::objects::{EnvoyConfig, EnvoyConnection, EnvoyStream, Handle, call};

#[derive(Clone, Copy)]
pub enum Change {
    Count(u64),
    Raise(u64),
    Lower(u64),
    Set(u64),
}

impl Change {
    /// `functions` are in the order of the variants.
    fn choose<F>(self, functions: [F; 4]) -> (F, u64) {
        let [count, raise, lower, set] = functions;
        match self {
            Self::Count(amount) => (count, amount),
            Self::Raise(amount) => (raise, amount),
            Self::Lower(amount) => (lower, amount),
            Self::Set(value) => (set, value),
        }
    }
}

fn update(handle: &Handle, (function, amount): (Update, u64), id: usize, values: &[String]) {
    let values = Vec::from_iter(values.iter().map(Buffer::of));
    // SAFETY: as for `call!`. Envoy checks the id and the number of values.
    handle.with(|_, object| unsafe { function(object, id, values.as_ptr(), values.len(), amount) });
}

impl EnvoyConfig {
    /// Returns the id by which this configuration's filters name the metric.
    pub fn define(&self, name: &str, labels: &[&str], is_counter: bool) -> Option<usize> {
        let (name, mut id) = (Buffer::of(name), 0);
        let labels = Vec::from_iter(labels.iter().map(Buffer::of));
        let (start, len, handle) = (labels.as_ptr(), labels.len(), &self.handle);
        let result = match (self.is_http, is_counter) {
            (true, true) => call!(
                handle,
                http_filter_config_define_counter(name, start, len, &mut id)
            ),
            (true, false) => call!(
                handle,
                http_filter_config_define_gauge(name, start, len, &mut id)
            ),
            (false, true) => call!(handle, network_filter_config_define_counter(name, &mut id)),
            (false, false) => call!(handle, network_filter_config_define_gauge(name, &mut id)),
        };
        (result? == 0).then_some(id)
    }

    pub fn update(&self, id: usize, values: &[String], change: Change) {
        if let Some(envoy) = CONFIG_METRICS.get().filter(|_| self.is_http) {
            let chosen = change.choose([
                envoy.http_filter_config_increment_counter,
                envoy.http_filter_config_increment_gauge,
                envoy.http_filter_config_decrement_gauge,
                envoy.http_filter_config_set_gauge,
            ]);
            update(&self.handle, chosen, id, values);
        }
    }
}

impl EnvoyStream {
    pub fn update(&self, id: usize, values: &[String], change: Change) {
        self.0.with(|envoy, _| {
            let chosen = change.choose([
                envoy.http_filter_increment_counter,
                envoy.http_filter_increment_gauge,
                envoy.http_filter_decrement_gauge,
                envoy.http_filter_set_gauge,
            ]);
            update(&self.0, chosen, id, values);
        });
    }
}

impl EnvoyConnection {
    pub fn update(&self, id: usize, change: Change) {
        match change {
            Change::Count(amount) => call!(self.0, network_filter_increment_counter(id, amount)),
            Change::Raise(amount) => call!(self.0, network_filter_increment_gauge(id, amount)),
            Change::Lower(amount) => call!(self.0, network_filter_decrement_gauge(id, amount)),
            Change::Set(value) => call!(self.0, network_filter_set_gauge(id, value)),
        };
    }
}
