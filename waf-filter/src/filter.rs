//! One request's callbacks.

use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;
use redan_engine::request::Request;
use redan_engine::{Exchange, Outcome, Step};
use redan_filter_support::{Body, HeaderMap, Property};

use crate::policy::{BUDGET, Policy};
use crate::report;

pub struct Filter {
    policy: Option<Rc<Policy>>,
    /// `None` before the headers, and after the request has been reported.
    exchange: Option<Exchange>,
    /// Body bytes that wait in the host.
    held: usize,
    refused: bool,
}

impl Filter {
    pub fn new(policy: Option<Rc<Policy>>) -> Self {
        Self {
            policy,
            exchange: None,
            held: 0,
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
        Some(BUDGET.with(|budget| Exchange::new(chosen, request, budget)))
    }

    fn body(&mut self, held: usize, end_of_stream: bool) -> Action {
        let read = |range| Body::Request.read(range).unwrap_or_default();
        let exchange = self.exchange.as_mut();
        let step = exchange.map_or(Step::Release, |e| e.request_body(held, end_of_stream, read));
        self.held = if step == Step::Hold { held } else { 0 };
        self.act(step)
    }

    fn act(&mut self, step: Step) -> Action {
        let outcome = self.exchange.as_ref().and_then(Exchange::outcome);
        if matches!(outcome, Some(Outcome::Block | Outcome::Shadow)) {
            let request_id = self.report();
            if let Step::Refuse(status) = step {
                self.refuse(status, &request_id);
            }
        }
        match step {
            Step::Release if !self.refused => Action::Continue,
            _ => Action::Pause,
        }
    }

    fn refuse(&mut self, status: u16, request_id: &str) {
        self.refused = true;
        report::refuse(status, request_id);
    }

    /// Logs and counts the request if it had findings, and returns the id that it was logged under.
    fn report(&mut self) -> String {
        match (self.exchange.take(), &self.policy) {
            (Some(exchange), Some(policy)) => report::event(&exchange, policy.version),
            _ => String::new(),
        }
    }
}

impl Context for Filter {}

impl HttpContext for Filter {
    fn on_http_request_headers(&mut self, _: usize, end_of_stream: bool) -> Action {
        self.exchange = self.begin();
        let Some(exchange) = &mut self.exchange else {
            // What could not be read cannot be passed as inspected.
            self.refuse(500, "");
            return Action::Pause;
        };
        let step = exchange.request_headers(end_of_stream);
        self.act(step)
    }

    fn on_http_request_body(&mut self, held: usize, end_of_stream: bool) -> Action {
        self.body(held, end_of_stream)
    }

    /// With trailers, no body callback has the end of the stream.
    fn on_http_request_trailers(&mut self, _: usize) -> Action {
        self.body(self.held, true)
    }

    fn on_http_response_headers(&mut self, _: usize, _: bool) -> Action {
        if let Some(exchange) = self.exchange.as_mut().filter(|e| e.awaits_tunnel()) {
            let status = HeaderMap::Response.get(":status").unwrap_or_default();
            let status = str::from_utf8(&status)
                .ok()
                .and_then(|text| text.parse().ok());
            exchange.response_status(status.unwrap_or_default());
        }
        Action::Continue
    }

    fn on_log(&mut self) {
        self.report();
    }
}
