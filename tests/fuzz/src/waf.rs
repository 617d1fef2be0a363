//! Takes a message through a plan as the filter does.

use std::sync::Arc;

use redan_compiler::{Files, Policy};
use redan_engine::plan::{Chosen, Selection};
use redan_engine::request::Request;
use redan_engine::{AuditRecord, Budget, Decision, Exchange, Finding, Offline, Origin, Plan};
use redan_routing::Facts;

use crate::input::Message;

/// What must not depend on how a plan was compiled, or a body was cut.
#[derive(Debug, PartialEq)]
pub struct Verdict {
    pub refused: Option<u16>,
    pub findings: Vec<Finding>,
}

/// No rule that the fuzzer writes may read this machine's files.
pub struct NoFiles;

impl Files for NoFiles {
    fn read(&mut self, _: &str) -> std::io::Result<String> {
        Err(std::io::ErrorKind::NotFound.into())
    }

    fn list(&mut self, _: &str) -> std::io::Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// The plan that ships, by way of its bundle, and the one that runs every rule on every value.
pub fn both_plans(policy: &Policy, files: &mut dyn Files) -> Option<[Arc<Plan>; 2]> {
    let bundle = redan_compiler::compile_from(policy, files).ok()?.bundle;
    let fast = redan_compiler::load(&bundle).expect("a compiled bundle loads");
    let plain = redan_compiler::plain_plan(policy, files).expect("the plain plan compiles too");
    Some([fast.plan, plain].map(Arc::new))
}

pub fn facts<'a>(request: &Message<'a>) -> Facts<'a> {
    Facts {
        route: request.header("route"),
        metadata: &|_, key| Some(key.into()),
        authority: request.header(":authority"),
        target: request.header(":path"),
    }
}

/// The body arrives in pieces of this size. `None` if no profile is for the request.
pub fn judge(
    plan: &Arc<Plan>,
    request: &Message,
    response: &Message,
    piece: usize,
) -> Option<Verdict> {
    let Selection::Inspect(binding) = plan.choose(&facts(request)) else {
        return None;
    };
    let mut exchange = Exchange::new(
        Chosen::new(plan, binding)?,
        Request::from_headers(request.headers.iter().copied()),
        &Budget::default(),
        Box::new(Offline::default()),
    );
    let refused = send(&mut exchange, request.body, piece)
        .or_else(|| exchange.run_response(response.headers.iter().copied(), response.body));
    exchange.finish();
    check_audit(&exchange);
    Some(Verdict {
        refused,
        findings: exchange.findings().to_vec(),
    })
}

fn send(exchange: &mut Exchange, body: &[u8], piece: usize) -> Option<u16> {
    let mut step = exchange.request_headers(body.is_empty(), true);
    let (mut released, mut arrived) = (0, 0);
    while step.refusal().is_none() && arrived < body.len() {
        arrived = arrived.saturating_add(piece).min(body.len());
        let held = &body[released..arrived];
        step = exchange.request_body(held.len(), arrived == body.len(), |part| {
            held[part].to_vec()
        });
        if step == Decision::Release {
            released = arrived;
        }
    }
    assert_ne!(
        step,
        Decision::Hold,
        "a complete request would wait for ever"
    );
    step.refusal()
}

fn check_audit(exchange: &Exchange) {
    let Some(outcome) = exchange.outcome() else {
        return;
    };
    let origin = Origin {
        client: b"127.0.0.1:1",
        route: b"",
        request_id: "1",
        policy_version: 1,
        unix_millis: 0,
    };
    let line = AuditRecord::new(exchange, outcome, origin).to_line();
    assert!(!line.contains(char::is_control), "{line:?}");
}
