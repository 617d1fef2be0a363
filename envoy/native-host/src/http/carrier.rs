//! A stream that stays open on each worker, and makes the calls that must outlive a client's request.
//!
//! Envoy cancels a call with the stream that made it, and its main thread cannot reach an internal
//! listener. But a mirrored request outlives its original. So a worker's first request calls an
//! internal listener whose route mirrors to itself, and this filter holds the copy.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redan_filter_api::carrier::{CLUSTER, PATH};
use redan_filter_api::{CallResponse, Direction, HeaderMap, Headers, Plugin, Result};

use super::worker::{Wakeable, Worker};
use crate::abi::hooks::{CONTINUE, HttpHooks, STOP_ALL};
use crate::abi::{self, EnvoyStream};
use crate::metrics::MetricIds;
use crate::scope::{Carrier, Scope};

/// How long a request waits for a carrier, and how long none does after that was in vain.
const PATIENCE: Duration = Duration::from_secs(1);
/// Envoy 1.38 keeps the labels of every change to a metric until the stream ends.
const MAX_CALLS: u32 = 100_000;

impl<S: Wakeable> Worker<S> {
    /// Whether the worker lacks a carrier, and this stream has made the call that brings one.
    pub fn send_for_carrier(&self, stream: &EnvoyStream) -> bool {
        if self.plugins.worker.carrier.borrow().is_some()
            || (self.no_carrier_until.get()).is_some_and(|until| Instant::now() < until)
        {
            return false;
        }
        let headers = [(":method", "GET"), (":path", PATH), (":authority", CLUSTER)];
        let headers = headers.map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let is_sent = stream.call(CLUSTER, &headers, PATIENCE).is_some();
        if !is_sent {
            self.expect_carrier();
        }
        is_sent
    }

    /// That call has ended.
    pub fn expect_carrier(&self) {
        if self.plugins.worker.carrier.borrow().is_none() {
            self.no_carrier_until.set(Some(Instant::now() + PATIENCE));
        }
    }
}

pub struct CarrierStream<S: Wakeable> {
    worker: &'static Worker<S>,
    carrier: Rc<Carrier>,
    calls_made: Cell<u32>,
}

impl<S: Wakeable> CarrierStream<S> {
    pub fn new(worker: &'static Worker<S>, envoy: EnvoyStream, ids: Arc<MetricIds>) -> Self {
        let carrier = Carrier {
            scope: Rc::new(Scope::of_stream(envoy, worker.plugins.worker, ids)),
            calls: RefCell::default(),
        };
        Self {
            worker,
            carrier: Rc::new(carrier),
            calls_made: Cell::new(0),
        }
    }

    fn step_down(&self) {
        let mut carrier = self.worker.plugins.worker.carrier.borrow_mut();
        carrier.take_if(|own| Rc::ptr_eq(own, &self.carrier));
    }

    fn close(&self) {
        if let Some(envoy) = self.stream() {
            envoy.send_local_reply(204, &[], &[], CLUSTER);
        }
    }

    /// Once it is old, it leaves its place to another at a moment without calls.
    fn age(&self) {
        self.calls_made.update(|count| count.saturating_add(1));
        let is_old = self.calls_made.get() > MAX_CALLS && !abi::has_config_metrics();
        if is_old && self.carrier.calls.borrow().is_empty() {
            self.close();
        }
    }
}

impl<S: Wakeable> HttpHooks for CarrierStream<S> {
    fn stream(&self) -> Option<&EnvoyStream> {
        self.carrier.scope.envoy()
    }

    fn on_headers(self: Rc<Self>, direction: Direction, _: bool) -> u32 {
        let host = (self.stream()).and_then(|envoy| envoy.header(HeaderMap::Request, ":authority"));
        if direction == Direction::Response || !host.is_some_and(|host| host.ends_with(b"-shadow"))
        {
            return CONTINUE;
        }
        let place = &self.worker.plugins.worker.carrier;
        if place.borrow().is_some() {
            self.close();
        } else {
            *place.borrow_mut() = Some(self.carrier.clone());
            self.worker.settle();
        }
        STOP_ALL
    }

    fn on_call_response(&self, id: u64, headers: Headers, body: Vec<u8>) {
        let (worker, carrier) = (self.worker, self.carrier.clone());
        worker.when_idle(move || {
            let call = carrier.calls.borrow_mut().remove(&id);
            if let Some((call, state)) = call
                && let Some(running) = worker.plugins.with_state(&state)
            {
                _ = worker.plugins.run(&carrier.scope, &running, |cx, host| {
                    Plugin::on_call_response(cx, host, call, &Response(headers, body));
                });
            }
        });
        worker.settle();
        self.age();
    }

    fn on_scheduled(&self) {
        self.worker.answer_bell(&self.carrier.scope);
    }

    fn on_end(&self) {
        self.step_down();
        self.worker.release(&self.carrier.scope);
        self.worker.settle();
    }
}

struct Response(Headers, Vec<u8>);

impl CallResponse for Response {
    fn headers(&self) -> Headers {
        self.0.clone()
    }

    fn body_len(&self) -> usize {
        self.1.len()
    }

    fn body(&self) -> Result<Vec<u8>> {
        Ok(self.1.clone())
    }
}
