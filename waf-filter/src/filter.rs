//! One request's callbacks.

use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use redan_engine::request::Request;
use redan_engine::{Exchange, Step};
use redan_filter_support::{Body, HeaderMap, Property};

use crate::host::Envoy;
use crate::policy::{BUDGET, Policy};
use crate::report;

pub struct Filter {
    policy: Option<Rc<Policy>>,
    /// `None` before the headers, and after the request has been reported.
    exchange: Option<Exchange>,
    /// Bytes of the request's and the response's body that wait in the host.
    held: [usize; 2],
    refused: bool,
}

impl Filter {
    pub fn new(policy: Option<Rc<Policy>>) -> Self {
        Self {
            policy,
            exchange: None,
            held: [0; 2],
            refused: false,
        }
    }

    fn begin(&self) -> Option<Exchange> {
        let policy = self.policy.as_ref()?;
        let route = policy
            .has_routes()
            .then(|| Property::ROUTE_NAME.get())
            .flatten();
        let chosen = policy.admit(&route.unwrap_or_default())?;
        let request = Request::from_headers(&HeaderMap::Request.read().ok()?);
        Some(BUDGET.with(|budget| Exchange::new(chosen, request, budget, Box::new(Envoy))))
    }

    /// `held` is `None` for trailers, with which no body callback has the end of the stream.
    fn body(&mut self, body: Body, held: Option<usize>, end_of_stream: bool) -> Action {
        let [request, response] = &mut self.held;
        let waiting = if body == Body::Request {
            request
        } else {
            response
        };
        let held = held.unwrap_or(*waiting);
        let read = |range| body.read(range).unwrap_or_default();
        let step = match (&mut self.exchange, body) {
            (None, _) => Step::Release,
            (Some(exchange), Body::Request) => exchange.request_body(held, end_of_stream, read),
            (Some(exchange), Body::Response) => exchange.response_body(held, end_of_stream, read),
        };
        *waiting = if step == Step::Hold { held } else { 0 };
        self.act(step, body)
    }

    fn act(&mut self, step: Step, side: Body) -> Action {
        if let Some(mut exchange) = self.exchange.take_if(|exchange| exchange.is_decided()) {
            let request_id = self.report(&mut exchange);
            if let Step::Refuse(status) = step {
                self.refused = true;
                report::refuse(status, exchange.location(), &request_id);
            }
        }
        match step {
            // After a refusal, the response is our own, and the request must go no further.
            Step::Release if !self.refused || side == Body::Response => Action::Continue,
            _ => Action::Pause,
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
        self.exchange = self.begin();
        let Some(exchange) = &mut self.exchange else {
            // What could not be read cannot be passed as inspected.
            self.refused = true;
            report::refuse(500, None, "");
            return Action::Pause;
        };
        if exchange.reads_response() {
            let _ = redan_filter_support::note_response_rules();
        }
        let step = exchange.request_headers(end_of_stream);
        self.act(step, Body::Request)
    }

    fn on_http_request_body(&mut self, held: usize, end_of_stream: bool) -> Action {
        self.body(Body::Request, Some(held), end_of_stream)
    }

    fn on_http_request_trailers(&mut self, _: usize) -> Action {
        self.body(Body::Request, None, true)
    }

    fn on_http_response_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        let Some(exchange) = &mut self.exchange else {
            return Action::Continue;
        };
        let headers = exchange
            .reads_response()
            .then(|| HeaderMap::Response.read().ok());
        let step = exchange.response_headers(&headers.flatten().unwrap_or_default(), end_of_stream);
        self.act(step, Body::Response)
    }

    fn on_http_response_body(&mut self, held: usize, end_of_stream: bool) -> Action {
        self.body(Body::Response, Some(held), end_of_stream)
    }

    fn on_http_response_trailers(&mut self, _: usize) -> Action {
        self.body(Body::Response, None, true)
    }

    fn on_log(&mut self) {
        if let Some(mut exchange) = self.exchange.take() {
            self.report(&mut exchange);
        }
    }
}
