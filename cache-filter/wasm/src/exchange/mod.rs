//! One request's callbacks. A response is never held: the cache copies it as it passes.

mod request;
mod response;

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use redan_cache_core::{Bypass, Fill, Forward, Hit, NotStored, Receipt, Signal, Wait};
use redan_filter_support::{Headers, resume_request, select_context};

use crate::asked::Asked;
use crate::paced::Paced;
use crate::root::Settings;
use crate::worker::with_cache;
use crate::{calls, metrics, stalls, waiters};

pub struct Stream {
    settings: Option<Rc<Settings>>,
    handle: Handle,
}

/// A way to a paused request from another context's callback.
#[derive(Clone)]
pub struct Handle {
    pub id: u32,
    exchange: Rc<RefCell<Exchange>>,
}

#[derive(Default)]
struct Exchange {
    asked: Option<Rc<Asked>>,
    phase: Phase,
    /// A stored response may be sent past the other filters.
    may_reply_directly: bool,
    /// The request has a body, which the pacer would not wait for.
    has_body: bool,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Waiting(Wait),
    /// Paused until the call with this token is answered.
    Calling(u32),
    /// Our reply is on its way through our own response callbacks.
    Serving(Hit),
    /// The pacer's answer is on its way, or becomes this hit as it passes.
    Pacing(Box<Paced>),
    Forwarding(Forward),
    /// With the headers as we passed them on, if the response is to be vetted.
    Filling(Box<Fill>, Option<Headers>),
    /// An anonymous fetch follows, if the body ends within so many more bytes.
    Measuring(Rc<Asked>, Forward, usize),
    /// Stored, with these headers and this length.
    Vetting(Receipt, Headers, usize),
    /// The origin's error has become a stale response, whose body is yet to be sent, or was.
    Overwriting(Option<Hit>),
}

impl Stream {
    pub fn new(id: u32, settings: Option<Rc<Settings>>) -> Self {
        let exchange = Rc::default();
        let handle = Handle { id, exchange };
        Self { settings, handle }
    }
}

impl Handle {
    /// Ends a wait.
    pub fn wake(&self, signal: Option<Signal>) {
        self.resume(|exchange| exchange.wake(signal, self));
    }

    /// Ends a call: with the response, or with a request that goes to the origin after all.
    pub fn conclude(&self, outcome: Option<Result<Hit, Forward>>) {
        self.resume(|exchange| match outcome {
            Some(Ok(hit)) => exchange.serve(hit),
            Some(Err(forward)) => exchange.forward_in_line(forward),
            None => exchange.forward_in_line(Forward::bypass(Bypass::Unavailable)),
        });
    }

    pub fn step_aside(&self) {
        if let Phase::Filling(fill, _) = &mut self.exchange.borrow_mut().phase {
            with_cache(|cache, now| cache.step_aside(fill, now));
        }
    }

    fn resume(&self, step: impl FnOnce(&mut Exchange) -> Action) {
        if select_context(self.id).is_ok()
            && step(&mut self.exchange.borrow_mut()) == Action::Continue
        {
            let _ = resume_request();
        }
    }
}

impl Exchange {
    /// Gives up whatever the request was doing, so that nothing waits for it or wakes it.
    fn leave(&mut self, id: u32) {
        match mem::take(&mut self.phase) {
            Phase::Waiting(wait) => waiters::remove(&wait, id),
            Phase::Calling(token) => calls::cancel(token),
            Phase::Forwarding(forward) | Phase::Measuring(_, forward, _) => {
                _ = with_cache(|cache, now| cache.abandon(forward, now))
            }
            Phase::Filling(fill, _) => give_up(*fill, NotStored::CutOff),
            Phase::Idle
            | Phase::Serving(_)
            | Phase::Pacing(_)
            | Phase::Vetting(..)
            | Phase::Overwriting(_) => {}
        }
    }
}

fn give_up(fill: Fill, why: NotStored) {
    metrics::not_stored(why);
    with_cache(|cache, now| cache.give_up(fill, why, now));
}

impl HttpContext for Stream {
    fn on_http_request_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        let mut exchange = self.handle.exchange.borrow_mut();
        let settings = self.settings.take();
        exchange.asked = settings.and_then(|settings| Asked::read(settings, !end_of_stream));
        exchange.has_body = !end_of_stream;
        exchange.begin(&self.handle)
    }

    fn on_http_response_headers(&mut self, count: usize, end_of_stream: bool) -> Action {
        let mut exchange = self.handle.exchange.borrow_mut();
        exchange.response_headers(self.handle.id, count, end_of_stream)
    }

    fn on_http_response_body(&mut self, size: usize, end_of_stream: bool) -> Action {
        let mut exchange = self.handle.exchange.borrow_mut();
        exchange.response_body(&self.handle, size, end_of_stream);
        Action::Continue
    }

    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        self.handle.exchange.borrow_mut().commit();
        Action::Continue
    }

    fn on_log(&mut self) {
        self.handle.exchange.borrow().vet();
    }
}

impl Context for Stream {
    fn on_http_call_response(&mut self, token: u32, headers: usize, length: usize, _: usize) {
        calls::answered(token, headers, length);
    }

    fn on_done(&mut self) -> bool {
        self.handle.exchange.borrow_mut().leave(self.handle.id);
        stalls::forget(self.handle.id);
        true
    }
}
