//! Carries out the engine's decisions on one stream, and reports the request once.

use redan_engine::plan::Chosen;
use redan_engine::{Decision, Exchange, Plan};
use redan_filter_api::{Action, Direction, HeaderMap, Stream};

use crate::buffer::{BodyBuffer, BodyRestoreError, HeldIn};
use crate::challenge::Challenger;
use crate::job::Exchanges;
use crate::policy::Retain;
use crate::report::{self, Unjudged};
use crate::scoring::Scoring;

pub struct Enforcer {
    /// A job has them while it runs.
    pub exchanges: Exchanges,
    pub request: BodyBuffer,
    pub response: BodyBuffer,
    pub policy_version: u64,
    pub scoring: Option<Scoring>,
    pub challenger: Option<Challenger>,
    pub retain: Retain,
    pub retained: Option<Box<Exchange>>,
    has_refused: bool,
}

impl Enforcer {
    pub fn new() -> Self {
        Self {
            exchanges: Exchanges::default(),
            request: BodyBuffer::new(Direction::Request),
            response: BodyBuffer::new(Direction::Response),
            policy_version: 0,
            scoring: None,
            challenger: None,
            retain: Retain::Nothing,
            retained: None,
            has_refused: false,
        }
    }

    pub fn has_refused(&self) -> bool {
        self.has_refused
    }

    pub fn buffer(&mut self, direction: Direction) -> &mut BodyBuffer {
        match direction {
            Direction::Request => &mut self.request,
            Direction::Response => &mut self.response,
        }
    }

    /// Shows the request's trailers to both policies. False if they cannot be read.
    pub fn judge_trailers(&mut self, stream: &impl Stream) -> bool {
        if !self.exchanges.want(Direction::Request) {
            return true;
        }
        let Ok(trailers) = stream.headers(HeaderMap::RequestTrailers) else {
            return false;
        };
        let trailers = trailers.to_vec();
        if let Some(exchange) = &mut self.exchanges.enforced {
            exchange.request_trailers(&trailers);
        }
        if let Some(comparison) = &mut self.exchanges.compared {
            comparison.request_trailers(&trailers);
        }
        true
    }

    pub fn judge_response_headers(&mut self, stream: &impl Stream, end_of_stream: bool) -> Action {
        if let Some(comparison) = &mut self.exchanges.compared {
            comparison.response_headers(stream, end_of_stream);
        }
        let Some(exchange) = &mut self.exchanges.enforced else {
            return Action::Continue;
        };
        let headers = (exchange.reads_response()).then(|| stream.headers(HeaderMap::Response).ok());
        let headers = headers.flatten().unwrap_or_default();
        let can_hold = self.response.expect(stream, exchange.chosen(), &headers);
        let decision = exchange.response_headers(&headers, end_of_stream, can_hold);
        self.enforce(stream, Direction::Response, decision)
    }

    /// Moves the bytes that wait to where `decision` needs them, and then enforces it.
    pub fn enforce_on_body(
        &mut self,
        stream: &impl Stream,
        direction: Direction,
        decision: Decision,
        has_chunk: bool,
    ) -> Action {
        let (has_refused, buffer) = (self.has_refused, self.buffer(direction));
        let held_in = match decision {
            Decision::Hold => buffer.hold(stream).map(Some),
            Decision::Release if !has_refused => buffer.release(stream, has_chunk).map(|_| None),
            // After a refusal, what was taken goes nowhere.
            _ => {
                *buffer = BodyBuffer::new(direction);
                Ok(None)
            }
        };
        match held_in {
            Err(BodyRestoreError) => self.reject(stream, Unjudged::Trailers(direction)),
            Ok(Some(HeldIn::Filter)) => {
                if let (Direction::Request, Some(exchange)) = (direction, &self.exchanges.enforced)
                {
                    self.request.headers_go_ahead(stream, exchange);
                }
                self.enforce(stream, direction, Decision::Release)
            }
            Ok(Some(HeldIn::Host) | None) => self.enforce(stream, direction, decision),
        }
    }

    pub fn enforce(
        &mut self,
        stream: &impl Stream,
        direction: Direction,
        decision: Decision,
    ) -> Action {
        if let Some(scoring) = &mut self.scoring
            && let (Direction::Request, Decision::Release) = (direction, decision)
            && let Some(exchange) = &self.exchanges.enforced
        {
            scoring.pass_on(stream, exchange);
        }
        if let Some(mut exchange) = (self.exchanges.enforced).take_if(|own| own.is_decided()) {
            let request_id = self.report(stream, &mut exchange);
            let refusal = decision.refusal().map(|status| {
                let challenger = self.challenger.as_ref();
                if let Some(reply) =
                    challenger.and_then(|own| own.reply(stream, &exchange, &request_id))
                {
                    return reply;
                }
                let accept = exchange.request().header("accept");
                let template = report::template(Some(exchange.chosen().plan()), accept);
                report::refusal(status, exchange.location(), &request_id, template)
            });
            let is_block = exchange.challenge().is_none();
            self.retain(exchange);
            if let Some(reply) = refusal {
                self.has_refused = true;
                self.end_comparison(stream, is_block);
                if direction == Direction::Response {
                    report::spare_client(stream);
                }
                return Action::Reply(reply);
            }
        }
        match decision {
            // After a refusal, the response is our own, and the request must go no further.
            Decision::Release if !self.has_refused || direction == Direction::Response => {
                Action::Continue
            }
            _ => Action::Pause,
        }
    }

    /// Refuses a request that no rule has refused.
    pub fn reject(&mut self, stream: &impl Stream, reason: Unjudged) -> Action {
        let chosen = self
            .exchanges
            .enforced
            .as_ref()
            .map(|own| own.chosen().clone());
        self.reject_under(chosen.as_ref().map(Chosen::plan), stream, reason)
    }

    /// `plan` has the page for browsers.
    pub fn reject_under(
        &mut self,
        plan: Option<&Plan>,
        stream: &impl Stream,
        reason: Unjudged,
    ) -> Action {
        self.has_refused = true;
        self.end_exchange(stream);
        // The compared policy has a view of its own only on an ambiguous URL.
        if matches!(reason, Unjudged::AmbiguousUrl) {
            self.end_comparison(stream, true);
        }
        self.exchanges.compared = None;
        Action::Reply(report::unjudged(stream, reason, plan))
    }

    pub fn end(&mut self, stream: &impl Stream) {
        self.end_comparison(stream, self.has_refused);
        self.end_exchange(stream);
    }

    fn end_comparison(&mut self, stream: &impl Stream, was_blocked: bool) {
        if let Some(comparison) = self.exchanges.compared.take() {
            comparison.end(stream, was_blocked);
        }
    }

    fn end_exchange(&mut self, stream: &impl Stream) {
        if let Some(mut exchange) = self.exchanges.enforced.take() {
            self.report(stream, &mut exchange);
            self.retain(exchange);
        }
    }

    /// Logs and counts the request if it had findings, and returns the id that it was logged under.
    fn report(&self, stream: &impl Stream, exchange: &mut Exchange) -> String {
        exchange.finish();
        if let Some(scoring) = &self.scoring {
            scoring.count(stream, exchange);
        }
        report::event(stream, exchange, self.policy_version)
    }

    #[inline]
    fn retain(&mut self, exchange: Exchange) {
        if self.retain != Retain::Nothing {
            self.retained = Some(Box::new(exchange));
        }
    }
}
