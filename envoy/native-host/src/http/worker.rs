//! One filter's streams on one worker, and what happens between their hooks.

use std::cell::{Cell, RefCell};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use redan_filter_api::{Plugin, StreamId};

use crate::configs::Configs;
use crate::plugins::{Plugins, on_this_thread};
use crate::scope::Scope;

/// A stream, as its worker sees it.
pub trait Wakeable: 'static {
    type Plugin: Plugin;

    fn scope(&self) -> &Rc<Scope>;
    fn wake(&self, message: <Self::Plugin as Plugin>::Message);
}

pub struct Worker<S: Wakeable> {
    pub plugins: Plugins<S::Plugin>,
    /// Ids count up, so but for a wrap the oldest is first.
    streams: RefCell<BTreeMap<u32, Rc<S>>>,
    last_id: Cell<u32>,
    /// The stream whose scheduler the bell has.
    listener: RefCell<Option<Rc<Scope>>>,
    /// What a hook could not do, because it came during a callback.
    postponed: RefCell<VecDeque<Box<dyn FnOnce()>>>,
    /// Until then, no request sends for a carrier.
    pub no_carrier_until: Cell<Option<Instant>>,
}

impl<S: Wakeable> Worker<S> {
    pub fn of(configs: &'static Configs<S::Plugin>) -> &'static Self {
        on_this_thread(|| Self {
            plugins: Plugins::new(configs),
            streams: RefCell::default(),
            last_id: Cell::new(0),
            listener: RefCell::default(),
            postponed: RefCell::default(),
            no_carrier_until: Cell::new(None),
        })
    }

    pub fn add(&self, new: impl FnOnce(StreamId) -> S) -> Rc<S> {
        let mut streams = self.streams.borrow_mut();
        loop {
            self.last_id.update(|last| last.wrapping_add(1));
            if let Entry::Vacant(free) = streams.entry(self.last_id.get()) {
                return free
                    .insert(Rc::new(new(StreamId(self.last_id.get()))))
                    .clone();
            }
        }
    }

    pub fn remove(&self, id: StreamId) -> Option<Rc<S>> {
        self.streams.borrow_mut().remove(&id.0)
    }

    /// Takes the bell from a stream that has ended.
    pub fn release(&self, scope: &Rc<Scope>) {
        let released = (self.listener.borrow_mut()).take_if(|own| Rc::ptr_eq(own, scope));
        if released.is_some() {
            self.plugins.worker.bell.attach(None);
        }
    }

    /// Does `work` now, or else as soon as the current callback has returned.
    pub fn when_idle(&self, work: impl FnOnce() + 'static) {
        match self.plugins.is_busy() {
            true => self.postponed.borrow_mut().push_back(Box::new(work)),
            false => work(),
        }
    }

    /// For a new stream, which may be over before anything that is scheduled for it.
    pub fn catch_up(&self, scope: &Rc<Scope>) {
        if self.listener.borrow().is_none() {
            self.answer_bell(scope);
        }
    }

    pub fn answer_bell(&self, scope: &Rc<Scope>) {
        if !self.plugins.is_busy() && self.plugins.worker.bell.answer() {
            self.plugins.answer_bell(scope, || self.settle());
        }
    }

    /// Comes last in each hook. Nothing is borrowed during a wake, which can lead to any hook.
    pub fn settle(&self) {
        if self.plugins.is_busy() {
            return;
        }
        let next_postponed = || self.postponed.borrow_mut().pop_front();
        while let Some(work) = next_postponed() {
            work();
        }
        while let Some((id, message)) = self.plugins.next_wake() {
            let stream = self.streams.borrow().get(&id.0).cloned();
            if let Some(stream) = stream {
                stream.wake(message);
            }
        }
        if self.plugins.worker.needs_bell.get() && self.listener.borrow().is_none() {
            self.find_listener();
        }
    }

    /// The stream that is likely to last longest.
    fn find_listener(&self) {
        let state = self.plugins.worker;
        let carrier = state.carrier.borrow().as_ref().map(|own| own.scope.clone());
        let oldest = || Some(self.streams.borrow().values().next()?.scope().clone());
        if let Some(scope) = carrier.or_else(oldest) {
            state
                .bell
                .attach(scope.envoy().and_then(|envoy| envoy.scheduler()));
            *self.listener.borrow_mut() = Some(scope);
        }
    }
}
