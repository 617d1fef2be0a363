//! One request's callbacks.

use redan_filter_api::{Action, Context, Direction, HttpFilter, Resume, Runtime, Stream, StreamId};

use crate::exchange::{Exchange, Phase, State};
use crate::plugin::{CachePlugin, Wake};

/// The cache. It must come after every filter that authorizes, since a hit goes no further.
pub struct Filter(State);

type Cx<'a> = Context<'a, CachePlugin>;

impl Filter {
    fn exchange<'a, H>(&'a mut self, cx: &'a mut Cx<'_>, host: &'a H) -> Option<Exchange<'a, H>> {
        let (state, worker) = (&mut self.0, cx.worker.as_mut()?);
        Some(Exchange {
            state,
            worker,
            host,
        })
    }
}

impl HttpFilter for Filter {
    type Plugin = CachePlugin;

    fn new(id: StreamId) -> Self {
        Self(State {
            id,
            head: None,
            phase: Phase::Idle,
            may_reply_directly: false,
        })
    }

    fn on_request_headers(&mut self, cx: &mut Cx<'_>, stream: &impl Stream, end: bool) -> Action {
        let settings = cx.plugin.settings.clone();
        (self.exchange(cx, stream)).map_or(Action::Continue, |mut e| e.on_request(settings, !end))
    }

    fn on_wake(&mut self, cx: &mut Cx<'_>, stream: &impl Stream, wake: Wake) -> Resume {
        let Some(mut exchange) = self.exchange(cx, stream) else {
            return Resume::Nothing;
        };
        let action = match wake {
            Wake::LookAgain(release) => exchange.look_again(release),
            Wake::CallEnded(Ok(hit)) => exchange.serve(hit),
            Wake::CallEnded(Err(forward)) => exchange.forward_in_line(forward),
            Wake::Stalled => {
                exchange.on_stall();
                return Resume::Nothing;
            }
        };
        match action {
            Action::Continue => Resume::Request,
            Action::Reply(reply) => Resume::Reply(reply),
            _ => Resume::Nothing,
        }
    }

    fn on_response_headers(
        &mut self,
        cx: &mut Cx<'_>,
        stream: &impl Stream,
        count: usize,
        end: bool,
    ) -> Action {
        (self.exchange(cx, stream)).map_or(Action::Continue, |mut e| e.on_response(count, end))
    }

    fn on_body(
        &mut self,
        cx: &mut Cx<'_>,
        stream: &impl Stream,
        direction: Direction,
        size: usize,
        end: bool,
    ) -> Action {
        if let (Direction::Response, Some(mut exchange)) = (direction, self.exchange(cx, stream)) {
            exchange.on_response_chunk(size, end);
        }
        Action::Continue
    }

    fn on_trailers(
        &mut self,
        cx: &mut Cx<'_>,
        stream: &impl Stream,
        direction: Direction,
    ) -> Action {
        if let (Direction::Response, Some(mut exchange)) = (direction, self.exchange(cx, stream)) {
            exchange.on_response_end();
        }
        Action::Continue
    }

    fn on_log(&mut self, cx: &mut Cx<'_>, stream: &impl Stream) {
        if let Some(mut exchange) = self.exchange(cx, stream) {
            exchange.on_log();
        }
    }

    fn on_done(&mut self, cx: &mut Cx<'_>, host: &impl Runtime) {
        if let Some(mut exchange) = self.exchange(cx, host) {
            exchange.leave();
        }
    }
}
