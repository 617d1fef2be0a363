//! A filter's configurations. Each is loaded once, on Envoy's main thread, and all workers share it.

use std::cell::{Cell, RefCell};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use redan_filter_api::Plugin;

use crate::abi::{self, EnvoyConfig};
use crate::envoy::Envoy;
use crate::metrics::{Deferred, MetricIds};
use crate::scope::{Current, Object, PluginState, Scope, WorkerState};
use crate::shared::Shared;

pub struct Configs<P: Plugin> {
    pub shared: Shared,
    /// Counts the changes to `list`.
    pub generation: AtomicU64,
    list: Mutex<List<P>>,
}

struct List<P: Plugin> {
    /// Once for each registration.
    live: Vec<Arc<Config<P>>>,
    /// The last to go. A plugin may take something over from it, also on a worker that never ran it.
    retired: Option<Arc<Config<P>>>,
}

pub struct Config<P: Plugin> {
    /// Higher for a newer one.
    pub id: u64,
    name: String,
    bytes: Arc<[u8]>,
    pub loaded: Arc<P::Config>,
    /// For the first request, in an Envoy that has no other way to change a metric.
    pub deferred: Mutex<Deferred>,
}

/// With whether Envoy still has it.
type Listed<P> = (Arc<Config<P>>, bool);

/// Envoy has the configuration for as long as this lives.
pub struct Registration<P: Plugin> {
    pub configs: &'static Configs<P>,
    pub config: Arc<Config<P>>,
    pub metric_ids: Arc<MetricIds>,
}

impl<P: Plugin> Configs<P> {
    pub fn leak(name: &'static str) -> &'static Self {
        Box::leak(Box::new(Self {
            shared: Shared::new(name, P::METRICS),
            generation: AtomicU64::new(0),
            list: Mutex::new(List {
                live: Vec::new(),
                retired: None,
            }),
        }))
    }

    /// `None` if the filter refuses the configuration. Envoy gives it once for each filter chain, and
    /// all of them get the same plugin, as they do in Wasm.
    pub fn load(
        &'static self,
        main: &'static WorkerState,
        envoy: &EnvoyConfig,
        name: &str,
        bytes: &[u8],
    ) -> Option<Registration<P>> {
        let newest = |list: &List<P>| {
            let named = list.live.iter().filter(|config| config.name == name);
            named.max_by_key(|config| config.id).cloned()
        };
        let newest = newest(&self.list.lock());
        let Some(config) = newest.filter(|config| *config.bytes == *bytes) else {
            return self.load_new(main, envoy, name, bytes);
        };
        self.list.lock().live.push(config.clone());
        Some(Registration {
            configs: self,
            config,
            metric_ids: self.define_metrics(envoy, Vec::new()).0,
        })
    }

    /// Starts a plugin to try the configuration.
    fn load_new(
        &'static self,
        main: &'static WorkerState,
        envoy: &EnvoyConfig,
        name: &str,
        bytes: &[u8],
    ) -> Option<Registration<P>> {
        let (host, bytes) = (Envoy(&self.shared), Arc::<[u8]>::from(bytes));
        let scope = Rc::new(Scope {
            object: Object::Configuration(RefCell::default()),
            worker: main,
            metric_ids: Arc::default(),
        });
        let trial = AssertUnwindSafe(|| {
            let loaded = Arc::new(P::configure(&host, &bytes)?);
            P::start(&host, loaded.clone(), &mut Default::default()).map(|_| loaded)
        });
        let current = Current {
            scope: scope.clone(),
            plugin: plugin_state(name, &bytes),
        };
        let loaded = current.enter(|| panic::catch_unwind(trial)).ok()??;
        let changes = match &scope.object {
            Object::Configuration(changes) => changes.take(),
            _ => Vec::new(),
        };
        let (metric_ids, deferred) = self.define_metrics(envoy, changes);
        let mut list = self.list.lock();
        let config = Arc::new(Config {
            id: self.announce_change(),
            name: name.to_owned(),
            bytes,
            loaded,
            deferred: deferred.into(),
        });
        list.live.push(config.clone());
        Some(Registration {
            configs: self,
            config,
            metric_ids,
        })
    }

    /// Makes the changes too, or returns them.
    pub fn define_metrics(
        &self,
        envoy: &EnvoyConfig,
        changes: Deferred,
    ) -> (Arc<MetricIds>, Deferred) {
        let series = self.shared.series.lock();
        let ids = MetricIds::define(envoy, self.shared.families, series.values());
        let touches = series
            .values()
            .map(|series| (series.clone(), series.add(0)));
        let mut changes = Vec::from_iter(touches.chain(changes));
        if abi::has_config_metrics() {
            for (series, change) in mem::take(&mut changes) {
                if let Some(id) = ids.get(series.family) {
                    envoy.update(id, &series.values, change);
                }
            }
        }
        (Arc::new(ids), changes)
    }

    /// The generation, and the configurations in order.
    pub fn all(&self) -> (u64, Vec<Listed<P>>) {
        let list = self.list.lock();
        let live = list.live.iter().map(|config| (config.clone(), true));
        let mut all =
            Vec::from_iter(live.chain(list.retired.clone().map(|config| (config, false))));
        all.sort_by_key(|(config, _)| config.id);
        all.dedup_by_key(|(config, _)| config.id);
        (self.generation.load(SeqCst), all)
    }

    /// Call it with the list locked. Returns the new generation.
    fn announce_change(&self) -> u64 {
        let generation = self.generation.fetch_add(1, SeqCst) + 1;
        self.shared.bells.read().iter().for_each(|bell| bell.ring());
        generation
    }
}

impl<P: Plugin> Config<P> {
    pub fn plugin_state(&self) -> Rc<PluginState> {
        plugin_state(&self.name, &self.bytes)
    }
}

fn plugin_state(name: &str, bytes: &Arc<[u8]>) -> Rc<PluginState> {
    Rc::new(PluginState {
        name: name.to_owned(),
        configuration: bytes.clone(),
        timer: Cell::new(None),
    })
}

impl<P: Plugin> Drop for Registration<P> {
    fn drop(&mut self) {
        // Without its bytes, which can be a whole site.
        let retired = Arc::new(Config {
            id: self.config.id,
            name: self.config.name.clone(),
            bytes: Arc::default(),
            loaded: self.config.loaded.clone(),
            deferred: Mutex::default(),
        });
        let mut list = self.configs.list.lock();
        let is_own = |config: &mut Arc<Config<P>>| config.id == retired.id;
        _ = list.live.extract_if(.., is_own).next();
        if list.live.iter_mut().any(is_own) {
            return;
        }
        let _freed_after_the_lock = list.retired.replace(retired);
        self.configs.announce_change();
        drop(list);
    }
}
