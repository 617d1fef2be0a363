//! A body that waits in Envoy while its job takes turns with other requests.
//!
//! Envoy shows a filter no part of a parked body, so the VM has a copy of all that it has yet to judge.

use std::mem;
use std::time::Duration;

use redan_engine::{Exchange, Step};
use redan_filter_support::{Body, resume_request, resume_response};

use super::{Action, Filter};
use crate::job::{Job, Judges};
use crate::report::Obstacle;
use crate::schedule::Ticket;

/// The most that a compressed body is expected to inflate.
const EXPANSION: usize = 200;

/// What has to be known of the judges while a job has them.
pub struct Outlook {
    /// How much work the body may be, in bytes.
    pub weight: usize,
    /// Bytes that come meanwhile stay out of Envoy up to so many, as they may have to wait for more.
    room: usize,
    wants_other_side: bool,
    /// Chunks that were kept out of Envoy could not be put back before them.
    pub may_lose_trailers: bool,
}

impl Outlook {
    pub fn of(judges: &Judges, side: Body, (held, has_ended): (usize, bool)) -> Self {
        let request = judges.exchange.as_ref().filter(|_| side == Body::Request);
        let is_coded = request.is_some_and(|exchange| exchange.is_compressed());
        let uploading = request.filter(|exchange| exchange.may_hold_again());
        Self {
            weight: held.saturating_mul(if is_coded { EXPANSION } else { 1 }),
            room: uploading.map_or(0, |own| own.chosen().profile().inspect_limit as usize),
            may_lose_trailers: !has_ended && uploading.is_some_and(Exchange::is_open_ended_file),
            wants_other_side: side == Body::Response || judges.want(Body::Response),
        }
    }
}

pub struct Parked {
    side: Body,
    job: Job,
    outlook: Outlook,
    ticket: Ticket,
    /// What has come since the job began.
    later: Vec<u8>,
    /// Whether Envoy has that too, and so cannot go on before it is judged.
    is_later_parked: bool,
    has_ended: bool,
    has_trailers: bool,
    /// A response's headers wait for the request's verdict. This says whether it has no body.
    pub response_ends: Option<bool>,
}

impl Parked {
    pub fn give_up(self) -> Option<Exchange> {
        self.job.give_up()
    }
}

impl Filter {
    pub(super) fn park(
        &mut self,
        job: Job,
        side: Body,
        outlook: Outlook,
        has_chunk: bool,
    ) -> Action {
        if (self.holder(side).park(&mut job.bytes(), has_chunk)).is_err() {
            return self.strand(side);
        }
        self.parked = Some(Box::new(Parked {
            ticket: Ticket::new(self.ids, outlook.weight),
            side,
            job,
            outlook,
            later: Vec::new(),
            is_later_parked: false,
            has_ended: false,
            has_trailers: false,
            response_ends: None,
        }));
        if has_chunk {
            Action::Park
        } else {
            Action::Pause
        }
    }

    /// Takes a chunk, or trailers. `None` if nothing is parked, or no longer.
    #[inline]
    pub(super) fn while_parked(
        &mut self,
        side: Body,
        size: Option<usize>,
        end_of_stream: bool,
    ) -> Option<Action> {
        let parked = self.parked.as_ref()?;
        if parked.side == side {
            return Some(self.add_later(size, end_of_stream).unwrap_or_else(|| {
                let side = self.parked.take().map_or(side, |parked| parked.side);
                self.strand(side)
            }));
        }
        if !parked.outlook.wants_other_side {
            return Some(Action::Continue);
        }
        while let Some(parked) = &mut self.parked {
            let verdict = parked.job.finish();
            self.conclude(verdict);
        }
        None
    }

    fn add_later(&mut self, size: Option<usize>, end_of_stream: bool) -> Option<Action> {
        let parked = self.parked.as_deref_mut()?;
        let (side, earlier) = (parked.side, parked.later.len());
        let holder = if side == Body::Request {
            &self.request
        } else {
            &self.response
        };
        let Some(size) = size else {
            (parked.has_ended, parked.has_trailers) = (true, true);
            let has_all = mem::replace(&mut parked.is_later_parked, true)
                || earlier == 0
                || !holder.withholds();
            return has_all.then_some(Action::Pause);
        };
        parked.later.extend(side.read(0..size).ok()?);
        parked.has_ended = end_of_stream || holder.ends_after(parked.later.len());
        parked.ticket.note_backlog(parked.later.len());
        if parked.is_later_parked {
            return Some(Action::Park);
        }
        parked.is_later_parked = parked.has_ended || parked.later.len() > parked.outlook.room;
        if !holder.withholds() {
            return Some(Action::Park);
        }
        let replaced = match parked.is_later_parked {
            true => side.replace(size, &parked.later),
            false => side.replace(size, &[]),
        };
        (size == 0 && earlier == 0 || replaced.is_ok()).then_some(Action::Park)
    }

    /// From a tick, with this stream selected.
    pub fn take_turn(&mut self, length: Duration) {
        // What came meanwhile is begun at once, or a steady stream would never catch up.
        while let Some(parked) = &mut self.parked
            && let Some(verdict) = parked.job.run(usize::MAX, || length)
        {
            self.conclude(verdict);
        }
        self.resume();
    }

    #[inline]
    pub(super) fn resume(&mut self) {
        let (request, response) = mem::take(&mut self.resumes);
        if request && !self.refused {
            let _ = resume_request();
        }
        if response && !self.refused {
            let _ = resume_response();
        }
    }

    /// Refuses, begins on what came later, or lets the body go on.
    fn conclude(&mut self, (judges, step): (Judges, Step)) {
        let Some(mut parked) = self.parked.take() else {
            return;
        };
        let side = parked.side;
        self.judges = judges;
        let action = match step {
            Step::Hold => self.turn_away(Obstacle::Unreadable),
            _ => self.act(step, side),
        };
        if action != Action::Continue {
            return;
        }
        if mem::take(&mut parked.is_later_parked) {
            if mem::take(&mut parked.has_trailers)
                && side == Body::Request
                && !self.judge_trailers()
            {
                self.turn_away(Obstacle::Unreadable);
                return;
            }
            let later = mem::take(&mut parked.later);
            parked.ticket.note_backlog(0);
            let arrived = (later.len(), parked.has_ended);
            self.holder(side).count(later.len());
            parked.job = Job::new(mem::take(&mut self.judges), side, later, arrived);
            self.parked = Some(parked);
            return;
        }
        self.holder(side).taken = parked.later;
        match side {
            Body::Request => self.resumes.0 = true,
            Body::Response => self.resumes.1 = true,
        }
        // Such headers cannot wait for their body, which Envoy shows only after them.
        if let Some(end_of_stream) = parked.response_ends {
            self.response_headers(end_of_stream);
            self.resumes.1 = true;
        }
    }
}
