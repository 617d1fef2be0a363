//! What a filter's host calls refer to during one callback.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redan_filter_api::{CallId, QueueId};

use crate::abi::{Change, EnvoyConnection, EnvoyStream};
use crate::bell::Bell;
use crate::metrics::{Deferred, MetricIds, Series};
use crate::shared::Shared;

/// One of Envoy's filter objects, or the making of a configuration.
pub struct Scope {
    pub object: Object,
    pub worker: &'static WorkerState,
    /// Of the configuration that Envoy made the object from.
    pub metric_ids: Arc<MetricIds>,
}

pub enum Object {
    Stream(StreamState),
    Connection(EnvoyConnection),
    Configuration(RefCell<Deferred>),
}

pub struct StreamState {
    pub envoy: EnvoyStream,
    /// By direction: whether Envoy's buffer holds chunks that this filter has paused and sees again.
    pub has_paused: [Cell<bool>; 2],
    /// The details of a response that is not the upstream's.
    pub local_reply: RefCell<Option<Vec<u8>>>,
}

/// The host's side of one plugin on one worker.
pub struct PluginState {
    pub name: String,
    pub configuration: Arc<[u8]>,
    /// The period, and when the next tick is due.
    pub timer: Cell<Option<(Duration, Instant)>>,
}

/// The host's side of one filter on one worker.
pub struct WorkerState {
    pub bell: &'static Bell,
    pub queue: QueueId,
    /// Whether a plugin has ever set a timer or registered a queue.
    pub needs_bell: Cell<bool>,
    /// Whether a plugin is repeating the start that it had on the main thread.
    pub is_restarting: Cell<bool>,
    /// A metric's id is a position here.
    pub series: RefCell<Vec<Arc<Series>>>,
    pub series_by_name: RefCell<HashMap<String, u32>>,
    /// The stream that makes this worker's calls.
    pub carrier: RefCell<Option<Rc<Carrier>>>,
    pub last_call: Cell<u32>,
}

/// See `http::carrier`.
pub struct Carrier {
    pub scope: Rc<Scope>,
    /// By Envoy's id, each with the plugin that made it.
    pub calls: RefCell<BTreeMap<u64, (CallId, Rc<PluginState>)>>,
}

#[derive(Clone)]
pub struct Current {
    pub scope: Rc<Scope>,
    pub plugin: Rc<PluginState>,
}

thread_local! {
    static CURRENT: RefCell<Option<Current>> = const { RefCell::new(None) };
}

/// `None` outside a callback, and so on every thread of the pool.
pub fn current() -> Option<Current> {
    CURRENT.with_borrow(Clone::clone)
}

impl Current {
    /// `work` must not panic.
    pub fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(self));
        let result = work();
        CURRENT.set(outer);
        result
    }
}

impl Scope {
    pub fn of_stream(
        envoy: EnvoyStream,
        worker: &'static WorkerState,
        ids: Arc<MetricIds>,
    ) -> Self {
        let stream = StreamState {
            envoy,
            has_paused: Default::default(),
            local_reply: RefCell::default(),
        };
        Self {
            object: Object::Stream(stream),
            worker,
            metric_ids: ids,
        }
    }

    pub fn stream(&self) -> Option<&StreamState> {
        match &self.object {
            Object::Stream(stream) => Some(stream),
            _ => None,
        }
    }

    pub fn envoy(&self) -> Option<&EnvoyStream> {
        self.stream().map(|stream| &stream.envoy)
    }

    pub fn update(&self, series: &Arc<Series>, change: Change) {
        match &self.object {
            Object::Stream(stream) => {
                if let Some(id) = self.metric_ids.get(series.family) {
                    stream.envoy.update(id, &series.values, change);
                }
            }
            Object::Connection(connection) => {
                if let Some(id) = self.metric_ids.get(&series.name) {
                    connection.update(id, change);
                }
            }
            Object::Configuration(deferred) => deferred.borrow_mut().push((series.clone(), change)),
        }
    }
}

impl WorkerState {
    /// Envoy's threads last as long as the process, and so does this.
    pub fn leak(shared: &Shared) -> &'static Self {
        let (bell, mut bells) = (&*Box::leak(Box::default()), shared.bells.write());
        let queue = QueueId(bells.len() as u32);
        bells.push(bell);
        Box::leak(Box::new(Self {
            bell,
            queue,
            needs_bell: Cell::new(false),
            is_restarting: Cell::new(false),
            series: RefCell::default(),
            series_by_name: RefCell::default(),
            carrier: RefCell::default(),
            last_call: Cell::new(0),
        }))
    }
}
