//! Passes one stream's hooks to its filter, and then does what the filter returned.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use redan_filter_api::{
    Action, Context, Direction, HeaderMap, Headers, HttpFilter, Plugin, Reply, Resume, StreamId,
    TRAP_DETAILS,
};

use super::reply::Sender;
use super::worker::{Wakeable, Worker};
use crate::abi::hooks::{
    CONTINUE, HttpHooks, STOP, STOP_ALL, STOP_AND_DISCARD, STOP_AND_WATERMARK,
};
use crate::abi::{self, EnvoyStream};
use crate::configs::Registration;
use crate::envoy::Envoy;
use crate::plugins::{Failure, Running};
use crate::scope::Scope;

pub struct Request<F: HttpFilter> {
    id: StreamId,
    scope: Rc<Scope>,
    worker: &'static Worker<Self>,
    running: Option<Rc<Running<F::Plugin>>>,
    filter: RefCell<F>,
    sender: Sender,
    /// Whether the headers end the request, while the filter has yet to see them.
    awaits_carrier: Cell<Option<bool>>,
    has_response: Cell<bool>,
    /// Whether the last hook or resumption let its direction go on.
    has_continued: Cell<bool>,
    has_ended: Cell<bool>,
}

impl<F: HttpFilter> Request<F> {
    pub fn begin(registration: &Registration<F::Plugin>, envoy: EnvoyStream) -> Rc<Self> {
        let (worker, config) = (Worker::of(registration.configs), &registration.config);
        let ids = registration.metric_ids.clone();
        let scope = Rc::new(Scope::of_stream(envoy, worker.plugins.worker, ids));
        let running = worker.plugins.get(&scope, config);
        worker.catch_up(&scope);
        worker.add(|id| Self {
            id,
            scope,
            worker,
            running,
            filter: F::new(id).into(),
            sender: Sender::default(),
            awaits_carrier: Cell::new(None),
            has_response: Cell::new(false),
            has_continued: Cell::new(false),
            has_ended: Cell::new(false),
        })
    }

