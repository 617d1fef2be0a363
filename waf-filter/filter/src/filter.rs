//! One request's callbacks.

use std::mem;

use redan_engine::{Decision, Exchange};
use redan_filter_api::{
    Action, Context, Direction, HeaderMap, HttpFilter, Resume, Stream, StreamId, Thread,
};

use crate::enforcer::Enforcer;
use crate::host::{self, Head, Role};
use crate::job::{Job, JobInfo};
use crate::offload::Offloaded;
use crate::parked::{Parking, Work};
use crate::plugin::{Waf, Wake};
use crate::policy::{Admission, Retain};
use crate::report::Unjudged;
use crate::scoring;
use crate::trial::Comparison;

type Cx<'a, const COMPILES: bool> = Context<'a, Waf<COMPILES>>;

pub struct Filter<const COMPILES: bool = true> {
    id: StreamId,
    enforcer: Enforcer,
    parking: Parking,
}

impl<const COMPILES: bool> HttpFilter for Filter<COMPILES> {
    type Plugin = Waf<COMPILES>;

    fn new(id: StreamId) -> Self {
        Self {
            id,
            enforcer: Enforcer::new(),
            parking: Parking::default(),
        }
    }

    fn on_request_headers(
        &mut self,
        cx: &mut Cx<COMPILES>,
        stream: &impl Stream,
        ends: bool,
    ) -> Action {
        let (waf, enforcer) = (&*cx.plugin, &mut self.enforcer);
        (enforcer.policy_version, enforcer.retain) = (waf.policy.version, waf.policy.retain);
        // What could not be read cannot be passed as inspected.
        let Ok(headers) = stream.headers(HeaderMap::Request) else {
            return enforcer.reject(stream, Unjudged::Unreadable);
        };
        enforcer.challenger.clone_from(&waf.challenger);
        let proof = (waf.challenger.as_ref()).and_then(|own| own.proof(stream, &headers));
        let head = Head {
            headers: &headers,
            proof,
            ends,
        };
        let compare = |trial| Comparison::begin(stream, trial, head);
        enforcer.exchanges.compared = waf.trial.as_ref().map(compare);

        let admission = waf.admit(stream, &headers);
        if waf.has_model() {
            if !scoring::remove_forged(stream, &headers) {
                return enforcer.reject(stream, Unjudged::Unreadable);
            }
            if let Admission::Inspect(chosen) = &admission {
                enforcer.scoring = waf.scoring(chosen);
            }
        }
        let chosen = match admission {
            Admission::Inspect(chosen) => chosen,
            Admission::Ambiguous => {
                return enforcer.reject_under(
                    Some(&waf.policy.plan),
                    stream,
                    Unjudged::AmbiguousUrl,
                );
            }
            Admission::Off => {
                enforcer.request.pass_through();
                return Action::Continue;
            }
        };
        if let Some(trial) = waf.profile_trials.get(&chosen.binding().profile) {
            enforcer.exchanges.compared = Some(Comparison::of_profile(stream, trial, head));
        }
        let can_hold = !ends && enforcer.request.expect(stream, &chosen, &headers);
        let budget = cx.worker.budget(stream);
        let exchange = host::begin_exchange(stream, Role::Enforced, chosen, head, budget);
        let exchange = enforcer.exchanges.enforced.insert(exchange);
        if enforcer.retain == Retain::Evidence {
            exchange.keep_evidence();
        }
        if waf.policy.defers_challenges {
            exchange.defer_challenge();
        }

        let decision = exchange.request_headers(ends, can_hold);
        if decision == Decision::Release && !ends {
            enforcer.request.headers_go_ahead(stream, exchange);
        }
        enforcer.enforce(stream, Direction::Request, decision)
    }

    fn on_body(
        &mut self,
        cx: &mut Cx<COMPILES>,
        stream: &impl Stream,
        direction: Direction,
        size: usize,
        ends: bool,
    ) -> Action {
        self.receive(cx, stream, direction, Some(size), ends)
    }

    fn on_trailers(
        &mut self,
        cx: &mut Cx<COMPILES>,
        stream: &impl Stream,
        direction: Direction,
    ) -> Action {
        self.receive(cx, stream, direction, None, true)
    }

    fn on_response_headers(
        &mut self,
        _: &mut Cx<COMPILES>,
        stream: &impl Stream,
        _: usize,
        ends: bool,
    ) -> Action {
        match self.parking.defer_response(ends) {
            true => Action::PauseAll,
            false => self.enforcer.judge_response_headers(stream, ends),
        }
    }

