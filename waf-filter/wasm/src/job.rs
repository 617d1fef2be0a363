//! The work on what has arrived of a body, which may take several turns.

use std::cell::{Cell, RefCell, RefMut};
use std::mem;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use redan_engine::{Exchange, Step, turns};
use redan_filter_support::{Body, now};

use crate::trial::Comparison;

/// Up to this weight, the work before the first chance to stop is too short to count.
const MAX_UNTIMED: usize = 256 << 10;

/// The policies that judge a request.
#[derive(Default)]
pub struct Judges {
    /// `None` before the headers, and after the request has been reported.
    pub exchange: Option<Exchange>,
    /// During a roll-out, until the request has its verdict.
    pub comparison: Option<Box<Comparison>>,
}

impl Judges {
    pub fn want(&self, side: Body) -> bool {
        let wants = |exchange: &Exchange| side == Body::Request || exchange.holds_response();
        self.comparison.is_some() || self.exchange.as_ref().is_some_and(wants)
    }

    async fn judge(
        &mut self,
        side: Body,
        (held, ended): (usize, bool),
        read: &dyn Fn(Range<usize>) -> Vec<u8>,
    ) -> Step {
        let step = match (&mut self.exchange, side) {
            (None, _) => Step::Release,
            (Some(own), Body::Request) => own.request_body_in_turns(held, ended, read).await,
            (Some(own), Body::Response) => own.response_body_in_turns(held, ended, read).await,
        };
        if let Some(comparison) = &mut self.comparison {
            let work = Box::pin(comparison.body(side, (held, ended), read, step));
            match step {
                // A parked body gets no further chunk for certain, and the enforced policy needs one.
                Step::Hold => turns::finish(work),
                _ => work.await,
            }
        }
        step
    }
}

pub struct Job {
    work: Pin<Box<dyn Future<Output = (Judges, Step)>>>,
    shared: Rc<Shared>,
}

struct Shared {
    bytes: RefCell<Vec<u8>>,
    /// From work that was given up.
    returned: Cell<Option<Box<Judges>>>,
}

/// What the work has of a job.
struct Loan {
    judges: Judges,
    shared: Rc<Shared>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.judges.exchange.is_some() {
            self.shared
                .returned
                .set(Some(Box::new(mem::take(&mut self.judges))));
        }
    }
}

impl Job {
    /// `arrived` is the size of all that waits, and whether the body is complete.
    pub fn new(judges: Judges, side: Body, start: Vec<u8>, arrived: (usize, bool)) -> Self {
        let shared = Rc::new(Shared {
            bytes: RefCell::new(start),
            returned: Cell::new(None),
        });
        let mut loan = Loan {
            judges,
            shared: Rc::clone(&shared),
        };
        let work = Box::pin(async move {
            let Loan { judges, shared } = &mut loan;
            let read = |range| read(side, &shared.bytes.borrow(), range);
            let step = judges.judge(side, arrived, &read).await;
            (mem::take(judges), step)
        });
        Self { work, shared }
    }

    /// The start of the body. The rest is in the host, which shows it during one callback only.
    pub fn bytes(&self) -> RefMut<'_, Vec<u8>> {
        self.shared.bytes.borrow_mut()
    }

    /// Returns the exchange with what it has found so far.
    pub fn give_up(self) -> Option<Exchange> {
        drop(self.work);
        self.shared.returned.take()?.exchange
    }

    /// Works for about this long. A short body never has the clock read.
    pub fn run(&mut self, weight: usize, turn: impl Fn() -> Duration) -> Option<(Judges, Step)> {
        let mut began = (weight > MAX_UNTIMED).then(|| now().unwrap_or_default());
        loop {
            if let Some(verdict) = turns::advance(self.work.as_mut()) {
                return Some(verdict);
            }
            let now = now().unwrap_or_default();
            if now.abs_diff(*began.get_or_insert(now)) >= turn() {
                return None;
            }
        }
    }

    pub fn finish(&mut self) -> (Judges, Step) {
        turns::finish(self.work.as_mut())
    }
}

fn read(side: Body, start: &[u8], range: Range<usize>) -> Vec<u8> {
    let beyond = range.start.saturating_sub(start.len())..range.end.saturating_sub(start.len());
    let rest = side.read(beyond).unwrap_or_default();
    match start.get(range.start..range.end.min(start.len())) {
        Some([]) | None => rest,
        Some(own) => [own, &rest].concat(),
    }
}
