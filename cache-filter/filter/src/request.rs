//! The way from a request's headers to a reply, a pause or the origin.

use std::rc::Rc;
use std::sync::Arc;

use redan_cache_core::{Bypass, Decision, Forward, Hit, LockRelease};
use redan_filter_api::{Action, HeaderMap, Stream, filter_state};

use crate::calls::Caller;
use crate::exchange::{Exchange, Phase};
use crate::head::RequestHead;
use crate::settings::{FilterOrder, Settings};
use crate::{pacing, replies};

impl<H: Stream> Exchange<'_, H> {
    pub fn on_request(&mut self, settings: Arc<Settings>, has_body: bool) -> Action {
        let Some(head) = RequestHead::read(self.host, settings, has_body, &self.worker.heads)
        else {
            return self.bypass(Bypass::Unavailable);
        };
        self.state.head = Some(head.clone());
        self.worker.start_serving(self.host);
        if head.settings.order == FilterOrder::Unknown {
            return self.bypass(Bypass::FilterOrder);
        }
        if let Some(reply) = replies::purge(self.host, self.worker, &head) {
            return Action::Reply(reply);
        }
        let decision = self.with_cache(&head, |cache, request, now| cache.on_request(request, now));
        self.follow(&head, decision)
    }

    fn follow(&mut self, head: &Rc<RequestHead>, decision: Decision) -> Action {
        match decision {
            Decision::Hit(hit) => self.serve(hit),
            Decision::Refresh(stale, forward) => {
                self.call_in_background(head, forward);
                self.serve(stale)
            }
            Decision::Wait(wait) => {
                (self.worker.waiters).insert((wait.lock_id, self.state.id), wait.wake_at);
                self.state.phase = Phase::Waiting(wait);
                Action::PauseAll
            }
            Decision::Forward(forward) => self.forward(head, forward),
            Decision::Unsatisfiable => {
                self.worker.metrics.misses.increment(self.host);
                Action::Reply(replies::unsatisfiable())
            }
        }
    }

    /// Ends a wait for another request's fetch.
    pub fn look_again(&mut self, release: Option<LockRelease>) -> Action {
        let (&Phase::Waiting(wait), Some(head)) = (&self.state.phase, self.state.head.clone())
        else {
            return Action::PauseAll;
        };
        self.state.phase = Phase::Idle;
        let decision = self.with_cache(&head, |cache, request, now| {
            cache.on_wake(request, wait, release, now)
        });
        self.follow(&head, decision)
    }

    pub fn serve(&mut self, hit: Hit) -> Action {
        let status = hit.cache_status();
        let (action, phase) = if !pacing::suits(self.host, &hit) {
            (Action::Reply(replies::hit(&hit)), Phase::Serving(hit))
        } else {
            let reply = H::STREAMS_REPLIES.then(|| replies::hit(&hit));
            let Some(paced) = self.worker.paced.begin(self.host, hit) else {
                return self.bypass(Bypass::Unavailable);
            };
            let action = reply.map_or(Action::Continue, Action::Reply);
            (action, Phase::Pacing(Box::new(paced)))
        };
        self.worker.metrics.served(self.host, status);
        self.state.phase = phase;
        action
    }

    fn bypass(&mut self, why: Bypass) -> Action {
        let forward = Forward::bypass(why);
        self.worker.metrics.forwarded(self.host, forward.reason());
        self.forward_in_line(forward)
    }

    /// Asks the origin by a call if a stored response may yet be served, and otherwise in line.
    fn forward(&mut self, head: &Rc<RequestHead>, forward: Forward) -> Action {
        self.worker.metrics.forwarded(self.host, forward.reason());
        if !forward.has_stored()
            || !self.with_cache(head, |_, request, now| forward.wants_call(request, now))
        {
            return self.forward_in_line(forward);
        }
        let (caller, waiter) = (Caller::new(self.host, head), Some(self.state.id));
        match self.worker.calls.start(self.host, caller, forward, waiter) {
            Ok(call) => {
                self.state.phase = Phase::Calling(call);
                Action::PauseAll
            }
            Err(forward) => self.forward_in_line(forward),
        }
    }

    /// A 304 can be answered only with a direct reply, so without one the request asks for all.
    pub fn forward_in_line(&mut self, mut forward: Forward) -> Action {
        let stream = self.host;
        if forward.is_known_unaltered()
            && let Some(head) = self.state.head.clone()
            && head.settings.config.direct_replies
            && stream.filter_state(filter_state::RESPONSE_RULES).is_none()
        {
            self.state.may_reply_directly = true;
            self.with_cache(&head, |_, request, _| {
                forward.validate(request, |conditions| set_conditions(stream, conditions));
            });
        }
        self.state.phase = Phase::Forwarding(forward);
        Action::Continue
    }
}

fn set_conditions(stream: &impl Stream, conditions: &[(&str, &[u8])]) {
    // The headers are still ours to edit, so these calls cannot fail.
    for name in ["if-none-match", "if-modified-since"] {
        let _ = stream.remove_header(HeaderMap::Request, name.as_bytes());
    }
    for (name, value) in conditions {
        let _ = stream.add_header(HeaderMap::Request, name.as_bytes(), value);
    }
}
