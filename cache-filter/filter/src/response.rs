//! What becomes of a response: it is passed on, copied as it passes, or replaced by a stored one.

use std::mem;

use redan_cache_core::{
    Forward, ForwardReason, Hit, NotStored, PROTOCOL_HEADER, ResponseAction, UPSTREAM_HEADER,
    UpstreamFailure, is_unaltered,
};
use redan_filter_api::{Action, Attribute, Direction, HeaderMap, Headers, Stream};
use redan_http::Fields;

use crate::exchange::{Exchange, Phase};
use crate::head::RequestHead;
use crate::{pacing, replies};

/// Envoy's smallest usual buffer. A pause before that is the origin's, which others would meet too.
const MIN_STALL_LEN: usize = 32 << 10;

impl<H: Stream> Exchange<'_, H> {
    pub fn on_response(&mut self, header_count: usize, end_of_stream: bool) -> Action {
        match mem::take(&mut self.state.phase) {
            Phase::Forwarding(forward) => return self.receive(forward, end_of_stream),
            Phase::Serving(hit) if hit.is_intact(header_count) => {}
            Phase::Serving(hit) => _ = replies::repair(self.host, &hit),
            Phase::Pacing(paced) if pacing::is_from_pacer(self.host) => {
                let _ = replies::overwrite_head(self.host, &paced.hit);
                self.state.phase = Phase::Pacing(paced);
            }
            // Envoy has answered in our place, as at a timeout.
            other => {
                self.state.phase = other;
                self.leave();
            }
        }
        Action::Continue
    }

    fn receive(&mut self, forward: Forward, end_of_stream: bool) -> Action {
        let (stream, reason) = (self.host, forward.reason());
        let headers = stream.headers(HeaderMap::Response).unwrap_or_default();
        let Some(head) = self.state.head.take() else {
            pass_on(stream, &reason.cache_status(None));
            return Action::Continue;
        };
        let action = self.decide(&head, forward, &headers, end_of_stream);
        if let Some(due) = (self.worker).with_cache(stream, |cache| cache.take_anonymous_fetch()) {
            match due.if_within.filter(|_| !end_of_stream) {
                Some(left) => self.state.phase = Phase::Measuring(head.clone(), due.forward, left),
                None => self.call_in_background(&head, due.forward),
            }
        }
        match action {
            ResponseAction::Replace(hit) => return self.replace(hit, end_of_stream),
            ResponseAction::Confirmed(hit) => {
                self.worker.metrics.served(stream, hit.cache_status());
                pass_on(stream, hit.cache_status_member());
            }
            ResponseAction::Ignore => pass_on(stream, &reason.cache_status(None)),
            ResponseAction::Refuse(why) => {
                if let ForwardReason::Miss(_) = reason {
                    self.worker.metrics.not_stored(stream, why);
                }
                pass_on(stream, &reason.cache_status(Some(why)));
            }
            ResponseAction::Fill(fill) => {
                pass_on(stream, &reason.cache_status(None));
                // The route would add the header to a direct reply, from which nothing removes it.
                let compares = head.settings.config.direct_replies
                    && fill.may_become_direct_reply()
                    && headers.get(UPSTREAM_HEADER).is_none();
                self.state.phase = Phase::Filling(fill, compares.then_some(headers));
                if end_of_stream {
                    self.on_response_end();
                }
            }
        }
        Action::Continue
    }

    fn decide(
        &mut self,
        head: &RequestHead,
        mut forward: Forward,
        response: &Headers,
        end_of_stream: bool,
    ) -> ResponseAction {
        let (stream, response) = (self.host, Fields(&response.to_vec()));
        let status = response.status().unwrap_or_default();
        // Envoy's own errors get the route's headers, a lifetime among them.
        let is_envoys = |details: Vec<u8>| details != b"via_upstream";
        let local =
            status >= 400 && (stream.attribute(Attribute::ResponseDetails)).is_some_and(is_envoys);
        let may_reply_directly = self.state.may_reply_directly;
        self.with_cache(head, |cache, request, now| {
            let stale = UpstreamFailure::of(status, local).and_then(|failure| {
                cache.on_failure(&mut forward, request, (status, failure), now)
            });
            let why = match stale.filter(|hit| may_reply_directly || fits(hit, end_of_stream)) {
                Some(stale) => return ResponseAction::Replace(stale),
                None if local => NotStored::Status,
                None if head.preceded_rbac(stream) => NotStored::Authorization,
                None => return cache.on_response(forward, request, response, now),
            };
            cache.on_unusable_response(forward, now);
            ResponseAction::Refuse(why)
        })
    }

    fn replace(&mut self, hit: Hit, end_of_stream: bool) -> Action {
        self.worker.metrics.served(self.host, hit.cache_status());
        if fits(&hit, end_of_stream) && replies::overwrite_head(self.host, &hit).is_ok() {
            self.state.phase = Phase::Overwriting(Some(hit));
            return Action::Continue;
        }
        Action::Reply(replies::hit(&hit))
    }

    pub fn on_response_chunk(&mut self, size: usize, end_of_stream: bool) {
        let stream = self.host;
        match &mut self.state.phase {
            Phase::Overwriting(unsent) => {
                let hit = unsent.take();
                let body = hit.as_ref().map_or(&[][..], Hit::body);
                let _ = stream.replace_body(Direction::Response, size, body);
            }
            Phase::Pacing(paced) => paced.replace_filler(stream, size),
            Phase::Filling(fill, _) => {
                if !end_of_stream && fill.received() + size >= MIN_STALL_LEN {
                    self.worker.fills.insert(self.state.id, true);
                }
                let read = || stream.body(Direction::Response, 0..size).ok();
                if let Err(why) = (self.worker).with_cache(stream, |c| c.append(fill, size, read))
                    && let Phase::Filling(fill, _) = mem::take(&mut self.state.phase)
                {
                    self.worker.give_up(stream, *fill, why);
                }
            }
            Phase::Measuring(.., left) if size <= *left => *left -= size,
            Phase::Measuring(..) => self.leave(),
            _ => {}
        }
        if end_of_stream {
            self.on_response_end();
        }
    }

    /// When a client stops reading, Envoy stops reading from the origin too, and those who wait for
    /// the copy would go at that client's pace.
    pub fn on_stall(&mut self) {
        if let Phase::Filling(fill, _) = &mut self.state.phase {
            (self.worker).with_cache(self.host, |cache| cache.on_stall(fill, self.host.now()));
        }
    }

    pub fn on_response_end(&mut self) {
        let stream = self.host;
        match mem::take(&mut self.state.phase) {
            Phase::Filling(fill, passed) => {
                let (length, now) = (fill.received(), stream.now());
                let stored = self.worker.with_cache(stream, |c| c.commit(*fill, now));
                match (stored, passed) {
                    (Ok(id), Some(passed)) => self.state.phase = Phase::Stored(id, passed, length),
                    (Ok(_), None) => {}
                    (Err(why), _) => self.worker.metrics.not_stored(stream, why),
                }
            }
            Phase::Measuring(head, forward, _) => self.call_in_background(&head, forward),
            other => self.state.phase = other,
        }
    }

    /// Only the log callback sees a response as the other filters have left it.
    pub fn on_log(&mut self) {
        let stream = self.host;
        if let Phase::Stored(body, passed, length) = &self.state.phase
            && stream.attribute(Attribute::ResponseSize)
                == Some((*length as u64).to_le_bytes().into())
            && let Ok(sent) = stream.headers(HeaderMap::Response)
            && is_unaltered(Fields(&passed.to_vec()), Fields(&sent.to_vec()))
        {
            (self.worker).with_cache(stream, |cache| cache.mark_unaltered(*body));
        }
    }
}

/// Whether the response can be turned into this one, which needs a body to edit.
fn fits(hit: &Hit, end_of_stream: bool) -> bool {
    !end_of_stream || hit.body().is_empty()
}

fn pass_on(stream: &impl Stream, cache_status: &str) {
    // The response is right without these edits, so a failure here is no reason to stop.
    for name in [UPSTREAM_HEADER, PROTOCOL_HEADER] {
        let _ = stream.remove_header(HeaderMap::Response, name.as_bytes());
    }
    let _ = stream.add_header(
        HeaderMap::Response,
        b"cache-status",
        cache_status.as_bytes(),
    );
}
