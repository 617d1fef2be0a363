//! One request's way through a profile: what to hold, when to judge, and when to let go.

mod admission;
mod budget;
mod messages;
mod request;
mod response;
mod state;
mod upload;

use std::time::Duration;

pub use budget::Budget;
use budget::Share;
use state::State;

use crate::anomaly::{Anomaly, Features, Observation};
use crate::evidence::{Evidence, Excused};
use crate::finding::{Finding, Gate};
use crate::host::Host;
use crate::inspection::Inspection;
use crate::plan::{Challenge, Chosen, Proof};
use crate::request::Request;
use crate::turns;

/// What the host is to do with the headers or bytes that it has just shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Pass them on, with all that was held.
    Release,
    /// Keep them, and show them again with the next.
    Hold,
    Refuse(u16),
}

impl Decision {
    pub fn refusal(self) -> Option<u16> {
        match self {
            Self::Refuse(status) => Some(status),
            Self::Release | Self::Hold => None,
        }
    }
}

/// What became of a request that had findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Block,
    /// It was refused for want of a proof of work.
    Challenge,
    /// It would have been blocked.
    Shadow,
    /// It passed: its rules only logged, or the profile lets pass what was not inspected.
    Allow,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::Challenge => "challenge",
            Self::Shadow => "shadow",
            Self::Allow => "allow",
        }
    }
}

/// One request and its response under one profile. Show it their parts in order, stop at the first
/// refusal, and call [`Self::finish`] before reading its findings.
#[derive(Debug)]
pub struct Exchange {
    inspection: Inspection,
    state: State,
    share: Share,
    /// Request body bytes that the host has passed on.
    released: u64,
    /// Whether the client asked for a tunnel, which only the response can grant.
    wants_tunnel: bool,
    holds_response: bool,
    /// Whether phase 2 has been tried on the head alone.
    is_rehearsed: bool,
    defers_challenge: bool,
    /// When the body first turned out to come in pieces.
    body_began: Option<Duration>,
}

impl Exchange {
    pub fn new(
        chosen: Chosen,
        request: Request,
        budget: &Budget,
        host: Box<dyn Host + Send>,
    ) -> Self {
        Self {
            inspection: Inspection::new(chosen, request, host),
            state: State::Waiting,
            share: Share::new(budget),
            released: 0,
            wants_tunnel: false,
            holds_response: false,
            is_rehearsed: false,
            defers_challenge: false,
            body_began: None,
        }
    }

    /// Call it before the exchange goes to another thread.
    pub fn leave_stream(&mut self) {
        self.inspection.host.leave_stream();
    }

    /// Judges a request that is all there, and returns the status of its refusal.
    pub fn run_request(&mut self, body: &[u8]) -> Option<u16> {
        let mut decision = self.request_headers(body.is_empty(), true);
        if !body.is_empty() && decision.refusal().is_none() {
            decision = self.request_body(body.len(), true, |range| {
                body.get(range).unwrap_or_default().to_vec()
            });
        }
        decision.refusal()
    }

