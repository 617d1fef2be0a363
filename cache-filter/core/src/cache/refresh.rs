//! Refreshing a stored response with a request of the cache's own.
//!
//! Envoy lets a filter give a 304 a body only by a reply that skips the other filters. So where it
//! can, the cache holds the client's request, asks the origin itself, and answers as for a hit.

use std::rc::Rc;
use std::time::Duration;

use super::forward::{Plan, relay};
use super::{Cache, Forward, Handling};
use crate::entry;
use crate::fields::{Field, Fields};
use crate::personal::Anonymous;
use crate::request::PARTIAL;
use crate::store::SharedData;
use crate::upstream::{CLIENT_HEADER, LOCAL_REPLY_HEADER, ROUTE_HEADER};
use crate::{Hit, NotStored, Request, Source, Trouble};

const MIN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(60);
/// Envoy's router adds it to every answer that it did not make itself.
const ANSWERED_HEADER: &str = "x-envoy-upstream-service-time";

const GET: Field<'static> = (b":method", b"GET");

/// A request for the host to send.
pub struct Call {
    pub headers: Vec<(Vec<u8>, Vec<u8>)>,
    pub timeout: Duration,
}

/// What came of a [`Call`]. It has no headers if it failed.
pub struct Answer<'a, R> {
    pub headers: Fields<'a>,
    pub length: usize,
    pub read_body: R,
}

impl Forward {
    /// Whether the stored response may yet be served, whether confirmed or in place of an error.
    pub fn wants_call(&self, request: &Request<'_>, now: Duration) -> bool {
        let (Plan::Fetch(fetch), Some(profile)) = (&self.0, request.profile) else {
            return false;
        };
        let reusable = fetch.stored().is_some_and(|stored| {
            stored.entry.head.has_validator()
                || (fetch.standing(&stored.entry, profile, now)).covers(Trouble::Error)
        });
        reusable && request.can_call && !request.is_head()
    }

    /// The client's request, but for the whole response unless the stored one is current.
    pub fn call(&self, request: &Request<'_>, client_address: &[u8]) -> Call {
        match self.anonymous(request) {
            Some(anonymous) => anonymous.with(request, |r| self.call_as(r, client_address)),
            None => self.call_as(request, client_address),
        }
    }

    /// The headers to ask with, if they are not the client's.
    fn anonymous<'a>(&self, request: &Request<'a>) -> Option<Anonymous<'a>> {
        match &self.0 {
            Plan::Fetch(fetch) if fetch.anonymous.is_some() => {
                Some(Anonymous::new(request, &request.profile?.key))
            }
            _ => None,
        }
    }

    fn call_as(&self, request: &Request<'_>, client_address: &[u8]) -> Call {
        let stored = self.stored().map(|stored| &stored.entry.head);
        let ours: [Field<'_>; 3] = [
            GET,
            (ROUTE_HEADER.as_bytes(), request.route),
            (CLIENT_HEADER.as_bytes(), client_address),
        ];
        let is_theirs = |(name, _): &Field<'_>| {
            ours.iter().all(|(own, _)| own != name) && PARTIAL.iter().all(|n| n.as_bytes() != *name)
        };
        let theirs = request.headers.0.iter().copied().filter(is_theirs);
        let conditions = stored.into_iter().flat_map(|head| head.conditions());
        let conditions = conditions.map(|(name, value)| (name.as_bytes(), value));
        // A response's first age includes how long the origin took with it.
        let slowness = stored.map_or(Duration::ZERO, |head| head.freshness.initial_age);
        Call {
            headers: entry::owned(theirs.chain(ours).chain(conditions)),
            timeout: (2 * slowness).clamp(MIN_TIMEOUT, MAX_TIMEOUT),
        }
    }
}

impl<S: SharedData> Cache<S> {
    /// Gives the response for the client. Without one, its request must go to the origin after all.
    pub fn on_answer(
        &mut self,
        forward: Forward,
        request: &Request<'_>,
        answer: Answer<'_, impl FnOnce() -> Option<Vec<u8>>>,
        now: Duration,
    ) -> Result<Hit, Forward> {
        if let Plan::Fetch(fetch) = &forward.0
            && (fetch.anonymous.as_ref()).is_some_and(|l| !l.accepts(answer.headers, answer.length))
        {
            return Err(forward);
        }
        match forward.anonymous(request) {
            Some(anonymous) => anonymous.with(request, |r| self.answer_as(forward, r, answer, now)),
            None => self.answer_as(forward, request, answer, now),
        }
    }

    fn answer_as(
        &mut self,
        mut forward: Forward,
        request: &Request<'_>,
        answer: Answer<'_, impl FnOnce() -> Option<Vec<u8>>>,
        now: Duration,
    ) -> Result<Hit, Forward> {
        let response = answer.headers;
        let (answered, local) = (
            response.has(ANSWERED_HEADER),
            response.has(LOCAL_REPLY_HEADER),
        );
        let status = response.status().filter(|_| answered).unwrap_or(504);
        let trouble = Trouble::of(status, local || !answered);
        if let Some(trouble) = trouble
            && let Some(stale) = self.on_failure(&mut forward, request, (status, trouble), now)
        {
            return Ok(stale);
        }
        let Plan::Fetch(fetch) = &mut forward.0 else {
            return Err(forward);
        };
        let largest = request.profile.map_or(0, |profile| profile.max_object());
        // Envoy refused the call, or the response is one to stream.
        if !answered || local && trouble.is_none() || answer.length > largest {
            if answer.length > largest
                && let Some(held) = fetch.held.take()
            {
                self.store.remove(&held.stored);
            }
            return Err(forward);
        }
        let Some(body) = (answer.read_body)() else {
            return Err(forward);
        };
        let miss = fetch.miss;
        fetch.validating = (fetch.stored()).is_some_and(|s| s.entry.head.has_validator());
        // A HEAD can start a refresh too.
        let as_get = [&[GET], request.headers.0].concat();
        let as_get = Request {
            headers: Fields(&as_get),
            ..*request
        };
        let handling = match local {
            true => Handling::Refuse(NotStored::Status),
            false => self.on_response(forward, &as_get, response, now),
        };
        let refusal = match handling {
            Handling::Replace(hit) | Handling::Confirmed(hit) => return Ok(hit),
            Handling::Fill(mut fill) => {
                match self.append(&mut fill, body.len(), || Some(body.clone())) {
                    Ok(()) => self.commit(*fill, now).err(),
                    Err(why) => {
                        self.give_up(*fill, why, now);
                        Some(why)
                    }
                }
            }
            Handling::Refuse(why) => Some(why),
            Handling::Ignore => Some(NotStored::Status),
        };
        let source = Source::Fetched(miss, refusal);
        Ok(relay(request, (status, response), Rc::new(body), source))
    }
}
