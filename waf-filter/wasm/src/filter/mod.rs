//! One request's callbacks.

mod parked;

use std::mem;
use std::rc::Rc;

use redan_engine::request::Request;
use redan_engine::{Exchange, Step};
use redan_filter_support::{Body, HeaderMap, note_response_rules};

use self::parked::Parked;
use crate::holder::{Holder, Stranded};
use crate::host::Envoy;
use crate::job::{Job, Judges};
use crate::policy::{Admission, BUDGET, Policy};
use crate::report::{self, Obstacle};
use crate::schedule::{self, Ids};
use crate::trial::Comparison;

/// What a callback tells the host.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Action {
    Continue = 0,
    Pause = 1,
    /// For a chunk. Past its buffer's limit, Envoy stops reading, where a pause gets 413.
    Park = 2,
    /// For headers. Their body waits too, and its callbacks come once they have gone on.
    PauseAll = 4,
}

pub struct Filter {
    ids: Ids,
    policy: Option<Rc<Policy>>,
    /// A job has them while it runs.
    judges: Judges,
    request: Holder,
    response: Holder,
    refused: bool,
    parked: Option<Box<Parked>>,
    /// The request and the response, if they are to go on at the end of this callback. Envoy shows
    /// no more of a request once either has.
    resumes: (bool, bool),
}

impl Filter {
    pub fn new(ids: Ids, policy: Option<Rc<Policy>>) -> Self {
        Self {
            ids,
            policy,
            judges: Judges::default(),
            request: Holder::new(Body::Request),
            response: Holder::new(Body::Response),
            refused: false,
            parked: None,
            resumes: (false, false),
        }
    }

    pub fn request_headers(&mut self, end_of_stream: bool) -> Action {
        // What could not be read cannot be passed as inspected.
        let (Some(policy), Ok(headers)) = (&self.policy, HeaderMap::Request.read()) else {
            return self.turn_away(Obstacle::Unreadable);
        };
        self.judges.comparison = (policy.trial.as_ref())
            .map(|trial| Box::new(Comparison::begin(trial, &headers, end_of_stream)));
        let chosen = match policy.admit(&headers) {
            Admission::Inspect(chosen) => chosen,
            Admission::Off => {
                self.request.note_passed();
                return Action::Continue;
            }
            Admission::Ambiguous => return self.turn_away(Obstacle::AmbiguousUrl),
        };
        if !end_of_stream {
            self.request.expect(&chosen, &headers);
        }
        let request = Request::from_headers(&headers);
        let exchange = BUDGET
            .with(|budget| Exchange::new(chosen, request, budget, Box::new(Envoy::Enforcing)));
        let exchange = self.judges.exchange.insert(exchange);
        if exchange.reads_response() {
            let _ = note_response_rules();
        }
        let step = match self
            .request
            .for_headers(exchange.request_headers(end_of_stream))
        {
            Step::Release if !end_of_stream => {
                self.request.send_ahead(exchange);
                exchange.headers_go_ahead()
            }
            step => step,
        };
        self.act(step, Body::Request)
    }

    pub fn chunk(&mut self, side: Body, size: usize, end_of_stream: bool) -> Action {
        let action = match self.while_parked(side, Some(size), end_of_stream) {
            Some(action) => action,
            None => self.body(side, Some(size), end_of_stream),
        };
        self.resume();
        action
    }

    pub fn trailers(&mut self, side: Body) -> Action {
        let action = match self.while_parked(side, None, true) {
            Some(action) => action,
            None if side == Body::Response || self.judge_trailers() => self.body(side, None, true),
            None => self.turn_away(Obstacle::Unreadable),
        };
        self.resume();
        action
    }

    pub fn response_headers(&mut self, end_of_stream: bool) -> Action {
        if let Some(parked) = &mut self.parked {
            parked.response_ends = Some(end_of_stream);
            return Action::PauseAll;
        }
        if let Some(comparison) = &mut self.judges.comparison {
            comparison.response_headers(end_of_stream);
        }
        let Some(exchange) = &mut self.judges.exchange else {
            return Action::Continue;
        };
        let headers = exchange
            .reads_response()
            .then(|| HeaderMap::Response.read().ok());
        let headers = headers.flatten().unwrap_or_default();
        self.response.expect(exchange.chosen(), &headers);
        let step = self
            .response
            .for_headers(exchange.response_headers(&headers, end_of_stream));
        self.act(step, Body::Response)
    }

