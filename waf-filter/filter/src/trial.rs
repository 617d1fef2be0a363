//! Runs the compared policy of a roll-out beside the enforced one, and counts where they differ.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use redan_compiler::staged::{TALLY_PROPERTY, Tally};
use redan_engine::plan::{Binding, Chosen};
use redan_engine::{Budget, Decision, Exchange, Outcome, Plan};
use redan_filter_api::{Attribute, Direction, HeaderMap, Metric, Stream};

use crate::buffer::Arrived;
use crate::host::{self, Head, Role};
use crate::metrics::COMPARED;
use crate::policy::{self, Admission, ComparedPolicy, Policy};
use crate::report;

/// A worker reports its first requests one by one, so that small counts are exact, and then at
/// most this often.
const REPORT_PERIOD: Duration = Duration::from_millis(200);
const PROMPT_REPORTS: u32 = 1000;

/// The comparison of two policies on one worker.
pub struct Trial {
    compared: ComparedPolicy,
    backstop: Option<Arc<Plan>>,
    /// Apart from the enforced policy's, so that copies of bodies turn no request away.
    budget: Budget,
    unreported: Cell<Tally>,
    /// How many reports there have been, and when the last was.
    reported: Cell<(u32, Duration)>,
    /// By whether the old policy blocks, then by whether the new one does.
    counters: [[Metric; 2]; 2],
}

impl Trial {
    /// Of two policies as a whole.
    pub fn of(policy: &Policy) -> Option<Self> {
        let mut trial = Self::new(policy.compared.clone()?, Budget::default());
        trial.backstop.clone_from(&policy.backstop);
        Some(trial)
    }

    /// Of two profiles each, by the enforced one.
    pub fn of_profiles(policy: &Policy) -> BTreeMap<usize, (Binding, Rc<Self>)> {
        let (budget, mut stages) = (Budget::default(), BTreeMap::new());
        let trials = policy
            .plan
            .comparisons
            .iter()
            .map(|(&enforced, comparison)| {
                let compared = ComparedPolicy {
                    plan: Arc::clone(&policy.plan),
                    version: policy.version,
                    token: comparison.token,
                    enforces_new: comparison.enforces_new,
                };
                let new = || Rc::new(Self::new(compared, budget.clone()));
                let trial = stages.entry(comparison.token).or_insert_with(new);
                (enforced, (comparison.binding, Rc::clone(trial)))
            });
        trials.collect()
    }

    fn new(compared: ComparedPolicy, budget: Budget) -> Self {
        let counter = |by| COMPARED.series(&[by]);
        Self {
            backstop: None,
            budget,
            unreported: Cell::new(Tally::of(compared.token)),
            reported: Cell::default(),
            counters: [["neither", "new"], ["old", "both"]].map(|pair| pair.map(counter)),
            compared,
        }
    }

    fn count(&self, stream: &impl Stream, old_blocks: bool, new_blocks: bool) {
        let [by_none, by_old] = &self.counters;
        let [passed, blocked] = if old_blocks { by_old } else { by_none };
        (if new_blocks { blocked } else { passed }).increment(stream);

        let mut tally = self.unreported.get();
        tally.count(old_blocks, new_blocks);
        let ((reports, last), now) = (self.reported.get(), stream.now());
        if (reports < PROMPT_REPORTS || now.abs_diff(last) >= REPORT_PERIOD)
            && stream
                .set_filter_state(TALLY_PROPERTY, tally.to_string().as_bytes())
                .is_ok()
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
    request: BodyCopy,
    response: BodyCopy,
}

/// The two policies let go of a body at different times, so this one reads from a copy.
#[derive(Default)]
struct BodyCopy {
    bytes: Vec<u8>,
    /// How much of what the enforced policy holds has been copied already.
    seen: usize,
}

impl Comparison {
    pub fn begin(stream: &impl Stream, trial: &Rc<Trial>, head: Head<'_>) -> Box<Self> {
        let route = stream.attribute(Attribute::RouteName).unwrap_or_default();
        let plans = (&trial.compared.plan, trial.backstop.as_ref());
        let admission = policy::choose(stream, plans, &route, head.headers, || None);
        Self::under(admission, stream, trial, head)
    }

