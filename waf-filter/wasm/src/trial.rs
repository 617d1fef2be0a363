//! A second policy that judges the same requests during a roll-out, and changes none of them.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use redan_compiler::Problem;
use redan_compiler::staged::{self, TALLY_PROPERTY, Tally};
use redan_engine::request::Request;
use redan_engine::{Budget, Exchange, Outcome, Plan, Step};
use redan_filter_support::{
    Body, HeaderMap, Headers, Metric, Property, note_response_rules, now, set_property,
};

use crate::host::Envoy;
use crate::policy::{Admission, choose};
use crate::report;

/// A worker reports its first requests one by one, so that small counts are exact, and then at
/// most this often.
const REPORT_PERIOD: Duration = Duration::from_millis(200);
const PROMPT_REPORTS: u32 = 1000;

pub struct Trial {
    plan: Arc<Plan>,
    backstop: Option<Arc<Plan>>,
    version: u64,
    enforces_new: bool,
    /// Apart from the enforced policy's, so that copies of bodies turn no request away.
    budget: Budget,
    unreported: Cell<Tally>,
    /// How many reports there have been, and when the last was.
    reported: Cell<(u32, Duration)>,
    /// By whether the old policy blocks, then by whether the new one does.
    counters: [[Metric; 2]; 2],
}

impl Trial {
    pub fn load(trial: &staged::Trial<'_>, backstop: Option<Arc<Plan>>) -> Result<Self, Problem> {
        let loaded = redan_compiler::load(trial.compared)?;
        let counter = |by| Metric::new("redan_waf_compared_total", &[("blocked_by", by)]);
        Ok(Self {
            plan: Arc::new(loaded.plan),
            backstop,
            version: loaded.version,
            enforces_new: trial.enforces_new,
            budget: Budget::default(),
            unreported: Cell::new(Tally::of(trial.token)),
            reported: Cell::default(),
            counters: [["neither", "new"], ["old", "both"]].map(|pair| pair.map(counter)),
        })
    }

    fn count(&self, old_blocks: bool, new_blocks: bool) {
        let [by_none, by_old] = &self.counters;
        let [passed, blocked] = if old_blocks { by_old } else { by_none };
        (if new_blocks { blocked } else { passed }).increment();

        let mut tally = self.unreported.get();
        tally.count(old_blocks, new_blocks);
        let ((reports, last), now) = (self.reported.get(), now().unwrap_or_default());
        if (reports < PROMPT_REPORTS || now.abs_diff(last) >= REPORT_PERIOD)
            && set_property(TALLY_PROPERTY, tally.to_string().as_bytes()).is_ok()
        {
            self.reported.set((reports.saturating_add(1), now));
            tally = Tally::of(tally.token);
        }
        self.unreported.set(tally);
    }
}

/// One request under the compared policy.
pub struct Comparison {
    trial: Rc<Trial>,
    /// `None` if that policy does not inspect it.
    exchange: Option<Exchange>,
    is_ambiguous: bool,
    request: Copy,
    response: Copy,
}

/// The two policies let go of a body at different times, so this one reads from a copy.
#[derive(Default)]
struct Copy {
    bytes: Vec<u8>,
    /// How much of what the enforced policy holds has been copied already.
    seen: usize,
}

impl Comparison {
    pub fn begin(trial: &Rc<Trial>, headers: &Headers, end_of_stream: bool) -> Self {
        let route = Property::ROUTE_NAME.get().unwrap_or_default();
        let admission = choose(
            &trial.plan,
            trial.backstop.as_ref(),
            &route,
            headers,
            || None,
        );
        let mut comparison = Self {
            trial: Rc::clone(trial),
            exchange: None,
            is_ambiguous: matches!(admission, Admission::Ambiguous),
            request: Copy::default(),
            response: Copy::default(),
        };
        if let Admission::Inspect(chosen) = admission {
            let (request, host) = (Request::from_headers(headers), Box::new(Envoy::Comparing));
            let exchange = Exchange::new(chosen, request, &trial.budget, host);
            let exchange = comparison.exchange.insert(exchange);
            if exchange.reads_response() {
                let _ = note_response_rules();
            }
            if exchange.request_headers(end_of_stream) == Step::Release && !end_of_stream {
                exchange.headers_go_ahead();
            }
        }
        comparison
    }

    /// `held`, `ended` and `read` are what the enforced policy got, and `step` what it made of them.
    pub async fn body(
        &mut self,
        side: Body,
        (held, ended): (usize, bool),
        read: &dyn Fn(Range<usize>) -> Vec<u8>,
        step: Step,
    ) {
        let Some(exchange) = self.exchange.as_mut().filter(|e| !e.is_decided()) else {
            return;
        };
        let copy = match side {
            Body::Request => &mut self.request,
            Body::Response if exchange.reads_response() => &mut self.response,
            Body::Response => return,
        };
        copy.bytes.extend(read(copy.seen..held));
        copy.seen = if step == Step::Hold { held } else { 0 };
        let (size, bytes) = (copy.bytes.len(), &copy.bytes);
        let read: &dyn Fn(_) -> _ =
            &|range: Range<usize>| bytes.get(range).unwrap_or_default().to_vec();
        let own = match side {
            Body::Request => exchange.request_body_in_turns(size, ended, read).await,
            Body::Response => exchange.response_body_in_turns(size, ended, read).await,
        };
        if own != Step::Hold {
            copy.bytes = Vec::new();
        }
    }

    pub fn request_trailers(&mut self, trailers: &[(&[u8], &[u8])]) {
        if let Some(exchange) = &mut self.exchange {
            exchange.request_trailers(trailers);
        }
    }

    pub fn response_headers(&mut self, end_of_stream: bool) {
        if let Some(exchange) = self.exchange.as_mut().filter(|e| e.reads_response()) {
            let headers = HeaderMap::Response.read().unwrap_or_default();
            exchange.response_headers(&headers, end_of_stream);
        }
    }

    /// `was_blocked` by the enforced policy. What only the compared one blocks is logged.
    pub fn end(mut self, was_blocked: bool) {
        // Rules of the last phase count in collections.
        self.exchange.iter_mut().for_each(Exchange::finish);
        let blocking = (self.exchange.as_mut()).filter(|e| e.outcome() == Some(Outcome::Block));
        let would_block = self.is_ambiguous || blocking.is_some();
        if let Some(exchange) = blocking.filter(|_| !was_blocked) {
            report::audit(exchange, Outcome::Shadow, self.trial.version);
        }
        if self.trial.enforces_new && was_blocked && !would_block {
            report::spare_client();
        }
        match self.trial.enforces_new {
            true => self.trial.count(would_block, was_blocked),
            false => self.trial.count(was_blocked, would_block),
        }
    }
}
