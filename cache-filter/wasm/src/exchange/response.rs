//! What becomes of a response: it is passed on, copied as it passes, or replaced by a stored one.

use std::mem;

use proxy_wasm::types::Action;
use redan_cache_core::{
    Fields, Forward, Handling, Hit, NotStored, PROTOCOL_HEADER, Reason, Trouble, UPSTREAM_HEADER,
    is_unaltered,
};
use redan_filter_support::{Body, HeaderMap, Headers, Property};
use redan_http::pacing;

use super::{Exchange, Handle, Phase, give_up};
use crate::worker::with_cache;
use crate::{calls, metrics, replies, stalls};

impl Exchange {
    pub(super) fn response_headers(
        &mut self,
        id: u32,
        count: usize,
        end_of_stream: bool,
    ) -> Action {
        match mem::take(&mut self.phase) {
            Phase::Serving(hit) if hit.is_intact(count) => {}
            Phase::Serving(hit) => _ = replies::repair(&hit),
            // Anything but the pacer's answer is an error, and passes as it is.
            Phase::Pacing(paced)
                if HeaderMap::Response
                    .get(pacing::HEADER)
                    .is_ok_and(|mark| !mark.is_empty()) =>
            {
                let _ = replies::overwrite_head(&paced.hit);
                self.phase = Phase::Pacing(paced);
            }
            Phase::Forwarding(forward) => return self.receive(forward, end_of_stream),
            // Envoy has answered a paused request, at a timeout.
            other => {
                self.phase = other;
                self.leave(id);
            }
        }
        Action::Continue
    }

    fn receive(&mut self, forward: Forward, end_of_stream: bool) -> Action {
        let reason = forward.reason();
        let headers = HeaderMap::Response.read().unwrap_or_default();
        let handling = self.judge(forward, &headers, end_of_stream);
        let asked = self.asked.take();
        if let (Some(asked), Reason::Miss(_)) = (&asked, reason)
            && let Some(Some(due)) = with_cache(|cache, _| cache.take_anonymous_fetch())
        {
            match due.if_within.filter(|_| !end_of_stream) {
                Some(room) => self.phase = Phase::Measuring(asked.clone(), due.forward, room),
                None => calls::start_later(asked, due.forward),
            }
        }
        match handling.unwrap_or(Handling::Refuse(NotStored::Busy)) {
            Handling::Replace(hit) => return self.replace(hit, end_of_stream),
            Handling::Confirmed(hit) => {
                metrics::served(hit.source());
                pass_on(hit.cache_status());
            }
            Handling::Ignore => pass_on(&reason.cache_status(None)),
            Handling::Refuse(why) => {
                if let Reason::Miss(_) = reason {
                    metrics::not_stored(why);
                }
                pass_on(&reason.cache_status(Some(why)));
            }
            Handling::Fill(fill) => {
                pass_on(&reason.cache_status(None));
                // The route would add it to a direct reply, from which nothing removes it.
                let is_stamped = headers.get(UPSTREAM_HEADER).is_some();
                let vets = asked.is_some_and(|a| a.settings.direct_replies)
                    && fill.wants_vetting()
                    && !is_stamped;
                self.phase = Phase::Filling(fill, vets.then_some(headers));
                if end_of_stream {
                    self.commit();
                }
            }
        }
        Action::Continue
    }

