//! A body that waits in Envoy while its job takes turns with other requests.
//!
//! Envoy shows a filter no part of a parked body, so the filter has a copy of all that it has yet to judge.

use std::mem;
use std::time::Duration;

use redan_engine::{Decision, Exchange};
use redan_filter_api::{Action, Direction, Reply, Resume, Runtime, Stream};

use crate::buffer::{Arrived, BodyBuffer};
use crate::enforcer::Enforcer;
use crate::job::{Exchanges, Job, JobInfo};
use crate::offload::Offloaded;
use crate::report::Unjudged;
use crate::schedule::Ticket;

/// One stream's parked body, if it has one.
#[derive(Default)]
pub struct Parking {
    parked: Option<Box<Parked>>,
    /// Whether the request is to go on at the end of this callback, and whether the response is.
    /// Envoy shows no more of a request once either has.
    resumes: (bool, bool),
}

struct Parked {
    work: Work,
    info: JobInfo,
    ticket: Ticket,
    /// What has come since the job began.
    later: Vec<u8>,
    /// Whether Envoy has that too, and so cannot go on before it is judged.
    is_later_parked: bool,
    has_ended: bool,
    has_trailers: bool,
    /// A response's headers wait for the request's verdict. This says whether it has no body.
    response_ends: Option<bool>,
}

/// Where a parked body is inspected.
pub enum Work {
    InTurns(Job),
    Offloaded(Offloaded),
}

impl Work {
    /// Goes on for about this long, or looks whether another thread is done.
    fn advance(&mut self, host: &impl Runtime, length: Duration) -> Option<(Exchanges, Decision)> {
        match self {
            Self::InTurns(job) => job.run(host, usize::MAX, || length),
            Self::Offloaded(job) => {
                let (enforced, decision) = job.outcome(length == Duration::MAX)?;
                let compared = None;
                Some((Exchanges { enforced, compared }, decision))
            }
        }
    }

    fn give_up(self) -> Option<Exchange> {
        match self {
            Self::InTurns(job) => job.give_up(),
            Self::Offloaded(job) => job.give_up(),
        }
    }
}

impl Parking {
    /// The host has all of the body, and `work` a copy.
    pub fn park(&mut self, work: Work, info: JobInfo, ticket: Ticket, has_chunk: bool) -> Action {
        self.parked = Some(Box::new(Parked {
            ticket,
            work,
            info,
            later: Vec::new(),
            is_later_parked: false,
            has_ended: false,
            has_trailers: false,
            response_ends: None,
        }));
        match has_chunk {
            true => Action::PauseAndWatermark,
            false => Action::Pause,
        }
    }

    /// Takes a chunk, or trailers. `None` if nothing is parked, or no longer.
    #[inline]
    pub fn intercept(
        &mut self,
        stream: &impl Stream,
        enforcer: &mut Enforcer,
        direction: Direction,
        size: Option<usize>,
        end_of_stream: bool,
    ) -> Option<Action> {
        let parked = self.parked.as_mut()?;
        if parked.info.direction == direction {
            let action = parked.add_later(stream, enforcer.buffer(direction), size, end_of_stream);
            return action.or_else(|| {
                self.parked = None;
                Some(enforcer.reject(stream, Unjudged::Trailers(direction)))
            });
        }
        if !parked.info.wants_other_direction {
            return Some(Action::Continue);
        }
        (self.work(stream, enforcer, Duration::MAX).err()).map(Action::Reply)
    }

    /// Whether a response's headers have to wait for a parked request's verdict.
    pub fn defer_response(&mut self, end_of_stream: bool) -> bool {
        let defer = |parked: &mut Box<Parked>| parked.response_ends = Some(end_of_stream);
        self.parked.as_mut().map(defer).is_some()
    }

    /// Works on the parked body for about this long. The error is a refusal.
    pub fn work(
        &mut self,
        stream: &impl Stream,
        enforcer: &mut Enforcer,
        length: Duration,
    ) -> Result<(), Box<Reply>> {
        // What came meanwhile is begun at once, or a steady stream would never catch up.
        while let Some(parked) = &mut self.parked
            && let Some(done) = parked.work.advance(stream, length)
        {
            if let Action::Reply(refusal) = self.conclude(stream, enforcer, done) {
                return Err(refusal);
            }
        }
        Ok(())
    }

