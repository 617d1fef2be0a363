//! Runs the WAF filter in this process.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Context;
use redan_engine::Plan;
use redan_filter_api::{Action, Direction, MemoryStore, Reply};
use redan_memory_host::{Environment, Session};
use redan_waf_filter::{Filter, Policy, Retain};

use super::check::{Match, Observed};
use super::{ROUTE, Waf, origin};
use crate::http1::admission::{self, Admitted, Refusal};
use crate::http1::{Headers, Response};

pub struct InProcess {
    plan: Arc<Plan>,
    /// Collections last for the whole run, as they do in Envoy.
    store: MemoryStore,
}

impl InProcess {
    pub fn new(bundle: &[u8]) -> anyhow::Result<Self> {
        Ok(Self {
            plan: Arc::new(redan_compiler::load(bundle)?.plan),
            store: MemoryStore::default(),
        })
    }
}

impl Waf for InProcess {
    fn send(&mut self, request: &[u8], planned: Option<Response>) -> anyhow::Result<Observed> {
        let request = match admission::admit(request) {
            Ok(request) => request,
            Err(refusal) => return Ok(refused(refusal, Vec::new())),
        };
        let environment = Environment {
            now: SystemTime::UNIX_EPOCH.elapsed()?,
            store: self.store.clone(),
            ..Environment::new(Ipv4Addr::LOCALHOST.into(), request.protocol, ROUTE)
        };
        let policy = Policy::new(Arc::clone(&self.plan), Retain::Findings);
        let mut session =
            Session::start(policy, environment).context("the filter did not start")?;
        let response = respond(&mut session, &request, planned);
        let exchange = session.finish().into_exchange();
        let exchange = exchange.context("the policy lacks the profile")?;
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

/// `None` while the filter waits for a body that does not come.
fn respond(
    session: &mut Session<Filter>,
    request: &Admitted,
    planned: Option<Response>,
) -> Option<Response> {
    let body = request.body.as_deref();
    if let Action::Reply(reply) = session.send(Direction::Request, pairs(&request.headers), body) {
        return Some(response_of(&reply));
    }
    let response = origin::answer(&request.method, &request.target, body?, planned);
    let mut headers = vec![(":status".to_owned(), response.status.to_string().into())];
    headers.extend(response.headers.clone());
    match session.send(Direction::Response, pairs(&headers), Some(&response.body)) {
        Action::Reply(reply) => Some(response_of(&reply)),
        _ => Some(response),
    }
}

fn pairs(headers: &Headers) -> impl Iterator<Item = (&[u8], &[u8])> {
    (headers.iter()).map(|(name, value)| (name.as_bytes(), value.as_slice()))
}

fn response_of(reply: &Reply) -> Response {
    let owned = |(name, value): (_, &[u8])| (String::from_utf8_lossy(name).into(), value.into());
    Response {
        status: reply.status,
        headers: reply.headers.iter().map(owned).collect(),
        body: reply.body().into(),
    }
}

fn refused(refusal: Refusal, matches: Vec<Match>) -> Observed {
    Observed {
        response: refusal.status.map(Response::empty),
        envoy: Some(format!("simulated: {}", refusal.cause)),
        matches,
    }
}
