//! A heavy body under inspection on one of the host's threads.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use redan_engine::{Decision, Exchange, turns};
use redan_filter_api::{Direction, Thread};

pub struct Offloaded {
    outcome: Receiver<(Exchange, Decision)>,
    is_given_up: Arc<AtomicBool>,
}

impl Offloaded {
    /// `body` is all that is left of the message.
    pub fn start(
        thread: Box<dyn Thread>,
        mut exchange: Exchange,
        direction: Direction,
        body: Vec<u8>,
    ) -> Self {
        let ((sender, outcome), is_given_up) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let stop = is_given_up.clone();
        exchange.leave_stream();
        thread.run(Box::new(move || {
            let decision = judge(&mut exchange, direction, &body, &stop);
            _ = sender.send((exchange, decision));
        }));
        Self {
            outcome,
            is_given_up,
        }
    }

    /// `None` until it is done. If the thread has panicked, there is no exchange, and the body stays held.
    pub fn outcome(&self, waits: bool) -> Option<(Option<Exchange>, Decision)> {
        let received = match waits {
            true => self.outcome.recv().map_err(TryRecvError::from),
            false => self.outcome.try_recv(),
        };
        match received {
            Ok((exchange, decision)) => Some((Some(exchange), decision)),
            Err(TryRecvError::Disconnected) => Some((None, Decision::Hold)),
            Err(TryRecvError::Empty) => None,
        }
    }

    /// Waits for the thread's next chance to stop.
    pub fn give_up(self) -> Option<Exchange> {
        self.is_given_up.store(true, Relaxed);
        self.outcome(true)?.0
    }
}

fn judge(
    exchange: &mut Exchange,
    direction: Direction,
    body: &[u8],
    stop: &AtomicBool,
) -> Decision {
    let read: &dyn Fn(_) -> _ = &|range: Range<usize>| {
        let part = body.get(range.start..range.end.min(body.len()));
        part.unwrap_or_default().to_vec()
    };
    let mut work = pin!(async {
        match direction {
            Direction::Request => exchange.request_body_in_turns(body.len(), true, read).await,
            Direction::Response => {
                exchange
                    .response_body_in_turns(body.len(), true, read)
                    .await
            }
        }
    });
    while !stop.load(Relaxed) {
        if let Some(decision) = turns::advance(work.as_mut()) {
            return decision;
        }
    }
    Decision::Hold
}