    fn on_wake(&mut self, cx: &mut Cx<COMPILES>, stream: &impl Stream, wake: Wake) -> Resume {
        let work = |length| self.parking.work(stream, &mut self.enforcer, length);
        if let Wake::Turn(turn) = wake
            && let Err(refusal) = cx.worker.schedule.take_turn(stream, turn, work)
        {
            return Resume::Reply(refusal);
        }
        self.parking.take_resume(&self.enforcer)
    }

    fn on_log(&mut self, _: &mut Cx<COMPILES>, stream: &impl Stream) {
        self.parking.give_up(&mut self.enforcer);
        self.enforcer.end(stream);
    }
}

impl<const COMPILES: bool> Filter<COMPILES> {
    /// What the enforced policy made of the request, once that is over. `None` if it was not
    /// inspected, or the policy retains nothing.
    pub fn into_exchange(self) -> Option<Exchange> {
        self.enforcer.retained.map(|exchange| *exchange)
    }

    /// A chunk of this `size`, or with `None` trailers.
    fn receive(
        &mut self,
        cx: &mut Cx<COMPILES>,
        stream: &impl Stream,
        direction: Direction,
        size: Option<usize>,
        ends: bool,
    ) -> Action {
        let has_trailers = size.is_none() && direction == Direction::Request;
        let action =
            match (self.parking).intercept(stream, &mut self.enforcer, direction, size, ends) {
                Some(action) => action,
                None if has_trailers && !self.enforcer.judge_trailers(stream) => {
                    self.enforcer.reject(stream, Unjudged::Unreadable)
                }
                None => self.inspect_body(cx, stream, direction, size, ends),
            };
        if self.parking.wants_resume() {
            cx.wake(self.id, Wake::Resume);
        }
        action
    }

    /// Judges all that waits. A body that takes too long is parked, if it may wait in the host.
    fn inspect_body(
        &mut self,
        cx: &mut Cx<COMPILES>,
        stream: &impl Stream,
        direction: Direction,
        size: Option<usize>,
        ends: bool,
    ) -> Action {
        let (enforcer, has_chunk) = (&mut self.enforcer, size.is_some());
        let arrived = enforcer.buffer(direction).arrive(stream, size, ends);
        if !enforcer.exchanges.want(direction) {
            return enforcer.enforce_on_body(stream, direction, Decision::Release, has_chunk);
        }
        let info = JobInfo::of(&enforcer.exchanges, direction, arrived);
        if info.suits_thread
            && let Some(thread) = stream.spare_thread()
            && enforcer.buffer(direction).may_wait_in_host(stream)
        {
            return self.offload(cx, stream, thread, info, has_chunk);
        }
        let exchanges = mem::take(&mut enforcer.exchanges);
        let taken = mem::take(&mut enforcer.buffer(direction).taken);
        let mut job = Job::new(stream, exchanges, direction, taken, arrived);
        let first_turn = || cx.worker.schedule.first_turn(info.weight);
        let (exchanges, decision) = match job.run(stream, info.weight, first_turn) {
            Some(done) => done,
            None if !info.may_lose_trailers
                && enforcer.buffer(direction).may_wait_in_host(stream) =>
            {
                let buffer = enforcer.buffer(direction);
                if buffer.park(stream, &mut job.bytes(), has_chunk).is_err() {
                    return enforcer.reject(stream, Unjudged::Trailers(direction));
                }
                let ticket = Waf::enqueue(cx, stream, self.id, Some(info.weight));
                return (self.parking).park(Work::InTurns(job), info, ticket, has_chunk);
            }
            None => job.finish(),
        };
        enforcer.exchanges = exchanges;
        enforcer.buffer(direction).taken = mem::take(&mut *job.bytes());
        enforcer.enforce_on_body(stream, direction, decision, has_chunk)
    }

    fn offload(
        &mut self,
        cx: &mut Cx<COMPILES>,
        stream: &impl Stream,
        thread: Box<dyn Thread>,
        info: JobInfo,
        has_chunk: bool,
    ) -> Action {
        let (enforcer, direction) = (&mut self.enforcer, info.direction);
        let buffer = enforcer.buffer(direction);
        let mut body = mem::take(&mut buffer.taken);
        let parked = buffer.park(stream, &mut body, has_chunk);
        let Some(exchange) = enforcer.exchanges.enforced.take_if(|_| parked.is_ok()) else {
            return enforcer.reject(stream, Unjudged::Trailers(direction));
        };
        let work = Work::Offloaded(Offloaded::start(thread, exchange, direction, body));
        let ticket = Waf::enqueue(cx, stream, self.id, None);
        self.parking.park(work, info, ticket, has_chunk)
    }
}
