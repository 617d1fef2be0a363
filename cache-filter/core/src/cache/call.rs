//! Refreshing a stored response with a request of the cache's own.
//!
//! Envoy lets a filter give a 304 a body only by a reply that skips the other filters. So where it
//! can, the cache holds the client's request, asks the origin itself, and answers as for a hit.

use std::sync::Arc;
use std::time::Duration;

use redan_filter_api::CallResponse;
use redan_http::{Field, Fields};

use super::forward::{Forward, ForwardKind};
use super::response::{ResponseAction, relay};
use super::state::Cache;
use crate::credentials::AnonymousHeaders;
use crate::entry;
use crate::hit::Hit;
use crate::request::{PARTIAL, Request};
use crate::reuse::Reuse;
use crate::status::{CacheStatus, NotStored};
use crate::upstream::{CLIENT_HEADER, LOCAL_REPLY_HEADER, ROUTE_HEADER, UpstreamFailure};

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

impl Forward {
    /// Whether the stored response may yet be served, whether confirmed or in place of an error.
    pub fn wants_call(&self, request: &Request<'_>, now: Duration) -> bool {
        let (ForwardKind::Fetch(fetch), Some(profile)) = (&self.0, request.profile) else {
            return false;
        };
        let reusable = fetch.stored().is_some_and(|stored| {
            stored.entry.head.has_validator()
                || Reuse::of(&stored.entry, profile, &fetch.client, now)
                    .covers(UpstreamFailure::Error)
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
    fn anonymous<'a>(&self, request: &Request<'a>) -> Option<AnonymousHeaders<'a>> {
        match &self.0 {
            ForwardKind::Fetch(fetch) if fetch.anonymous.is_some() => {
                Some(AnonymousHeaders::new(request, &request.profile?.key))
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

impl Cache {
    /// Gives the response for the client. Without one, its request must go to the origin after all.
    /// `None` stands for a call that was lost.
    pub fn on_call_response(
        &mut self,
        forward: Forward,
        request: &Request<'_>,
        response: Option<&dyn CallResponse>,
        now: Duration,
    ) -> Result<Hit, Forward> {
        match forward.anonymous(request) {
            Some(anonymous) => {
                anonymous.with(request, |r| self.respond_as(forward, r, response, now))
            }
            None => self.respond_as(forward, request, response, now),
        }
    }

    fn respond_as(
        &mut self,
        mut forward: Forward,
        request: &Request<'_>,
        call: Option<&dyn CallResponse>,
        now: Duration,
    ) -> Result<Hit, Forward> {
        let (headers, length) = call
            .map(|call| (call.headers(), call.body_len()))
            .unwrap_or_default();
        let response = Fields(&headers.to_vec());
        if let ForwardKind::Fetch(fetch) = &forward.0
            && (fetch.anonymous.as_ref())
                .is_some_and(|expected| !expected.accepts(response, length))
        {
            return Err(forward);
        }
        let (answered, local) = (
            response.has(ANSWERED_HEADER),
            response.has(LOCAL_REPLY_HEADER),
        );
        let status = response.status().filter(|_| answered).unwrap_or(504);
        let failure = UpstreamFailure::of(status, local || !answered);
        if let Some(failure) = failure
            && let Some(stale) = self.on_failure(&mut forward, request, (status, failure), now)
        {
            return Ok(stale);
        }
        let ForwardKind::Fetch(fetch) = &mut forward.0 else {
            return Err(forward);
        };
        let largest = request.profile.map_or(0, |profile| profile.max_object());
        // Envoy refused the call, or the response is one to stream.
        if !answered || local && failure.is_none() || length > largest {
            if length > largest
                && let Some(pinned) = fetch.pinned.take()
            {
                self.store.remove(&pinned.stored);
            }
            return Err(forward);
        }
        let Some(body) = call.and_then(|call| call.body().ok()) else {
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
        let action = match local {
            true => ResponseAction::Refuse(NotStored::Status),
            false => self.on_response(forward, &as_get, response, now),
        };
        let refusal = match action {
            ResponseAction::Replace(hit) | ResponseAction::Confirmed(hit) => return Ok(hit),
            ResponseAction::Fill(mut fill) => {
                match self.append(&mut fill, body.len(), || Some(body.clone())) {
                    Ok(()) => self.commit(*fill, now).err(),
                    Err(why) => {
                        self.give_up(*fill, why, now);
                        Some(why)
                    }
                }
            }
            ResponseAction::Refuse(why) => Some(why),
            ResponseAction::Ignore => Some(NotStored::Status),
        };
        let cache_status = CacheStatus::Fetched(miss, refusal);
        let body = Arc::new(body);
        Ok(relay(request, (status, response), body, cache_status))
    }
}
