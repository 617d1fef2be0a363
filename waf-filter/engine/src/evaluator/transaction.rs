//! One request's way through the five phases.

use std::mem::take;

use super::candidates::Candidates;
use super::evaluate::{Evaluator, Scratch};
use super::facts::{Context, Facts};
use super::state::State;
use super::tables::{BodyReport, Entry};
use super::viewer::Viewer;
use crate::body::{self, Extent, Fault, coding};
use crate::finding::Gate;
use crate::request::Span;
use crate::seclang::{Mode, Processor, Rulebook, Source};
use crate::turns;

/// With a shorter body, no rule takes long enough to be worth interrupting.
const MAX_LIGHT_LEN: usize = 4 << 10;

#[derive(Debug)]
pub(crate) struct Transaction {
    facts: Facts,
    state: State,
    /// The state after phase 1, in a stream whose every message gets its own phase 2.
    restart: Option<State>,
    scratch: Scratch,
    /// The body has entries, and phase 2 has not run on them. It never does after a refusal.
    has_unscreened_body: bool,
    /// The last phase that ran.
    pub phase: u8,
}

impl Transaction {
    /// Runs phase 1.
    pub fn begin(cx: &mut Context<'_>, processor: Option<Processor>, has_body: bool) -> Self {
        let mut transaction = Self {
            facts: Facts {
                candidates: Candidates::new(cx.book.operators.len()),
                ..Facts::default()
            },
            state: State::new(&cx.program.settings, cx.book.slots.len()),
            restart: None,
            scratch: Scratch::default(),
            has_unscreened_body: false,
            phase: 0,
        };
        transaction.state.processor = processor;
        if transaction.runs(1) {
            transaction.facts.tables.add_head(
                cx.request,
                cx.chosen.plan(),
                &cx.host.protocol(),
                has_body,
            );
            turns::finish(transaction.run(cx, 1));
        }
        transaction
    }

    /// Makes each later phase 2 start from here.
    pub fn expect_stream(&mut self) {
        self.restart.get_or_insert_with(|| self.state.clone());
    }

    pub fn is_stream(&self) -> bool {
        self.restart.is_some()
    }

    fn runs(&self, phase: u8) -> bool {
        self.state.mode != Mode::Off && phase > self.state.allowed_through
    }

    /// Whether the rules would refuse a request now.
    pub fn enforces(&self) -> bool {
        self.state.mode == Mode::On && self.state.allowed_through < 2
    }

    pub fn wants_request_body(&self) -> bool {
        let state = self.restart.as_ref().unwrap_or(&self.state);
        state.request_body && state.mode != Mode::Off && state.allowed_through < 2
    }

    pub fn processor(&self) -> Option<Processor> {
        self.state.processor
    }

    /// Gives `REQUEST_BODY` its value where it is known that no byte comes.
    pub fn note_empty_body(&mut self) {
        if self.phase < 2 && self.wants_request_body() && !self.is_stream() {
            self.facts.tables.add_single(Source::Body, Span::default());
            self.has_unscreened_body = true;
        }
    }

    /// Runs phase 2 on the request's body fields, or without a body. Returns the size of the body
    /// outside its files.
    pub async fn request_body(
        &mut self,
        cx: &mut Context<'_>,
        report: Option<BodyReport>,
    ) -> Result<u64, Fault> {
        if let Some(restart) = &self.restart {
            self.state.clone_from(restart);
        }
        self.facts.tables.file_bytes = 0;
        if let Some(report) = report {
            self.has_unscreened_body = true;
            let omitted: u64 = cx.request.omitted.iter().sum();
            self.facts.body_len = cx.request.body.len() as u64 + omitted;
            self.facts
                .tables
                .add_body(cx.request, self.state.processor, report)
                .await?;
        }
        self.facts.is_heavy = cx.request.body.len() > MAX_LIGHT_LEN;
        self.run(cx, 2).await;
        Ok((self.facts.body_len).saturating_sub(self.facts.tables.file_bytes))
    }

    /// Runs phase 2 on what has arrived, and leaves no trace of it in the variables.
    pub async fn rehearse(
        &mut self,
        cx: &mut Context<'_>,
        body: Option<BodyReport>,
    ) -> Result<(), Fault> {
        let (state, phase) = (self.state.clone(), self.phase);
        self.state.rehearsing = true;
        let ran = self.request_body(cx, body).await;
        if body.is_some() {
            self.drop_body();
        }
        (self.state, self.phase) = (state, phase);
        ran.map(drop)
    }

    /// Forgets the entries of the body, whose bytes are about to go.
    pub fn drop_body(&mut self) {
        self.facts.tables.drop_body();
        self.scratch = Scratch::default();
    }