    /// Judges a response that is all there, and returns the status of its refusal.
    pub fn run_response<'h>(
        &mut self,
        headers: impl IntoIterator<Item = (&'h [u8], &'h [u8])>,
        body: &[u8],
    ) -> Option<u16> {
        let mut decision = self.response_headers(
            headers.into_iter().collect::<Vec<_>>(),
            body.is_empty(),
            true,
        );
        if decision.refusal().is_none() {
            decision = self.response_body(body.len(), true, |range| {
                body.get(range).unwrap_or_default().to_vec()
            });
        }
        decision.refusal()
    }

    /// Runs the last phase of SecLang rules. The findings are complete after it.
    pub fn finish(&mut self) {
        if self.defers_challenge {
            self.inspection.challenge();
        }
        if self.inspection.findings.is_shadow() {
            self.inspection.judge_head_alone();
        }
        if self
            .inspection
            .transaction
            .as_ref()
            .is_some_and(|rules| rules.phase < 5)
        {
            self.inspection
                .with_rules(|rules, cx| turns::finish(rules.run(cx, 5)));
        }
    }

    /// Lets a finding override `decision`.
    fn conclude(&mut self, decision: Decision) -> Decision {
        if self.inspection.due_challenge.is_some() && !self.defers_challenge {
            self.inspection.challenge();
        }
        if self.inspection.findings.held_back.is_some()
            && self.has_read_request()
            && !self
                .chosen()
                .program()
                .is_some_and(|own| own.reads_response)
        {
            self.inspection.findings.end_shadow();
        }
        let Some(status) = self.inspection.refusal() else {
            return decision;
        };
        self.state = State::Done;
        self.holds_response = false;
        self.share.set(0);
        match self.chosen().binding().shadow {
            true => Decision::Release,
            false => Decision::Refuse(status),
        }
    }

    /// Whether a refusal has ended the inspection, in shadow mode too.
    pub fn is_decided(&self) -> bool {
        self.inspection.refusal().is_some()
    }

    /// The status that the client got from us, or would have got.
    pub fn status(&self) -> Option<u16> {
        self.inspection
            .refusal()
            .or(self.inspection.findings.held_back)
    }

    /// Where a rule redirects to. It may hold any bytes of the request.
    pub fn location(&self) -> Option<&[u8]> {
        self.inspection.findings.location.as_deref()
    }

    /// Call it before the request.
    pub fn show_proof(&mut self, proof: Option<Proof>) {
        self.inspection.proof = proof;
    }

    /// Has all of the request inspected as if it had a proof, and a challenge only noted at the end.
    pub fn defer_challenge(&mut self) {
        self.defers_challenge = true;
    }

    /// What the client must do, if that is why it is refused.
    pub fn challenge(&self) -> Option<Challenge> {
        self.inspection.findings.challenge
    }

    /// `None` while there is nothing to report.
    pub fn outcome(&self) -> Option<Outcome> {
        match self.status() {
            Some(_) if self.is_decided() && !self.chosen().binding().shadow => Some(
                self.challenge()
                    .map_or(Outcome::Block, |_| Outcome::Challenge),
            ),
            Some(_) => Some(Outcome::Shadow),
            None => (!self.findings().is_empty()).then_some(Outcome::Allow),
        }
    }

    pub fn findings(&self) -> &[Finding] {
        &self.inspection.findings.list
    }

    /// Makes the exchange remember how each rule matched. Call it before the request.
    pub fn keep_evidence(&mut self) {
        self.inspection.findings.evidence.start();
    }

    /// What lies behind the findings.
    pub fn evidence(&self) -> impl Iterator<Item = &Evidence> {
        let findings = &self.inspection.findings;
        // A chain leaves evidence link by link, also where a later link fails.
        let pieces = findings.evidence.pieces.iter();
        pieces.filter(|piece| findings.has(&piece.rule))
    }

    /// The matches that exclusions have let off, if it keeps evidence.
    pub fn excused(&self) -> &[Excused] {
        &self.inspection.findings.evidence.excused
    }

    /// What the profile's model was shown, and the features of the fields' names, if it keeps evidence.
    pub fn observed(&self) -> &[(Observation, Features)] {
        &self.inspection.findings.evidence.observed
    }

    /// So far, if the profile has a model.
    pub fn anomaly(&self) -> Option<&Anomaly> {
        self.inspection.request.anomaly.as_deref()
    }

    /// The score of the whole request. A body that has hit a limit, or is malformed, may pass unread.
    pub fn final_score(&self) -> Option<u8> {
        let is_whole =
            |gate: &Gate| gate.setting().is_none() || !self.inspection.findings.has(gate.id());
        let is_final = self.has_read_request()
            && (self.findings().is_empty() || Gate::ALL.iter().all(is_whole));
        Some(self.anomaly().filter(|_| is_final)?.score)
    }

    /// Whether no more of the request will be inspected.
    fn has_read_request(&self) -> bool {
        matches!(self.state, State::Passing | State::Done)
    }

    /// The most of this request's body that is held for a verdict.
    pub fn inspect_limit(&self) -> usize {
        self.inspection.inspect_limit
    }

    /// The value of a `TX` variable.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        self.inspection
            .transaction
            .as_ref()?
            .variable(&self.chosen().plan().rulebook, name)
    }

    /// The rules of the findings, each once.
    pub fn rules(&self) -> Vec<&str> {
        let mut rules = Vec::new();
        for finding in self.findings() {
            if !rules.contains(&finding.rule.as_str()) {
                rules.push(finding.rule.as_str());
            }
        }
        rules
    }

    pub fn request(&self) -> &Request {
        &self.inspection.request
    }

    pub fn chosen(&self) -> &Chosen {
        &self.inspection.chosen
    }
}