    pub fn wants_resume(&self) -> bool {
        self.resumes != (false, false)
    }

    pub fn take_resume(&mut self, enforcer: &Enforcer) -> Resume {
        match mem::take(&mut self.resumes) {
            _ if enforcer.has_refused() => Resume::Nothing,
            (false, false) => Resume::Nothing,
            (true, false) => Resume::Request,
            (false, true) => Resume::Response,
            (true, true) => Resume::Both,
        }
    }

    /// The request is over. What is still parked has had no verdict, and goes nowhere.
    pub fn give_up(&mut self, enforcer: &mut Enforcer) {
        if let Some(parked) = self.parked.take() {
            enforcer.exchanges.enforced = parked.work.give_up();
        }
    }

    /// Refuses, begins on what came later, or lets the body go on.
    fn conclude(
        &mut self,
        stream: &impl Stream,
        enforcer: &mut Enforcer,
        (exchanges, decision): (Exchanges, Decision),
    ) -> Action {
        let Some(mut parked) = self.parked.take() else {
            return Action::Continue;
        };
        let direction = parked.info.direction;
        enforcer.exchanges = exchanges;
        let action = match decision {
            Decision::Hold => enforcer.reject(stream, Unjudged::Unreadable),
            _ => enforcer.enforce(stream, direction, decision),
        };
        if !matches!(action, Action::Continue) {
            return action;
        }
        if mem::take(&mut parked.is_later_parked) {
            let has_trailers =
                mem::take(&mut parked.has_trailers) && direction == Direction::Request;
            if has_trailers && !enforcer.judge_trailers(stream) {
                return enforcer.reject(stream, Unjudged::Unreadable);
            }
            let later = mem::take(&mut parked.later);
            let arrived = Arrived {
                len: later.len(),
                is_complete: parked.has_ended,
            };
            parked.ticket.note_backlog(0);
            enforcer.buffer(direction).count(later.len());
            let exchanges = mem::take(&mut enforcer.exchanges);
            parked.work = Work::InTurns(Job::new(stream, exchanges, direction, later, arrived));
            self.parked = Some(parked);
            return Action::Pause;
        }
        enforcer.buffer(direction).taken = parked.later;
        self.resumes.0 |= direction == Direction::Request;
        self.resumes.1 |= direction == Direction::Response || parked.response_ends.is_some();
        // Such headers cannot wait for their body, which Envoy shows only after them.
        (parked.response_ends).map_or(action, |ends| enforcer.judge_response_headers(stream, ends))
    }
}

impl Parked {
    /// `None` if what was kept out of Envoy cannot be put back.
    fn add_later(
        &mut self,
        stream: &impl Stream,
        buffer: &BodyBuffer,
        size: Option<usize>,
        end_of_stream: bool,
    ) -> Option<Action> {
        let (direction, earlier) = (self.info.direction, self.later.len());
        let Some(size) = size else {
            (self.has_ended, self.has_trailers) = (true, true);
            let has_all = mem::replace(&mut self.is_later_parked, true)
                || earlier == 0
                || !buffer.withholds();
            return has_all.then_some(Action::Pause);
        };
        self.later.extend(stream.body(direction, 0..size).ok()?);
        self.has_ended = end_of_stream || buffer.ends_after(self.later.len());
        self.ticket.note_backlog(self.later.len());
        if self.is_later_parked {
            return Some(Action::PauseAndWatermark);
        }
        self.is_later_parked = self.has_ended || self.later.len() > self.info.room;
        if !buffer.withholds() {
            return Some(Action::PauseAndWatermark);
        }
        let for_host = if self.is_later_parked {
            &self.later[..]
        } else {
            &[]
        };
        let replaced = stream.replace_body(direction, size, for_host);
        (size == 0 && earlier == 0 || replaced.is_ok()).then_some(Action::PauseAndWatermark)
    }
}
