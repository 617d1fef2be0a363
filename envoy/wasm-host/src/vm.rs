//! Owns a VM's plugins and streams, passes each of Envoy's callbacks to its filter, and then does
//! what the filter returned. Only the export macros use it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic;
use std::rc::Rc;
use std::sync::Arc;

use redan_filter_api::{
    Action, CallId, Context, Level, Plugin, Reply, Resume, Runtime, StreamId, Wakes,
};
pub use redan_filter_api::{Direction, HttpFilter, NetworkFilter};

use crate::runtime::VM_CONFIGURATION_LEN;
use crate::{Envoy, abi, call};

const PLUGIN_CONFIGURATION: u32 = 7;

const CONTINUE: u32 = 0;
const STOP_ITERATION: u32 = 1;
const STOP_ITERATION_AND_WATERMARK: u32 = 2;
const STOP_ALL_ITERATION_AND_WATERMARK: u32 = 4;

/// `S` is the state of one request or connection.
pub struct Vm<P: Plugin, S>(RefCell<State<P, S>>);

type Shared<P> = Rc<RefCell<P>>;

struct State<P: Plugin, S> {
    /// By root context.
    plugins: BTreeMap<u32, Shared<P>>,
    streams: BTreeMap<u32, Box<(Shared<P>, S)>>,
    worker: P::Worker,
    wakes: Wakes<P>,
}

impl<P: Plugin, S> Default for Vm<P, S> {
    fn default() -> Self {
        Self(RefCell::new(State {
            plugins: BTreeMap::new(),
            streams: BTreeMap::new(),
            worker: P::Worker::default(),
            wakes: Wakes::<P>::new(),
        }))
    }
}

/// Makes a panic say where it happened before the VM traps. The panic's message is left out,
/// because it can quote a request.
pub fn log_panics() {
    panic::set_hook(Box::new(|panic| match panic.location() {
        Some(place) => Envoy.log(Level::Critical, &format!("panicked at {place}")),
        None => Envoy.log(Level::Critical, "panicked"),
    }));
}

pub fn start(configuration_len: usize) -> bool {
    VM_CONFIGURATION_LEN.set(configuration_len);
    true
}

impl<P: Plugin, S> Vm<P, S> {
    pub fn configure(&self, root: u32, len: usize) -> bool {
        let state = &mut *self.0.borrow_mut();
        let plugin = (abi::buffer(PLUGIN_CONFIGURATION, 0, len).ok())
            .and_then(|bytes| P::configure(&Envoy, &bytes))
            .and_then(|config| P::start(&Envoy, Arc::new(config), &mut state.worker));
        let keep = |plugin| state.plugins.insert(root, Rc::new(RefCell::new(plugin)));
        plugin.map(keep).is_some()
    }

    /// Does nothing for a root context, whose parent is 0.
    fn create(&self, id: u32, parent: u32, new: impl FnOnce() -> S) {
        let state = &mut *self.0.borrow_mut();
        if let Some(plugin) = state.plugins.get(&parent) {
            (state.streams).insert(id, Box::new((Rc::clone(plugin), new())));
        }
    }

