//! Runs the engine in this process.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Context;
use redan_engine::plan::Chosen;
use redan_engine::request::Request;
use redan_engine::{Budget, Exchange, Offline, Plan, Step};

use super::check::{Match, Observed};
use super::{ROUTE, Waf, origin};
use crate::http1::admission::{self, Admitted, Refusal};
use crate::http1::{Headers, Response};

pub struct InProcess {
    plan: Arc<Plan>,
    /// Its collections last for the whole run, as they do in Envoy.
    host: Offline,
}

impl InProcess {
    pub fn new(bundle: &[u8]) -> anyhow::Result<Self> {
        Ok(Self {
            plan: Arc::new(redan_compiler::load(bundle)?.plan),
            host: Offline::default(),
        })
    }

    fn begin(&self, request: &Admitted) -> anyhow::Result<Exchange> {
        let binding = self.plan.route(ROUTE.as_bytes());
        let chosen = binding.and_then(|binding| Chosen::new(&self.plan, binding));
        let host = Offline {
            protocol: request.protocol.into(),
            now: SystemTime::UNIX_EPOCH.elapsed()?,
            ..self.host.clone()
        };
        Ok(Exchange::new(
            chosen.context("the policy lacks the profile")?,
            Request::from_headers(pairs(&request.headers)),
            &Budget::default(),
            Box::new(host),
        ))
    }
}

impl Waf for InProcess {
    fn send(&mut self, request: &[u8], planned: Option<Response>) -> anyhow::Result<Observed> {
        let request = match admission::admit(request) {
            Ok(request) => request,
            Err(refusal) => return Ok(refused(refusal, Vec::new())),
        };
        let mut exchange = self.begin(&request)?;
        let response = respond(&mut exchange, &request, planned);
        exchange.finish();
        // By way of the audit record's form, so that both kinds of run see the same.
        let matches = serde_json::from_value(serde_json::to_value(exchange.findings())?)?;
        Ok(match response {
            None => refused(Refusal::incomplete(), matches),
            Some(_) => Observed {
                response,
                envoy: None,
                matches,
            },
        })
    }
}

fn respond(
    exchange: &mut Exchange,
    request: &Admitted,
    planned: Option<Response>,
) -> Option<Response> {
    let Some(body) = &request.body else {
        return match exchange.request_headers(false) {
            Step::Refuse(status) => Some(blocked(status)),
            _ => None,
        };
    };
    if let Some(status) = exchange.run_request(body) {
        return Some(blocked(status));
    }
    let response = origin::answer(&request.method, &request.target, body, planned);
    let mut headers = vec![(":status".to_owned(), response.status.to_string().into())];
    headers.extend(response.headers.clone());
    let refusal = exchange.run_response(pairs(&headers), &response.body);
    Some(refusal.map_or(response, blocked))
}

fn pairs(headers: &Headers) -> impl Iterator<Item = (&[u8], &[u8])> {
    (headers.iter()).map(|(name, value)| (name.as_bytes(), value.as_slice()))
}

fn blocked(status: u16) -> Response {
    Response {
        status,
        headers: vec![("content-type".into(), "application/json".into())],
        body: "{\"error\":\"request blocked\",\"request_id\":\"\"}\n".into(),
    }
}

fn refused(refusal: Refusal, matches: Vec<Match>) -> Observed {
    Observed {
        response: refusal.status.map(Response::empty),
        envoy: Some(format!("simulated: {}", refusal.cause)),
        matches,
    }
}
