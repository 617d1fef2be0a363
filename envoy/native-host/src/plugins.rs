//! One filter's plugins on one worker.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use redan_filter_api::{Context, Plugin, StreamId, Wakes};

use crate::configs::{Config, Configs};
use crate::envoy::Envoy;
use crate::scope::{Current, PluginState, Scope, WorkerState};

pub struct Plugins<P: Plugin> {
    configs: &'static Configs<P>,
    pub worker: &'static WorkerState,
    /// Of the configurations, when they were last looked at.
    generation: Cell<u64>,
    /// For each configuration that Envoy has, the oldest first.
    running: RefCell<Vec<Rc<Running<P>>>>,
    newest_started: Cell<u64>,
    /// Borrowed during each callback.
    state: RefCell<(P::Worker, Wakes<P>)>,
}

pub struct Running<P> {
    config: u64,
    has_served: Cell<bool>,
    pub state: Rc<PluginState>,
    pub plugin: RefCell<P>,
}

/// Why a callback gave no result.
pub enum Failure {
    Panicked,
    /// Envoy called a hook from within one of another callback's host calls.
    Busy,
}

/// This thread's one `T`. It is never dropped, as Envoy may be gone when the thread ends.
pub fn on_this_thread<T: Any>(new: impl FnOnce() -> T) -> &'static T {
    thread_local! {
        static ALL: RefCell<Vec<&'static dyn Any>> = const { RefCell::new(Vec::new()) };
    }
    let known = ALL.with_borrow(|all| all.iter().find_map(|&any| any.downcast_ref()));
    known.unwrap_or_else(|| {
        let new = &*Box::leak(Box::new(new()));
        ALL.with_borrow_mut(|all| all.push(new));
        new
    })
}

impl<P: Plugin> Plugins<P> {
    pub fn new(configs: &'static Configs<P>) -> Self {
        Self {
            configs,
            worker: WorkerState::leak(&configs.shared),
            generation: Cell::new(0),
            running: RefCell::default(),
            newest_started: Cell::new(0),
            state: RefCell::default(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.state.try_borrow_mut().is_err()
    }

    /// The plugin for a new stream or connection. `None` if it could not start on this worker.
    pub fn get(&self, scope: &Rc<Scope>, config: &Config<P>) -> Option<Rc<Running<P>>> {
        self.catch_up(scope);
        let running = self.running.borrow();
        let own = running.iter().find(|own| own.config == config.id)?;
        if !own.has_served.replace(true) {
            for (series, change) in mem::take(&mut *config.deferred.lock()) {
                scope.update(&series, change);
            }
        }
        Some(own.clone())
    }

    /// Starts the new configurations in order, and drops those that are gone.
    fn catch_up(&self, scope: &Rc<Scope>) {
        if self.configs.generation.load(SeqCst) == self.generation.get() || self.is_busy() {
            return;
        }
        let (generation, all) = self.configs.all();
        self.generation.set(generation);
        let newest_live = all.iter().rev().find(|(_, is_live)| *is_live);
        let wanted = self.newest_started.get() + 1..=newest_live.map_or(0, |(own, _)| own.id);
        for (config, _) in all.iter().filter(|(config, _)| wanted.contains(&config.id)) {
            self.newest_started.set(config.id);
            let started = self.start(scope, config);
            self.running.borrow_mut().extend(started);
        }
        let is_live = |id| {
            all.iter()
                .any(|(config, is_live)| *is_live && config.id == id)
        };
        self.running.borrow_mut().retain(|own| is_live(own.config));
    }

    fn start(&self, scope: &Rc<Scope>, config: &Config<P>) -> Option<Rc<Running<P>>> {
        let state = config.plugin_state();
        self.worker.is_restarting.set(true);
        let plugin = self.enter(scope, &state, |worker, _, host| {
            P::start(host, config.loaded.clone(), worker)
        });
        self.worker.is_restarting.set(false);
        Some(Rc::new(Running {
            config: config.id,
            has_served: Cell::new(false),
            plugin: plugin.ok()??.into(),
            state,
        }))
    }

    /// Runs one of a filter's callbacks.
    pub fn run<T>(
        &self,
        scope: &Rc<Scope>,
        running: &Running<P>,
        callback: impl FnOnce(&mut Context<'_, P>, &Envoy) -> T,
    ) -> Result<T, Failure> {
        self.enter(scope, &running.state, |worker, wakes, host| {
            let plugin = &mut *running.plugin.borrow_mut();
            callback(&mut Context::new(plugin, worker, wakes), host)
        })
    }

    fn enter<T>(
        &self,
        scope: &Rc<Scope>,
        plugin: &Rc<PluginState>,
        work: impl FnOnce(&mut P::Worker, &mut Wakes<P>, &Envoy) -> T,
    ) -> Result<T, Failure> {
        let (worker, wakes) = &mut *self.state.try_borrow_mut().map_err(|_| Failure::Busy)?;
        let work = AssertUnwindSafe(|| work(worker, wakes, &Envoy(&self.configs.shared)));
        let (scope, plugin) = (scope.clone(), plugin.clone());
        let outcome = Current { scope, plugin }.enter(|| panic::catch_unwind(work));
        outcome.map_err(|_| Failure::Panicked)
    }

    pub fn with_state(&self, state: &Rc<PluginState>) -> Option<Rc<Running<P>>> {
        let running = self.running.borrow();
        running
            .iter()
            .find(|own| Rc::ptr_eq(&own.state, state))
            .cloned()
    }

    pub fn next_wake(&self) -> Option<(StreamId, P::Message)> {
        self.state.try_borrow_mut().ok()?.1.pop_front()
    }

    /// Does what the bell has rung for. `settle` follows each callback.
    pub fn answer_bell(&self, scope: &Rc<Scope>, settle: impl Fn()) {
        self.catch_up(scope);
        let running = self.running.borrow().clone();
        if let Some(newest) = running.last().filter(|_| self.worker.bell.has_message()) {
            _ = self.run(scope, newest, |cx, host| P::on_queue_ready(cx, host));
            settle();
        }
        for own in running {
            let timer = &own.state.timer;
            let due = timer.get().filter(|(_, due)| *due <= Instant::now());
            if let Some((period, _)) = due {
                _ = self.run(scope, &own, |cx, host| P::on_timer(cx, host));
                settle();
                // From now, so that other requests get their turn however long that took.
                if timer.get() == due {
                    let next = Instant::now() + period;
                    timer.set(Some((period, next)));
                    self.worker.bell.ring_at(next);
                }
            }
        }
    }
}