    #[inline]
    fn in_stream<T>(&self, id: u32, f: impl FnOnce(&mut S, &mut Context<'_, P>) -> T) -> Option<T> {
        let state = &mut *self.0.borrow_mut();
        let (plugin, stream) = &mut **state.streams.get_mut(&id)?;
        let plugin = &mut *plugin.borrow_mut();
        let cx = &mut Context::new(plugin, &mut state.worker, &mut state.wakes);
        Some(f(stream, cx))
    }

    fn delete(&self, id: u32, last: impl FnOnce(&mut S, &mut Context<'_, P>)) {
        let state = &mut *self.0.borrow_mut();
        let Some(mut entry) = state.streams.remove(&id) else {
            return drop(state.plugins.remove(&id));
        };
        let (plugin, stream) = &mut *entry;
        let plugin = &mut *plugin.borrow_mut();
        last(
            stream,
            &mut Context::new(plugin, &mut state.worker, &mut state.wakes),
        );
    }
}

impl<F: HttpFilter> Vm<F::Plugin, F> {
    pub fn create_stream(&self, id: u32, parent: u32) {
        self.create(id, parent, || F::new(StreamId(id)));
    }

    pub fn request_headers(&self, id: u32, end: bool) -> u32 {
        self.act(self.in_stream(id, |f, cx| f.on_request_headers(cx, &Envoy, end)))
    }

    pub fn response_headers(&self, id: u32, count: usize, end: bool) -> u32 {
        self.act(self.in_stream(id, |f, cx| f.on_response_headers(cx, &Envoy, count, end)))
    }

    pub fn body(&self, id: u32, direction: Direction, size: usize, end: bool) -> u32 {
        self.act(self.in_stream(id, |f, cx| f.on_body(cx, &Envoy, direction, size, end)))
    }

    pub fn trailers(&self, id: u32, direction: Direction) -> u32 {
        self.act(self.in_stream(id, |f, cx| f.on_trailers(cx, &Envoy, direction)))
    }

    pub fn log(&self, id: u32) {
        self.in_stream(id, |f, cx| f.on_log(cx, &Envoy));
        self.wake_streams();
    }

    pub fn delete_stream(&self, id: u32) {
        self.delete(id, |f, cx| f.on_done(cx, &Envoy));
        self.wake_streams();
    }

    pub fn tick(&self, root: u32) {
        self.in_plugin(root, |cx| Plugin::on_timer(cx, &Envoy));
    }

    pub fn queue_ready(&self, root: u32) {
        self.in_plugin(root, |cx| Plugin::on_queue_ready(cx, &Envoy));
    }

    pub fn call_response(&self, root: u32, token: u32, header_count: usize, body_len: usize) {
        let response = call::Response {
            header_count,
            body_len,
        };
        self.in_plugin(root, |cx| {
            Plugin::on_call_response(cx, &Envoy, CallId(token), &response);
        });
    }

    fn in_plugin(&self, root: u32, f: impl FnOnce(&mut Context<'_, F::Plugin>)) {
        {
            let state = &mut *self.0.borrow_mut();
            if let Some(plugin) = state.plugins.get(&root) {
                let plugin = &mut *plugin.borrow_mut();
                f(&mut Context::new(
                    plugin,
                    &mut state.worker,
                    &mut state.wakes,
                ));
            }
        }
        self.wake_streams();
    }

    /// A stream that has no filter goes nowhere.
    fn act(&self, action: Option<Action>) -> u32 {
        let status = match action.unwrap_or(Action::Pause) {
            Action::Continue => CONTINUE,
            Action::Pause => STOP_ITERATION,
            Action::PauseAndWatermark => STOP_ITERATION_AND_WATERMARK,
            Action::PauseAll => STOP_ALL_ITERATION_AND_WATERMARK,
            Action::Reply(reply) => {
                send(&reply);
                STOP_ITERATION
            }
        };
        self.wake_streams();
        status
    }

    /// It changes the current context, so it comes last in a callback.
    #[inline]
    fn wake_streams(&self) {
        if !self.0.borrow().wakes.is_empty() {
            self.drain_wakes();
        }
    }

    #[cold]
    fn drain_wakes(&self) {
        let next = || self.0.borrow_mut().wakes.pop_front();
        while let Some((StreamId(id), message)) = next() {
            if abi::set_effective_context(id).is_err() {
                continue;
            }
            let _ = match self.in_stream(id, |f, cx| f.on_wake(cx, &Envoy, message)) {
                None | Some(Resume::Nothing) => Ok(()),
                Some(Resume::Request) => abi::continue_request(),
                Some(Resume::Response) => abi::continue_response(),
                Some(Resume::Both) => abi::continue_request().and(abi::continue_response()),
                Some(Resume::Reply(reply)) => {
                    send(&reply);
                    Ok(())
                }
            };
        }
    }
}

impl<F: NetworkFilter> Vm<F::Plugin, Option<F>> {
    pub fn create_connection(&self, id: u32, parent: u32) {
        self.create(id, parent, || None);
    }

    pub fn new_connection(&self, id: u32) -> u32 {
        let is_admitted = self.in_stream(id, |filter, cx| {
            *filter = F::on_new_connection(cx, &Envoy);
            filter.is_some()
        });
        if is_admitted == Some(true) {
            return CONTINUE;
        }
        // Closing leads to further callbacks at once, so nothing may be borrowed here.
        let _ = abi::close_downstream();
        STOP_ITERATION
    }

    pub fn delete_connection(&self, id: u32) {
        self.delete(id, |filter, cx| {
            if let Some(filter) = filter.take() {
                filter.on_close(cx, &Envoy);
            }
        });
    }
}

/// The stream stays paused if this fails, so a refused request still goes nowhere.
fn send(reply: &Reply) {
    let sent = abi::local_response(
        reply.status.into(),
        reply.details.as_bytes(),
        reply.body(),
        reply.headers.as_wire(),
        reply.grpc_status.map_or(-1, i32::from),
    );
    if let Err(error) = sent {
        let details = reply.details;
        Envoy.log(Level::Error, &format!("cannot send {details}: {error}"));
    }
}