    fn run<T>(
        &self,
        callback: impl FnOnce(&mut F, &mut Context<'_, F::Plugin>, &Envoy) -> T,
    ) -> Result<T, Failure> {
        let running = self.running.as_ref().ok_or(Failure::Panicked)?;
        (self.worker.plugins).run(&self.scope, running, |cx, host| {
            callback(&mut self.filter.borrow_mut(), cx, host)
        })
    }

    /// Runs a callback, and returns the hook's status. `stop` is that for a stream that is over.
    fn act(
        &self,
        direction: Direction,
        stop: u32,
        callback: impl FnOnce(&mut F, &mut Context<'_, F::Plugin>, &Envoy) -> Action,
    ) -> u32 {
        // Envoy 1.38 shows a filter its own reply.
        if self.sender.has_begun() || self.has_ended.get() {
            return if direction == Direction::Response && self.sender.has_begun() {
                CONTINUE
            } else {
                stop
            };
        }
        let status = match self.run(callback) {
            Ok(Action::Continue) => CONTINUE,
            Ok(Action::Pause) => STOP,
            Ok(Action::PauseAndWatermark) => STOP_AND_WATERMARK,
            Ok(Action::PauseAll) => STOP_ALL,
            Ok(Action::Reply(reply)) => {
                self.reply(reply);
                stop
            }
            // One of the filter's edits has made Envoy answer, as past a buffer's limit.
            Err(Failure::Busy) if direction == Direction::Response && self.is_answered() => {
                CONTINUE
            }
            Err(_) => {
                self.refuse();
                stop
            }
        };
        self.worker.settle();
        self.has_continued.set(status == CONTINUE);
        status
    }

    fn is_answered(&self) -> bool {
        (self.scope.stream()).is_some_and(|stream| stream.local_reply.borrow().is_some())
    }

    fn reply(&self, reply: Box<Reply>) {
        if let Some(envoy) = self.stream() {
            self.sender.send(envoy, reply, !self.has_response.get());
        }
    }

    /// As Envoy does when a Wasm filter traps.
    fn refuse(&self) {
        self.reply(Reply::new(503, TRAP_DETAILS, &[], b""));
    }

    fn resume(&self, direction: Direction) {
        let Some(stream) = self.scope.stream() else {
            return;
        };
        // Envoy 1.38 keeps one flag for both directions, and would leave the stream hanging.
        if !abi::has_config_metrics() && self.has_response.get() && self.has_continued.get() {
            return self.refuse();
        }
        stream.has_paused(direction).set(false);
        stream.envoy.resume(direction);
        self.has_continued.set(true);
    }

    fn wants_carrier(&self) -> bool {
        let makes_calls =
            |own: &Rc<Running<F::Plugin>>| own.plugin.try_borrow().is_ok_and(|p| p.makes_calls());
        self.running.as_ref().is_some_and(makes_calls)
    }

    fn on_request_headers(&self, ends: bool) -> u32 {
        self.act(Direction::Request, STOP, |filter, cx, host| {
            filter.on_request_headers(cx, host, ends)
        })
    }
}

impl<F: HttpFilter> HttpHooks for Request<F> {
    fn stream(&self) -> Option<&EnvoyStream> {
        self.scope.envoy()
    }

    fn on_headers(self: Rc<Self>, direction: Direction, ends: bool) -> u32 {
        let Some(envoy) = self.stream() else {
            return STOP_ALL;
        };
        if direction == Direction::Response {
            self.has_response.set(true);
            self.awaits_carrier.set(None);
            return self.act(direction, STOP, |filter, cx, host| {
                filter.on_response_headers(cx, host, envoy.header_count(HeaderMap::Response), ends)
            });
        }
        if self.wants_carrier() && self.worker.send_for_carrier(envoy) {
            self.awaits_carrier.set(Some(ends));
            return STOP_ALL;
        }
        self.on_request_headers(ends)
    }

    fn on_body(&self, direction: Direction, ends: bool) -> u32 {
        let Some(stream) = self.scope.stream() else {
            return STOP;
        };
        let status = self.act(direction, STOP_AND_DISCARD, |filter, cx, host| {
            filter.on_body(cx, host, direction, stream.body_len(direction), ends)
        });
        stream.has_paused(direction).set(status == STOP);
        status
    }

    fn on_trailers(&self, direction: Direction) -> u32 {
        self.act(direction, STOP, |filter, cx, host| {
            filter.on_trailers(cx, host, direction)
        })
    }

    fn on_local_reply(&self, details: &[u8]) {
        self.sender.cancel();
        if let Some(stream) = self.scope.stream() {
            *stream.local_reply.borrow_mut() = Some(details.to_vec());
        }
    }

    fn on_watermark(&self, is_above: bool) {
        if let Some(envoy) = self.stream() {
            self.sender.on_watermark(envoy, is_above);
        }
    }

    /// A request's only call is the one for a carrier.
    fn on_call_response(&self, _: u64, _: Headers, _: Vec<u8>) {
        self.worker.expect_carrier();
        if let Some(ends) = self.awaits_carrier.take()
            && self.on_request_headers(ends) == CONTINUE
        {
            self.resume(Direction::Request);
        }
    }

    fn on_scheduled(&self) {
        self.worker.answer_bell(&self.scope);
        if let Some(envoy) = self.stream() {
            self.sender.go_on(envoy);
        }
    }

    fn on_end(&self) {
        if self.has_ended.replace(true) {
            return;
        }
        self.sender.cancel();
        self.worker.release(&self.scope);
        if let Some(this) = self.worker.remove(self.id) {
            self.worker.when_idle(move || {
                _ = this.run(|filter, cx, host| filter.on_log(cx, host));
                _ = this.run(|filter, cx, host| filter.on_done(cx, host));
            });
        }
        self.worker.settle();
    }
}

impl<F: HttpFilter> Wakeable for Request<F> {
    type Plugin = F::Plugin;

    fn scope(&self) -> &Rc<Scope> {
        &self.scope
    }

    fn wake(&self, message: <F::Plugin as Plugin>::Message) {
        if self.sender.has_begun() {
            return;
        }
        match self.run(|filter, cx, host| filter.on_wake(cx, host, message)) {
            Ok(Resume::Nothing) => {}
            Ok(Resume::Request) => self.resume(Direction::Request),
            Ok(Resume::Response) => self.resume(Direction::Response),
            Ok(Resume::Both) => [Direction::Request, Direction::Response]
                .into_iter()
                .for_each(|direction| self.resume(direction)),
            Ok(Resume::Reply(reply)) => self.reply(reply),
            Err(_) => self.refuse(),
        }
    }
}
