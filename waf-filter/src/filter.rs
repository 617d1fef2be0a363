//! One request's callbacks.

use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use redan_engine::request::Request;
use redan_engine::{Exchange, Step};
use redan_filter_support::{Body, HeaderMap, note_response_rules};

use crate::holder::{Holder, Stranded};
use crate::host::Envoy;
use crate::policy::{Admission, BUDGET, Policy};
use crate::report::{self, Obstacle};
use crate::trial::Comparison;

pub struct Filter {
    policy: Option<Rc<Policy>>,
    /// `None` before the headers, and after the request has been reported.
    exchange: Option<Exchange>,
    request: Holder,
    response: Holder,
    refused: bool,
    /// During a roll-out, until the request has its verdict.
    comparison: Option<Box<Comparison>>,
}

impl Filter {
    pub fn new(policy: Option<Rc<Policy>>) -> Self {
        Self {
            policy,
            exchange: None,
            request: Holder::new(Body::Request),
            response: Holder::new(Body::Response),
            refused: false,
            comparison: None,
        }
    }

    /// `size` is `None` for trailers, with which no body callback has the end of the stream.
    fn body(&mut self, side: Body, size: Option<usize>, end_of_stream: bool) -> Action {
        let holder = match side {
            Body::Request => &mut self.request,
            Body::Response => &mut self.response,
        };
        let (held, ended) = holder.arrive(size, end_of_stream);
        let read = |range| holder.read(range);
        let step = match (&mut self.exchange, side) {
            (None, _) => Step::Release,
            (Some(exchange), Body::Request) => exchange.request_body(held, ended, read),
            (Some(exchange), Body::Response) => exchange.response_body(held, ended, read),
        };
        if let Some(comparison) = &mut self.comparison {
            comparison.body(side, (held, ended), read, step);
        }
        let outcome = match step {
            Step::Hold => holder.hold(),
            // After a refusal, what was taken goes nowhere.
            Step::Release if !self.refused => holder.release(size.is_some()).map(|()| step),
            _ => {
                *holder = Holder::new(side);
                Ok(step)
            }
        };
        match outcome {
            Ok(step) => self.act(step, side),
            Err(Stranded) => self.turn_away(match side {
                Body::Request => Obstacle::RequestTrailers,
                Body::Response => Obstacle::ResponseTrailers,
            }),
        }
    }

    fn turn_away(&mut self, obstacle: Obstacle) -> Action {
        self.refused = true;
        if let Some(mut exchange) = self.exchange.take() {
            self.report(&mut exchange);
        }
        if matches!(obstacle, Obstacle::AmbiguousUrl) {
            self.end_comparison();
        }
        self.comparison = None;
        report::turn_away(obstacle);
        Action::Pause
    }

    fn act(&mut self, step: Step, side: Body) -> Action {
        if let Some(mut exchange) = self.exchange.take_if(|exchange| exchange.is_decided()) {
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
        if let Some(comparison) = self.comparison.take() {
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

impl Context for Filter {}

impl HttpContext for Filter {
    fn on_http_request_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        // What could not be read cannot be passed as inspected.
        let (Some(policy), Ok(headers)) = (&self.policy, HeaderMap::Request.read()) else {
            return self.turn_away(Obstacle::Unreadable);
        };
        self.comparison = (policy.trial.as_ref())
            .map(|trial| Box::new(Comparison::begin(trial, &headers, end_of_stream)));
        let chosen = match policy.admit(&headers) {
            Admission::Inspect(chosen) => chosen,
            Admission::Off => return Action::Continue,
            Admission::Ambiguous => return self.turn_away(Obstacle::AmbiguousUrl),
        };
        if !end_of_stream {
            self.request.expect(&chosen, &headers);
        }
        let request = Request::from_headers(&headers);
        let exchange = BUDGET
            .with(|budget| Exchange::new(chosen, request, budget, Box::new(Envoy::Enforcing)));
        let exchange = self.exchange.insert(exchange);
        if exchange.reads_response() {
            let _ = note_response_rules();
        }
        let step = match self
            .request
            .for_headers(exchange.request_headers(end_of_stream))
        {
            Step::Release if !end_of_stream => exchange.headers_go_ahead(),
            step => step,
        };
        self.act(step, Body::Request)
    }

    fn on_http_request_body(&mut self, held: usize, end_of_stream: bool) -> Action {
        self.body(Body::Request, Some(held), end_of_stream)
    }

    fn on_http_request_trailers(&mut self, _: usize) -> Action {
        if self.exchange.is_some() || self.comparison.is_some() {
            let Ok(trailers) = HeaderMap::RequestTrailers.read() else {
                return self.turn_away(Obstacle::Unreadable);
            };
            let trailers = trailers.to_vec();
            if let Some(exchange) = &mut self.exchange {
                exchange.request_trailers(&trailers);
            }
            if let Some(comparison) = &mut self.comparison {
                comparison.request_trailers(&trailers);
            }
        }
        self.body(Body::Request, None, true)
    }

    fn on_http_response_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        if let Some(comparison) = &mut self.comparison {
            comparison.response_headers(end_of_stream);
        }
        let Some(exchange) = &mut self.exchange else {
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

    fn on_http_response_body(&mut self, held: usize, end_of_stream: bool) -> Action {
        self.body(Body::Response, Some(held), end_of_stream)
    }

    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        self.body(Body::Response, None, true)
    }

    fn on_log(&mut self) {
        self.end_comparison();
        if let Some(mut exchange) = self.exchange.take() {
            self.report(&mut exchange);
        }
    }
}
