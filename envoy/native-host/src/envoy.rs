//! The host as a filter sees it, inside a request or not.

use std::any::Any;
use std::env;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use redan_filter_api::{
    CallId, Calls, Cas, Error, Level, Metric, MetricId, Metrics, QueueId, Queues, Result, Runtime,
    SharedStore, Thread,
};

use crate::abi::{self, Change};
use crate::metrics::Series;
use crate::pool;
use crate::scope::{Current, current};
use crate::shared::Shared;

/// Its clock, its store and its log work on any thread, and the rest during a callback.
#[derive(Clone, Copy)]
pub struct Envoy(pub &'static Shared);

impl Runtime for Envoy {
    fn now(&self) -> Duration {
        UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn fill_random(&self, buffer: &mut [u8]) -> Result<()> {
        getrandom::fill(buffer).map_err(|_| Error::NotFound)
    }

    /// With the filter's name in front, where Envoy puts a Wasm plugin's.
    fn log(&self, level: Level, text: &str) {
        abi::log(level, &format!("{}: {text}", self.0.name));
    }

    fn set_timer(&self, period: Option<Duration>) {
        if let Some(Current { scope, plugin }) = current() {
            let timer = period.map(|period| (period, Instant::now() + period));
            plugin.timer.set(timer);
            if let Some((_, due)) = timer {
                scope.worker.needs_bell.set(true);
                scope.worker.bell.ring_at(due);
            }
        }
    }

    fn plugin_name(&self) -> Vec<u8> {
        current().map_or(Vec::new(), |now| now.plugin.name.clone().into())
    }

    /// Envoy shows a module nothing of its node, so the key in capitals names a variable.
    fn node_metadata(&self, key: &str) -> Option<Vec<u8>> {
        env::var(key.to_ascii_uppercase()).ok().map(Vec::from)
    }

    fn has_env(&self, name: &str) -> bool {
        env::var_os(name).is_some_and(|value| !value.is_empty())
    }

    /// A module has no VM, so this is the plugin's configuration.
    fn vm_configuration(&self, part: Range<usize>) -> Result<Vec<u8>> {
        let plugin = current().ok_or(Error::NotFound)?.plugin;
        let bytes = plugin.configuration.get(part);
        bytes.map(Vec::from).ok_or(Error::BadArgument)
    }

    fn vm_configuration_len(&self) -> usize {
        current().map_or(0, |now| now.plugin.configuration.len())
    }

    fn shared<T: Any + Default + Send + Sync>(&self) -> Option<Arc<T>> {
        Some(self.0.object())
    }

    fn spare_thread(&self) -> Option<Box<dyn Thread>> {
        Some(Box::new(pool::lease()?))
    }
}

impl SharedStore for Envoy {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        self.0.store(key).get(key)
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        self.0.store(key).set(key, value, cas)
    }
}

/// Each worker has one queue, whatever its name, and the newest plugin takes the messages.
impl Queues for Envoy {
    fn register_queue(&self, _: &str) -> Result<QueueId> {
        let worker = current().ok_or(Error::NotFound)?.scope.worker;
        worker.needs_bell.set(true);
        Ok(worker.queue)
    }

    fn enqueue(&self, queue: QueueId, message: &[u8]) -> Result<()> {
        let bell = self.0.bells.read().get(queue.0 as usize).copied();
        bell.map(|bell| bell.post(message)).ok_or(Error::NotFound)
    }

    fn dequeue(&self, _: QueueId) -> Option<Vec<u8>> {
        current()?.scope.worker.bell.take_message()
    }
}

impl Calls for Envoy {
    fn call(&self, cluster: &str, headers: &[(&[u8], &[u8])], timeout: Duration) -> Result<CallId> {
        let Current { scope, plugin } = current().ok_or(Error::NotFound)?;
        let carrier = scope
            .worker
            .carrier
            .borrow()
            .clone()
            .ok_or(Error::NotFound)?;
        let made = (carrier.scope.envoy()).and_then(|envoy| envoy.call(cluster, headers, timeout));
        let last = &scope.worker.last_call;
        last.update(|last| last.wrapping_add(1));
        let id = CallId(last.get());
        (carrier.calls.borrow_mut()).insert(made.ok_or(Error::BadArgument)?, (id, plugin));
        Ok(id)
    }
}

impl Metrics for Envoy {
    fn define_metric(&self, metric: &Metric) -> Option<MetricId> {
        let (worker, name) = (current()?.scope.worker, metric.flat_name());
        let mut by_name = worker.series_by_name.borrow_mut();
        let id = by_name.entry(name).or_insert_with_key(|name| {
            let (mut all, mut own) = (self.0.series.lock(), worker.series.borrow_mut());
            let new = || Arc::new(Series::of(metric));
            own.push(all.entry(name.clone()).or_insert_with(new).clone());
            own.len() as u32 - 1
        });
        Some(MetricId(*id))
    }

    fn add_to_metric(&self, id: MetricId, amount: i64) {
        update(id, |series| series.add(amount));
    }

    fn set_metric(&self, id: MetricId, value: u64) {
        // A worker may start a plugin long after a newer one has reported its version.
        if current().is_some_and(|now| !now.scope.worker.is_restarting.get()) {
            update(id, |_| Change::Set(value));
        }
    }
}

fn update(id: MetricId, change: impl FnOnce(&Series) -> Change) {
    if let Some(Current { scope, .. }) = current()
        && let Some(series) = scope.worker.series.borrow().get(id.0 as usize)
    {
        scope.update(series, change(series));
    }
}
