//! Gates, signatures and SecLang rules over one request. [`Exchange`](crate::Exchange) decides when
//! each part runs.

mod anomaly;
mod body;
mod custom;
mod rehearsal;
mod signatures;

pub(crate) use body::BodyKind;

use crate::body::Fault;
use crate::evaluator::{Context, Transaction};
use crate::finding::{Findings, Gate};
use crate::host::Host;
use crate::plan::{Challenge, Chosen, Proof};
use crate::request::{Place, Request};
use crate::{mask, turns};

#[derive(Debug)]
pub(crate) struct Inspection {
    pub chosen: Chosen,
    pub request: Request,
    pub proof: Option<Proof>,
    /// What a custom rule has asked for, and `proof` does not meet.
    pub due_challenge: Option<Challenge>,
    pub findings: Findings,
    pub host: Box<dyn Host + Send>,
    /// Present once phase 1 has run, if the profile has rules.
    pub transaction: Option<Box<Transaction>>,
    /// Gates that wait until the rules have seen the body.
    deferred: Vec<(Gate, &'static str)>,
    /// Compressed bytes so far, and what they inflated to. The ratio holds for their totals, or
    /// each message of a stream would get the free expansion anew.
    pub expansion: (u64, u64),
    /// The profile's limits, unless the route or a preset sets another size for this request.
    pub max_body: u64,
    pub inspect_limit: usize,
}

impl Inspection {
    pub fn new(chosen: Chosen, request: Request, host: Box<dyn Host + Send>) -> Self {
        Self {
            findings: Findings::new(chosen.binding().shadow),
            max_body: chosen.profile().max_body,
            inspect_limit: chosen.profile().inspect_limit as usize,
            chosen,
            request,
            host,
            proof: None,
            due_challenge: None,
            transaction: None,
            deferred: Vec::new(),
            expansion: (0, 0),
        }
    }

    pub fn refusal(&self) -> Option<u16> {
        self.findings.refusal
    }

    pub fn head(&mut self, has_body: bool) {
        if has_body {
            self.settle_body_limits();
        }
        if self.chosen.profile().model.is_some() {
            turns::finish(self.score(0));
        }
        self.run_custom_rules();
        if self.chosen.program().is_some() && self.refusal().is_none() {
            let processor = self.declared_format().0.processor();
            self.transaction = self
                .context()
                .map(|mut cx| Box::new(Transaction::begin(&mut cx, processor, has_body)));
        }
        turns::finish(self.scan(0, Place::Path));
    }

    fn context(&mut self) -> Option<Context<'_>> {
        Some(Context {
            chosen: &self.chosen,
            book: &self.chosen.plan().rulebook,
            program: self.chosen.program()?,
            request: &mut self.request,
            host: &*self.host,
            findings: &mut self.findings,
        })
    }

    /// As [`Self::with_rules`], for work in turns.
    pub async fn await_rules<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Transaction, &mut Context<'_>) -> T,
    ) -> Option<T> {
        let mut transaction = self.transaction.take()?;
        let result = work(&mut transaction, &mut self.context()?).await;
        self.transaction = Some(transaction);
        Some(result)
    }

    /// Lets `work` take the rules a step further. `None` if the profile has no rules.
    pub fn with_rules<T>(
        &mut self,
        work: impl FnOnce(&mut Transaction, &mut Context<'_>) -> T,
    ) -> Option<T> {
        let mut transaction = self.transaction.take()?;
        let result = self.context().map(|mut cx| work(&mut transaction, &mut cx));
        self.transaction = Some(transaction);
        result
    }

    /// Runs phase 2 without a body, unless it has run.
    pub fn end_request(&mut self) {
        if self.refusal().is_none()
            && self
                .transaction
                .as_ref()
                .is_some_and(|rules| rules.phase < 2)
        {
            self.with_rules(|rules, cx| turns::finish(rules.request_body(cx, None)));
        }
        self.apply_deferred();
    }

    /// Records a gate over the whole request, once.
    pub fn gate(&mut self, gate: Gate, reason: &'static str) {
        match self.transaction {
            Some(_) if gate.is_about_reading() => self.deferred.push((gate, reason)),
            _ => self.apply(gate, reason),
        }
    }

    pub fn fault(&mut self, fault: Fault) {
        self.gate(Gate::for_fault(fault), fault.reason());
    }

    fn apply_deferred(&mut self) {
        for (gate, reason) in std::mem::take(&mut self.deferred) {
            if self.refusal().is_none() {
                self.apply(gate, reason);
            }
        }
    }

    fn apply(&mut self, gate: Gate, reason: &str) {
        if self.findings.has(gate.id()) {
            return;
        }
        let header = match gate {
            Gate::ContentType => "content-type",
            Gate::BodyEncoding if self.request.header("content-encoding").is_some() => {
                "content-encoding"
            }
            Gate::BodyEncoding => "content-type",
            _ => "",
        };
        self.findings.add(match self.request.header(header) {
            Some(value) => gate.finding(&format!("{reason}: {}", mask::tokens(value, 100))),
            None => gate.finding(reason),
        });
        // Where rules alone read the body, what becomes of an unreadable one follows them.
        let rules = self.transaction.as_ref().filter(|_| {
            (gate.is_about_reading() || gate == Gate::InspectionLimit) && !self.scans()
        });
        let rules_judge = self
            .chosen
            .program()
            .is_some_and(|program| program.judges_body_errors);
        match (gate.status(self.chosen.profile()), rules) {
            (_, Some(_)) if rules_judge && gate == Gate::BodyMalformed => {}
            (Some(status), Some(rules)) if !rules.enforces() => self.findings.would_refuse(status),
            (Some(status), _) if gate.is_about_reading() => self.findings.refuse(status, None),
            (Some(status), _) => self.findings.stop(status),
            (None, _) => {}
        }
    }
}
