//! The callbacks that a filter implements.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::action::{Action, Resume};
use crate::call::{CallId, CallResponse};
use crate::metric::Family;
use crate::runtime::Runtime;
use crate::stream::{Connection, Direction, Stream};

/// One configuration of a filter, as one worker runs it. A new configuration makes a new plugin,
/// and requests in flight finish on the old one, whose timer goes on until they have.
pub trait Plugin: Sized + 'static {
    /// All workers may share one.
    type Config: Send + Sync;
    /// What the plugins on a worker share. It outlives them.
    type Worker: Default;
    /// What a stream is told when it is woken.
    type Message;

    /// All that it may report. A native host has to define them in advance.
    const METRICS: &[Family];

    /// Logs the reason and gives `None` to refuse the configuration.
    fn configure(host: &impl Runtime, configuration: &[u8]) -> Option<Self::Config>;

    /// Envoy also starts plugins on workers that never serve. `None` refuses the configuration.
    fn start(
        host: &impl Runtime,
        config: Arc<Self::Config>,
        worker: &mut Self::Worker,
    ) -> Option<Self>;

    /// Whether it may make a call. A native host has to prepare for that.
    fn makes_calls(&self) -> bool {
        false
    }

    fn on_timer(_cx: &mut Context<'_, Self>, _host: &impl Runtime) {}

    fn on_queue_ready(_cx: &mut Context<'_, Self>, _host: &impl Runtime) {}

    fn on_call_response(
        _cx: &mut Context<'_, Self>,
        _host: &impl Runtime,
        _call: CallId,
        _response: &impl CallResponse,
    ) {
    }
}

/// Names a stream within its worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub u32);

/// The streams that the host is to wake, in order, once the current callback has returned.
pub type Wakes<P> = VecDeque<(StreamId, <P as Plugin>::Message)>;

/// The filter's own state beyond the current stream, on loan for one callback.
pub struct Context<'a, P: Plugin> {
    pub plugin: &'a mut P,
    pub worker: &'a mut P::Worker,
    wakes: &'a mut Wakes<P>,
}

impl<'a, P: Plugin> Context<'a, P> {
    pub fn new(plugin: &'a mut P, worker: &'a mut P::Worker, wakes: &'a mut Wakes<P>) -> Self {
        Self {
            plugin,
            worker,
            wakes,
        }
    }

    /// The only way to reach another stream of this worker: its [`HttpFilter::on_wake`] runs right
    /// after this callback. The message is dropped if the stream has ended.
    pub fn wake(&mut self, stream: StreamId, message: P::Message) {
        self.wakes.push_back((stream, message));
    }
}

/// One request's callbacks.
#[allow(unused_variables)]
pub trait HttpFilter: 'static {
    type Plugin: Plugin;

    fn new(id: StreamId) -> Self;

    fn on_request_headers(
        &mut self,
        cx: &mut Context<'_, Self::Plugin>,
        stream: &impl Stream,
        end_of_stream: bool,
    ) -> Action {
        Action::Continue
    }

    /// It also runs for a reply from this filter or a later one.
    fn on_response_headers(
        &mut self,
        cx: &mut Context<'_, Self::Plugin>,
        stream: &impl Stream,
        header_count: usize,
        end_of_stream: bool,
    ) -> Action {
        Action::Continue
    }

    /// `size` counts the new chunk and those that were paused before it.
    fn on_body(
        &mut self,
        cx: &mut Context<'_, Self::Plugin>,
        stream: &impl Stream,
        direction: Direction,
        size: usize,
        end_of_stream: bool,
    ) -> Action {
        Action::Continue
    }

    /// The end of a message for which no other callback had `end_of_stream`.
    fn on_trailers(
        &mut self,
        cx: &mut Context<'_, Self::Plugin>,
        stream: &impl Stream,
        direction: Direction,
    ) -> Action {
        Action::Continue
    }

    /// See [`Context::wake`].
    fn on_wake(
        &mut self,
        cx: &mut Context<'_, Self::Plugin>,
        stream: &impl Stream,
        message: <Self::Plugin as Plugin>::Message,
    ) -> Resume {
        Resume::Nothing
    }

    /// The request is over, whichever way. Its access log is yet to be written.
    fn on_log(&mut self, cx: &mut Context<'_, Self::Plugin>, stream: &impl Stream) {}

    /// The last callback, in which to give back what the request has taken.
    fn on_done(&mut self, cx: &mut Context<'_, Self::Plugin>, host: &impl Runtime) {}
}

/// One connection's callbacks. It sees none of the connection's bytes.
pub trait NetworkFilter: Sized + 'static {
    type Plugin: Plugin;

    /// `None` closes the connection.
    fn on_new_connection(
        cx: &mut Context<'_, Self::Plugin>,
        connection: &impl Connection,
    ) -> Option<Self>;

    /// Follows every way in which a connection ends, a failed handshake too.
    fn on_close(self, cx: &mut Context<'_, Self::Plugin>, host: &impl Runtime);
}