    fn judge(
        &self,
        mut forward: Forward,
        response: &Headers,
        end_of_stream: bool,
    ) -> Option<Handling> {
        let response = Fields(&response.to_vec());
        let status = response.status().unwrap_or_default();
        // Envoy's own errors get the route's headers, a lifetime among them.
        let is_envoys = |details: Vec<u8>| details != b"via_upstream";
        let local = status >= 400 && Property::RESPONSE_DETAILS.get().is_some_and(is_envoys);
        let can_replace = |hit: &Hit| self.may_reply_directly || fits(hit, end_of_stream);
        let Some(asked) = &self.asked else {
            return Some(Handling::Ignore);
        };
        asked.with_cache(|cache, request, now| {
            let stale = Trouble::of(status, local).and_then(|trouble| {
                cache.on_failure(&mut forward, request, (status, trouble), now)
            });
            match stale.filter(can_replace) {
                Some(stale) => Handling::Replace(stale),
                None if local => {
                    cache.release(forward, now);
                    Handling::Refuse(NotStored::Status)
                }
                None if asked.preceded_rbac() => {
                    cache.release(forward, now);
                    Handling::Refuse(NotStored::Authorization)
                }
                None => cache.on_response(forward, request, response, now),
            }
        })
    }

    fn replace(&mut self, hit: Hit, end_of_stream: bool) -> Action {
        metrics::served(hit.source());
        if fits(&hit, end_of_stream) && replies::overwrite_head(&hit).is_ok() {
            self.phase = Phase::Overwriting(Some(hit));
        } else if replies::serve(&hit).is_ok() {
            return Action::Pause;
        }
        Action::Continue
    }

    pub(super) fn response_body(&mut self, handle: &Handle, size: usize, end_of_stream: bool) {
        match &mut self.phase {
            Phase::Overwriting(unsent) => {
                let hit = unsent.take();
                let _ = Body::Response.replace(size, hit.as_ref().map_or(&[], Hit::body));
            }
            Phase::Pacing(paced) => paced.replace_filler(size),
            Phase::Filling(fill, _) => {
                if !end_of_stream && fill.received() + size >= stalls::FROM_LEN {
                    stalls::note_chunk(handle);
                }
                let read = || Body::Response.read(0..size).ok();
                if let Some(Err(why)) = with_cache(|cache, _| cache.append(fill, size, read))
                    && let Phase::Filling(fill, _) = mem::take(&mut self.phase)
                {
                    give_up(*fill, why);
                } else if end_of_stream {
                    self.commit();
                }
            }
            Phase::Measuring(.., room) if size <= *room => {
                *room -= size;
                if end_of_stream {
                    self.commit();
                }
            }
            Phase::Measuring(..) => self.leave(handle.id),
            _ => {}
        }
    }

    /// The body has ended.
    pub(super) fn commit(&mut self) {
        let (fill, passed) = match mem::take(&mut self.phase) {
            Phase::Filling(fill, passed) => (fill, passed),
            Phase::Measuring(asked, forward, _) => return calls::start_later(&asked, forward),
            _ => return,
        };
        let length = fill.received();
        match (with_cache(|cache, now| cache.commit(*fill, now)), passed) {
            (Some(Ok(receipt)), Some(passed)) => {
                self.phase = Phase::Vetting(receipt, passed, length)
            }
            (Some(Err(why)), _) => metrics::not_stored(why),
            _ => {}
        }
    }

    /// Only the log callback sees a response as the other filters have left it.
    pub(super) fn vet(&self) {
        if let Phase::Vetting(receipt, passed, length) = &self.phase
            && Property::RESPONSE_SIZE.get() == Some((*length as u64).to_le_bytes().into())
            && let Ok(sent) = HeaderMap::Response.read()
            && is_unaltered(Fields(&passed.to_vec()), Fields(&sent.to_vec()))
        {
            with_cache(|cache, _| cache.vet(*receipt));
        }
    }
}

/// Whether the response can be turned into this one, which needs a body to edit.
fn fits(hit: &Hit, end_of_stream: bool) -> bool {
    !end_of_stream || hit.body().is_empty()
}

fn pass_on(cache_status: &str) {
    // The response is right without these edits, so a failure here is no reason to stop.
    for name in [UPSTREAM_HEADER, PROTOCOL_HEADER] {
        let _ = HeaderMap::Response.remove(name);
    }
    let _ = HeaderMap::Response.add("cache-status", cache_status.as_bytes());
}