    /// Runs phase 3, and says whether phase 4 is to wait for the body.
    pub fn response_headers<'h>(
        &mut self,
        cx: &mut Context<'_>,
        headers: impl IntoIterator<Item = (&'h [u8], &'h [u8])>,
    ) -> bool {
        for (name, value) in headers {
            match name {
                b":status" => {
                    self.facts.status = str::from_utf8(value).ok().and_then(|s| s.parse().ok())
                }
                _ => self
                    .facts
                    .tables
                    .add_copy(Source::ResponseHeaders, cx.request, name, value),
            }
        }
        turns::finish(self.run(cx, 3));
        let media = self.facts.response_type(cx.request).unwrap_or_default();
        let mut types = cx.program.settings.response_types.iter();
        self.runs(4)
            && self.state.response_body
            && self.facts.status != Some(101)
            && types.any(|known| known.as_bytes().eq_ignore_ascii_case(media))
    }

    /// Runs phase 4, with the body if it was to be read.
    pub async fn response_body(
        &mut self,
        cx: &mut Context<'_>,
        body: Option<&[u8]>,
        extent: Extent,
        mut is_too_large: bool,
    ) {
        let (profile, enforced) = (cx.chosen.profile(), self.state.mode == Mode::On);
        if let Some(body) = body {
            let inflated = self.inflate_response(cx, body, extent).await;
            let text = match &inflated {
                Ok(Some((inflated, has_more))) => {
                    is_too_large |= has_more;
                    inflated
                }
                // Text under a label such as `Content-Encoding: UTF-8` reaches the client as it is.
                Err(fault) if cx.program.reads_response_body && body::looks_binary(body) => {
                    let (gate, reason) = (Gate::ResponseEncoding, fault.reason());
                    cx.findings.stop_rules(gate, reason, profile, enforced);
                    body
                }
                _ => body,
            };
            self.facts.is_heavy |= text.len() > MAX_LIGHT_LEN;
            (self.facts.tables).add_copy(Source::ResponseBody, cx.request, b"", text);
        }
        if is_too_large && cx.program.settings.rejects_large_response {
            let reason = "larger than SecResponseBodyLimit";
            cx.findings
                .stop_rules(Gate::ResponseSize, reason, profile, enforced);
        }
        self.facts.response_is_truncated = is_too_large || extent == Extent::Prefix;
        if cx.findings.refusal.is_none() {
            self.run(cx, 4).await;
        }
    }

    /// Undoes the response's coding, and empties its header, on which rule sets skip their checks.
    /// Also says whether it inflates past the limit.
    async fn inflate_response(
        &mut self,
        cx: &Context<'_>,
        body: &[u8],
        extent: Extent,
    ) -> Result<Option<(Vec<u8>, bool)>, Fault> {
        let range = self.facts.tables.range(Source::ResponseHeaders);
        let headers = self.facts.tables.entries.get_mut(range).unwrap_or_default();
        let is_coding = |header: &&mut Entry| cx.request.bytes(header.name) == b"content-encoding";
        let labels = Vec::from_iter(headers.iter_mut().filter(is_coding));
        let codings = coding::parse(labels.iter().map(|label| cx.request.bytes(label.value)))?;
        if codings.is_empty() || body.is_empty() {
            return Ok(None);
        }
        let limit = cx.program.settings.response_limit as usize;
        let inflated = match coding::decode(body.to_vec(), &codings, extent, limit).await {
            (inflated, Ok(())) => (inflated, false),
            (inflated, Err(Fault::Expansion)) => (inflated, true),
            (_, Err(fault)) => return Err(fault),
        };
        labels
            .into_iter()
            .for_each(|label| label.value = Span::default());
        Viewer::with(|viewer| self.facts.screen(cx, 3, viewer));
        Ok(Some(inflated))
    }

    pub async fn run(&mut self, cx: &mut Context<'_>, phase: u8) {
        self.phase = phase;
        let instructions = cx
            .program
            .phases
            .get(usize::from(phase) - 1)
            .filter(|_| self.runs(phase));
        if take(&mut self.has_unscreened_body) && phase > 2 && cx.program.keeps_body {
            Box::pin(self.facts.screen_body(cx, 2)).await;
        }
        match self.facts.is_heavy && phase.is_multiple_of(2) {
            true => Box::pin(self.facts.screen_body(cx, phase)).await,
            false => Viewer::with(|viewer| self.facts.screen(cx, phase, viewer)),
        }
        let mut evaluator = Evaluator {
            chosen: cx.chosen,
            book: cx.book,
            program: cx.program,
            request: cx.request,
            host: cx.host,
            facts: &self.facts,
            state: &mut self.state,
            scratch: &mut self.scratch,
            findings: cx.findings,
            phase,
        };
        evaluator.run(instructions.map_or(&[], Vec::as_slice)).await;
    }

    pub fn variable(&self, book: &Rulebook, name: &str) -> Option<Vec<u8>> {
        let name = name.to_ascii_lowercase();
        let value = match book.slot(name.as_bytes()) {
            Some(slot) => Some(self.state.slot(book, slot as u32)),
            None => self.state.named.get(name.as_bytes()),
        };
        value
            .filter(|value| value.is_set())
            .map(|value| value.bytes().into_owned())
    }
}