    /// For a request whose profile is compared with another of the same plan.
    pub fn of_profile(
        stream: &impl Stream,
        (binding, trial): &(Binding, Rc<Trial>),
        head: Head<'_>,
    ) -> Box<Self> {
        let chosen = Chosen::new(&trial.compared.plan, *binding);
        let admission = chosen.map_or(Admission::Off, Admission::Inspect);
        Self::under(admission, stream, trial, head)
    }

    fn under(
        admission: Admission,
        stream: &impl Stream,
        trial: &Rc<Trial>,
        head: Head<'_>,
    ) -> Box<Self> {
        let mut comparison = Box::new(Self {
            trial: Rc::clone(trial),
            exchange: None,
            is_ambiguous: matches!(admission, Admission::Ambiguous),
            request: BodyCopy::default(),
            response: BodyCopy::default(),
        });
        if let Admission::Inspect(chosen) = admission {
            let can_hold = chosen.plan().hold_headers;
            let exchange =
                host::begin_exchange(stream, Role::Compared, chosen, head, &trial.budget);
            (comparison.exchange.insert(exchange)).request_headers(head.ends, can_hold);
        }
        comparison
    }

    /// `arrived` and `read` are what the enforced policy got, and `decision` what it made of them.
    pub async fn body(
        &mut self,
        direction: Direction,
        arrived: Arrived,
        read: &dyn Fn(Range<usize>) -> Vec<u8>,
        decision: Decision,
    ) {
        let Some(exchange) = self.exchange.as_mut().filter(|e| !e.is_decided()) else {
            return;
        };
        let copy = match direction {
            Direction::Request => &mut self.request,
            Direction::Response if exchange.reads_response() => &mut self.response,
            Direction::Response => return,
        };
        let (held, ended) = (arrived.len, arrived.is_complete);
        copy.bytes.extend(read(copy.seen..held));
        copy.seen = if decision == Decision::Hold { held } else { 0 };
        let (size, bytes) = (copy.bytes.len(), &copy.bytes);
        let read: &dyn Fn(_) -> _ =
            &|range: Range<usize>| bytes.get(range).unwrap_or_default().to_vec();
        let own = match direction {
            Direction::Request => exchange.request_body_in_turns(size, ended, read).await,
            Direction::Response => exchange.response_body_in_turns(size, ended, read).await,
        };
        if own != Decision::Hold {
            copy.bytes = Vec::new();
        }
    }

    pub fn request_trailers(&mut self, trailers: &[(&[u8], &[u8])]) {
        if let Some(exchange) = &mut self.exchange {
            exchange.request_trailers(trailers);
        }
    }

    pub fn response_headers(&mut self, stream: &impl Stream, end_of_stream: bool) {
        if let Some(exchange) = self.exchange.as_mut().filter(|e| e.reads_response()) {
            let headers = stream.headers(HeaderMap::Response).unwrap_or_default();
            exchange.response_headers(&headers, end_of_stream, true);
        }
    }

    /// `was_blocked` by the enforced policy. What only the compared one refuses is logged.
    pub fn end(mut self, stream: &impl Stream, was_blocked: bool) {
        // Rules of the last phase count in collections.
        self.exchange.iter_mut().for_each(Exchange::finish);
        let outcome = self.exchange.as_ref().and_then(Exchange::outcome);
        // A challenge is no block. Nobody can have solved one that is only compared.
        let would_block = self.is_ambiguous || outcome == Some(Outcome::Block);
        let objects = matches!(outcome, Some(Outcome::Block | Outcome::Challenge));
        if let Some(exchange) = self.exchange.as_ref().filter(|_| objects && !was_blocked) {
            report::audit(
                stream,
                exchange,
                Outcome::Shadow,
                self.trial.compared.version,
            );
        }
        if self.trial.compared.enforces_new && was_blocked && !would_block {
            report::spare_client(stream);
        }
        match self.trial.compared.enforces_new {
            true => self.trial.count(stream, would_block, was_blocked),
            false => self.trial.count(stream, was_blocked, would_block),
        }
    }
}
