//! The state of one request and its response.

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use redan_cache_core::{BodyId, Cache, Fill, Forward, Hit, NotStored, Request, Wait};
use redan_filter_api::{CallId, Headers, Runtime, Stream, StreamId};

use crate::calls::Caller;
use crate::head::RequestHead;
use crate::pacing::PacedHit;
use crate::worker::Worker;

pub struct State {
    pub id: StreamId,
    /// Until the response's headers have come. Without one, the cache takes no part.
    pub head: Option<Rc<RequestHead>>,
    pub phase: Phase,
    /// A stored response may be sent past the other filters.
    pub may_reply_directly: bool,
}

#[derive(Default)]
pub enum Phase {
    #[default]
    Idle,
    /// Paused while another request, on any worker, fetches its response.
    Waiting(Wait),
    /// Paused until this call has ended.
    Calling(CallId),
    /// Our reply is on its way through our own response callbacks.
    Serving(Hit),
    /// The pacer's response is on its way, or becomes this hit as it passes.
    Pacing(Box<PacedHit>),
    Forwarding(Forward),
    /// With the headers as we passed them on, if they are to be compared with those sent.
    Filling(Box<Fill>, Option<Headers>),
    /// An anonymous fetch follows, if the body ends within so many more bytes.
    Measuring(Rc<RequestHead>, Forward, usize),
    /// Passed on with these headers and this length, which the other filters may yet change.
    Stored(BodyId, Headers, usize),
    /// The origin's error has become a stale response, whose body is yet to be sent, or was.
    Overwriting(Option<Hit>),
}

/// A request's state with its worker and its host, for the length of one callback.
pub struct Exchange<'a, H> {
    pub state: &'a mut State,
    pub worker: &'a mut Worker,
    pub host: &'a H,
}

impl<H: Stream> Exchange<'_, H> {
    /// Runs one of the cache's steps for this request.
    pub fn with_cache<T>(
        &mut self,
        head: &RequestHead,
        step: impl FnOnce(&mut Cache, &Request<'_>, Duration) -> T,
    ) -> T {
        let (host, now) = (self.host, self.host.now());
        let can_call = self.worker.calls.can_call(now);
        head.with_request(can_call, &|| head.is_authenticated(host), |request| {
            (self.worker).with_cache(host, |cache| step(cache, request, now))
        })
    }

    /// Makes a call on this request's behalf, for which it does not wait.
    pub fn call_in_background(&mut self, head: &Rc<RequestHead>, forward: Forward) {
        let caller = Caller::new(self.host, head);
        self.worker.call_in_background(self.host, caller, forward);
    }
}

impl<H: Runtime> Exchange<'_, H> {
    /// Gives up whatever the request was doing, so that nothing waits for it or wakes it.
    pub fn leave(&mut self) {
        let Self {
            state,
            worker,
            host,
        } = self;
        worker.fills.remove(&state.id);
        match mem::take(&mut state.phase) {
            Phase::Waiting(wait) => _ = worker.waiters.remove(&(wait.lock_id, state.id)),
            Phase::Calling(call) => {
                if let Some(call) = worker.calls.take(call) {
                    worker.abandon(*host, call.forward);
                }
            }
            Phase::Forwarding(forward) | Phase::Measuring(_, forward, _) => {
                worker.abandon(*host, forward);
            }
            Phase::Filling(fill, _) => worker.give_up(*host, *fill, NotStored::CutOff),
            Phase::Idle
            | Phase::Serving(_)
            | Phase::Pacing(_)
            | Phase::Stored(..)
            | Phase::Overwriting(_) => {}
        }
    }
}
