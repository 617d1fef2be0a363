//! The way from a request's headers to a reply, a pause or the origin.

use std::mem;

use proxy_wasm::types::Action;
use redan_cache_core::{Bypass, Decision, Forward, Hit, Signal};
use redan_filter_support::{HeaderMap, Property};

use super::{Exchange, Handle, Phase};
use crate::asked::Asked;
use crate::paced::{self, Paced};
use crate::root::Order;
use crate::{calls, metrics, replies, waiters};

impl Exchange {
    pub(super) fn begin(&mut self, handle: &Handle) -> Action {
        let asked = self.asked.as_deref();
        if asked.is_some_and(|asked| asked.settings.order == Order::Unknown) {
            return self.forward(Forward::bypass(Bypass::FilterOrder), handle);
        }
        if asked.and_then(replies::purge).is_some() {
            return Action::Pause;
        }
        let decide =
            |asked: &Asked| asked.with_cache(|cache, request, now| cache.on_request(request, now));
        self.act(asked.and_then(decide), handle)
    }

    pub(super) fn wake(&mut self, signal: Option<Signal>, handle: &Handle) -> Action {
        let (Phase::Waiting(wait), Some(asked)) = (mem::take(&mut self.phase), &self.asked) else {
            return Action::Pause;
        };
        let decision =
            asked.with_cache(|cache, request, now| cache.on_wake(request, wait, signal, now));
        self.act(decision, handle)
    }

    fn act(&mut self, decision: Option<Decision>, handle: &Handle) -> Action {
        match decision {
            Some(Decision::Hit(hit)) => self.serve(hit),
            Some(Decision::Refresh(stale, forward)) => {
                if let Some(asked) = &self.asked {
                    calls::start_later(asked, forward);
                }
                self.serve(stale)
            }
            Some(Decision::Wait(wait)) => {
                waiters::add(&wait, handle.clone());
                self.phase = Phase::Waiting(wait);
                Action::Pause
            }
            Some(Decision::Unsatisfiable) if replies::unsatisfiable().is_ok() => {
                metrics::unsatisfiable();
                Action::Pause
            }
            Some(Decision::Forward(forward)) => self.forward(forward, handle),
            _ => self.forward(Forward::bypass(Bypass::Unavailable), handle),
        }
    }

    pub(super) fn serve(&mut self, hit: Hit) -> Action {
        if paced::suits(&hit) && !self.has_body {
            let Some(paced) = Paced::begin(hit) else {
                metrics::forwarded(Forward::bypass(Bypass::Unavailable).reason());
                return self.forward_in_line(Forward::bypass(Bypass::Unavailable));
            };
            metrics::served(paced.hit.source());
            self.phase = Phase::Pacing(Box::new(paced));
            return Action::Continue;
        }
        if replies::serve(&hit).is_err() {
            return self.forward_in_line(Forward::bypass(Bypass::Unavailable));
        }
        metrics::served(hit.source());
        self.phase = Phase::Serving(hit);
        Action::Pause
    }

    fn forward(&mut self, mut forward: Forward, handle: &Handle) -> Action {
        metrics::forwarded(forward.reason());
        if let Some(asked) = self.asked.as_ref().filter(|_| forward.has_stored())
            && asked.with_cache(|_, request, now| forward.wants_call(request, now)) == Some(true)
        {
            match calls::start(asked, forward, handle.clone()) {
                Ok(token) => {
                    self.phase = Phase::Calling(token);
                    return Action::Pause;
                }
                Err(unsent) => forward = unsent,
            }
        }
        self.forward_in_line(forward)
    }

    /// A 304 can be answered only with a direct reply, so without one the request asks for all.
    pub(super) fn forward_in_line(&mut self, mut forward: Forward) -> Action {
        if let Some(asked) = &self.asked
            && asked.settings.direct_replies
            && forward.is_vetted()
            && Property::RESPONSE_RULES.get().is_none()
        {
            self.may_reply_directly = true;
            asked.with_cache(|_, request, _| forward.validate(request, set_conditions));
        }
        self.phase = Phase::Forwarding(forward);
        Action::Continue
    }
}

fn set_conditions(conditions: &[(&str, &[u8])]) {
    // The headers are still ours to edit, so these calls cannot fail.
    for name in ["if-none-match", "if-modified-since"] {
        let _ = HeaderMap::Request.remove(name);
    }
    for (name, value) in conditions {
        let _ = HeaderMap::Request.add(name, value);
    }
}