    /// The request is over. What is still parked has had no verdict, and goes nowhere.
    pub fn end(&mut self) {
        if let Some(parked) = self.parked.take() {
            self.judges.exchange = parked.give_up();
        }
        self.end_comparison();
        if let Some(mut exchange) = self.judges.exchange.take() {
            self.report(&mut exchange);
        }
    }

    fn holder(&mut self, side: Body) -> &mut Holder {
        match side {
            Body::Request => &mut self.request,
            Body::Response => &mut self.response,
        }
    }

    /// False if they cannot be read.
    fn judge_trailers(&mut self) -> bool {
        if !self.judges.want(Body::Request) {
            return true;
        }
        let Ok(trailers) = HeaderMap::RequestTrailers.read() else {
            return false;
        };
        let trailers = trailers.to_vec();
        if let Some(exchange) = &mut self.judges.exchange {
            exchange.request_trailers(&trailers);
        }
        if let Some(comparison) = &mut self.judges.comparison {
            comparison.request_trailers(&trailers);
        }
        true
    }

    /// `size` is `None` for trailers, with which no body callback has the end of the stream.
    fn body(&mut self, side: Body, size: Option<usize>, end_of_stream: bool) -> Action {
        let arrived = self.holder(side).arrive(size, end_of_stream);
        if !self.judges.want(side) {
            return self.settle(side, Step::Release, size.is_some());
        }
        let outlook = parked::Outlook::of(&self.judges, side, arrived);
        let taken = mem::take(&mut self.holder(side).taken);
        let mut job = Job::new(mem::take(&mut self.judges), side, taken, arrived);
        let (judges, step) = match job.run(outlook.weight, || schedule::first_turn(outlook.weight))
        {
            Some(verdict) => verdict,
            None if !outlook.may_lose_trailers && self.holder(side).can_park() => {
                return self.park(job, side, outlook, size.is_some());
            }
            None => job.finish(),
        };
        (self.judges, self.holder(side).taken) = (judges, mem::take(&mut *job.bytes()));
        self.settle(side, step, size.is_some())
    }

    /// Does with the bytes that wait what `step` says.
    fn settle(&mut self, side: Body, step: Step, has_chunk: bool) -> Action {
        let (refused, holder) = (self.refused, self.holder(side));
        let is_held = step == Step::Hold;
        let outcome = match step {
            Step::Hold => holder.hold(),
            // After a refusal, what was taken goes nowhere.
            Step::Release if !refused => holder.release(has_chunk).map(|()| step),
            _ => {
                *holder = Holder::new(side);
                Ok(step)
            }
        };
        if let (Body::Request, Ok(Step::Release), true) = (side, &outcome, is_held)
            && let Some(exchange) = &self.judges.exchange
        {
            self.request.send_ahead(exchange);
        }
        match outcome {
            Ok(step) => self.act(step, side),
            Err(Stranded) => self.strand(side),
        }
    }

    fn strand(&mut self, side: Body) -> Action {
        self.turn_away(match side {
            Body::Request => Obstacle::RequestTrailers,
            Body::Response => Obstacle::ResponseTrailers,
        })
    }

    fn turn_away(&mut self, obstacle: Obstacle) -> Action {
        self.refused = true;
        if let Some(mut exchange) = self.judges.exchange.take() {
            self.report(&mut exchange);
        }
        if matches!(obstacle, Obstacle::AmbiguousUrl) {
            self.end_comparison();
        }
        self.judges.comparison = None;
        report::turn_away(obstacle);
        Action::Pause
    }

    fn act(&mut self, step: Step, side: Body) -> Action {
        if let Some(mut exchange) = self
            .judges
            .exchange
            .take_if(|exchange| exchange.is_decided())
        {
            let request_id = self.report(&mut exchange);
            if let Step::Refuse(status) = step {
                self.refused = true;
                self.end_comparison();
                if side == Body::Response {
                    report::spare_client();
                }
                report::refuse(status, exchange.location(), &request_id);
            }
        }
        match step {
            // After a refusal, the response is our own, and the request must go no further.
            Step::Release if !self.refused || side == Body::Response => Action::Continue,
            _ => Action::Pause,
        }
    }

    fn end_comparison(&mut self) {
        if let Some(comparison) = self.judges.comparison.take() {
            comparison.end(self.refused);
        }
    }

    /// Logs and counts the request if it had findings, and returns the id that it was logged under.
    fn report(&self, exchange: &mut Exchange) -> String {
        exchange.finish();
        report::event(
            exchange,
            self.policy.as_ref().map_or(0, |policy| policy.version),
        )
    }
}
