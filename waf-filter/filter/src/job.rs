//! The work on what has arrived of a body, which may take several turns.

use std::cell::{Cell, RefCell, RefMut};
use std::mem;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use redan_engine::{Decision, Exchange, turns};
use redan_filter_api::{Direction, Runtime, Stream};

use crate::buffer::Arrived;
use crate::trial::Comparison;

/// Up to this weight, the work before the first chance to stop is too short to count.
const MAX_UNTIMED: usize = 256 << 10;

/// The most that a compressed body is expected to inflate.
const EXPANSION: usize = 200;

/// One request under each policy that judges it.
#[derive(Default)]
pub struct Exchanges {
    /// `None` before the headers, and after the request has been reported.
    pub enforced: Option<Exchange>,
    /// During a roll-out, until the request has its verdict.
    pub compared: Option<Box<Comparison>>,
}

impl Exchanges {
    pub fn want(&self, direction: Direction) -> bool {
        let wants =
            |exchange: &Exchange| direction == Direction::Request || exchange.holds_response();
        self.compared.is_some() || self.enforced.as_ref().is_some_and(wants)
    }

    async fn judge(
        &mut self,
        direction: Direction,
        arrived: Arrived,
        read: &dyn Fn(Range<usize>) -> Vec<u8>,
    ) -> Decision {
        let (held, ended) = (arrived.len, arrived.is_complete);
        let decision = match (&mut self.enforced, direction) {
            (None, _) => Decision::Release,
            (Some(own), Direction::Request) => own.request_body_in_turns(held, ended, read).await,
            (Some(own), Direction::Response) => own.response_body_in_turns(held, ended, read).await,
        };
        if let Some(comparison) = &mut self.compared {
            let work = Box::pin(comparison.body(direction, arrived, read, decision));
            match decision {
                // A parked body gets no further chunk for certain, and the enforced policy needs one.
                Decision::Hold => turns::finish(work),
                _ => work.await,
            }
        }
        decision
    }
}

/// What has to be known of the exchanges while a job has them.
pub struct JobInfo {
    pub direction: Direction,
    /// How much work the body may be, in bytes.
    pub weight: usize,
    /// Bytes that come meanwhile stay out of Envoy up to so many, as they may have to wait for more.
    pub room: usize,
    pub wants_other_direction: bool,
    /// Chunks that were kept out of Envoy could not be put back before them.
    pub may_lose_trailers: bool,
    /// The body is heavy and all there. A compared policy counts on its worker, and stays there.
    pub suits_thread: bool,
}

impl JobInfo {
    pub fn of(exchanges: &Exchanges, direction: Direction, arrived: Arrived) -> Self {
        let request = (exchanges.enforced.as_ref()).filter(|_| direction == Direction::Request);
        let is_coded = request.is_some_and(|exchange| exchange.is_compressed());
        let uploading = request.filter(|exchange| exchange.may_hold_again());
        let weight = (arrived.len).saturating_mul(if is_coded { EXPANSION } else { 1 });
        Self {
            direction,
            weight,
            suits_thread: weight > MAX_UNTIMED
                && arrived.is_complete
                && exchanges.compared.is_none(),
            room: uploading.map_or(0, Exchange::inspect_limit),
            may_lose_trailers: !arrived.is_complete
                && uploading.is_some_and(Exchange::is_open_ended_file),
            wants_other_direction: direction == Direction::Response
                || exchanges.want(Direction::Response),
        }
    }
}

pub struct Job {
    work: Pin<Box<dyn Future<Output = (Exchanges, Decision)>>>,
    shared: Rc<Shared>,
}

struct Shared {
    bytes: RefCell<Vec<u8>>,
    /// From work that was given up.
    returned: Cell<Option<Box<Exchanges>>>,
}

/// What the work has of a job.
struct Loan {
    exchanges: Exchanges,
    shared: Rc<Shared>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.exchanges.enforced.is_some() {
            self.shared
                .returned
                .set(Some(Box::new(mem::take(&mut self.exchanges))));
        }
    }
}

impl Job {
    pub fn new(
        stream: &impl Stream,
        exchanges: Exchanges,
        direction: Direction,
        start: Vec<u8>,
        arrived: Arrived,
    ) -> Self {
        let shared = Rc::new(Shared {
            bytes: RefCell::new(start),
            returned: Cell::new(None),
        });
        let mut loan = Loan {
            exchanges,
            shared: Rc::clone(&shared),
        };
        let stream = stream.clone();
        let work = Box::pin(async move {
            let Loan { exchanges, shared } = &mut loan;
            let read = |range| read(&stream, direction, &shared.bytes.borrow(), range);
            let decision = exchanges.judge(direction, arrived, &read).await;
            (mem::take(exchanges), decision)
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
        self.shared.returned.take()?.enforced
    }

    /// Works for about this long. A short body never has the clock read.
    pub fn run(
        &mut self,
        host: &impl Runtime,
        weight: usize,
        turn: impl Fn() -> Duration,
    ) -> Option<(Exchanges, Decision)> {
        let mut began = (weight > MAX_UNTIMED).then(|| host.now());
        loop {
            if let Some(done) = turns::advance(self.work.as_mut()) {
                return Some(done);
            }
            let now = host.now();
            if now.abs_diff(*began.get_or_insert(now)) >= turn() {
                return None;
            }
        }
    }

    pub fn finish(&mut self) -> (Exchanges, Decision) {
        turns::finish(self.work.as_mut())
    }
}

fn read(stream: &impl Stream, direction: Direction, start: &[u8], range: Range<usize>) -> Vec<u8> {
    let beyond = range.start.saturating_sub(start.len())..range.end.saturating_sub(start.len());
    let rest = stream.body(direction, beyond).unwrap_or_default();
    match start.get(range.start..range.end.min(start.len())) {
        Some([]) | None => rest,
        Some(own) => [own, &rest].concat(),
    }
}
