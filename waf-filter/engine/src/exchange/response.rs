//! The response's side of an exchange. Only SecLang rules and tunnels have a use for it.

use std::ops::Range;

use super::state::State;
use super::{Decision, Exchange};
use crate::body::Extent;
use crate::turns;

impl Exchange {
    /// Whether [`Self::response_headers`] needs the headers. If not, none need be given.
    pub fn reads_response(&self) -> bool {
        self.wants_tunnel
            || self
                .chosen()
                .program()
                .is_some_and(|program| program.reads_response)
    }

    /// As [`Self::request_headers`].
    pub fn response_headers<'h>(
        &mut self,
        headers: impl IntoIterator<Item = (&'h [u8], &'h [u8])> + Clone,
        end_of_stream: bool,
        can_hold: bool,
    ) -> Decision {
        if self.inspection.refusal().is_some() {
            return Decision::Release;
        }
        if self.wants_tunnel {
            let status = headers
                .clone()
                .into_iter()
                .find(|&(name, _)| name == b":status");
            // Once the upstream has agreed to a tunnel, its traffic is no HTTP body.
            if status.is_some_and(|(_, status)| {
                status == b"101"
                    || (self.request().method() == b"CONNECT" && status.starts_with(b"2"))
            }) {
                self.state = State::Done;
                self.share.set(0);
            }
        }
        let wants_body = self
            .inspection
            .with_rules(|rules, cx| rules.response_headers(cx, headers));
        self.holds_response = wants_body == Some(true) && !end_of_stream;
        if !self.holds_response {
            let body = (wants_body == Some(true)).then_some(&[][..]);
            turns::finish(self.judge_response(body, Extent::Whole, false));
        }
        let hold = self.holds_response && can_hold;
        self.conclude(if hold {
            Decision::Hold
        } else {
            Decision::Release
        })
    }

    /// Whether the response's body has to be shown.
    pub fn holds_response(&self) -> bool {
        self.holds_response
    }

    /// As [`Self::request_body`].
    pub fn response_body(
        &mut self,
        held: usize,
        end_of_stream: bool,
        read: impl Fn(Range<usize>) -> Vec<u8>,
    ) -> Decision {
        turns::finish(self.response_body_in_turns(held, end_of_stream, read))
    }

    pub async fn response_body_in_turns(
        &mut self,
        held: usize,
        end_of_stream: bool,
        read: impl Fn(Range<usize>) -> Vec<u8>,
    ) -> Decision {
        let Some(program) = self.chosen().program().filter(|_| self.holds_response) else {
            return Decision::Release;
        };
        let limit = program.settings.response_limit as usize;
        if !self.is_overloaded(held) && held <= limit && !end_of_stream {
            return Decision::Hold;
        }
        self.holds_response = false;
        let extent = match end_of_stream && held <= limit {
            true => Extent::Whole,
            false => Extent::Prefix,
        };
        self.judge_response(Some(&read(0..held.min(limit))), extent, held > limit)
            .await;
        self.share.set(0);
        self.conclude(Decision::Release)
    }

    async fn judge_response(&mut self, body: Option<&[u8]>, extent: Extent, is_too_large: bool) {
        if self.inspection.refusal().is_none() && self.inspection.transaction.is_some() {
            self.inspection
                .await_rules(async |rules, cx| {
                    rules.response_body(cx, body, extent, is_too_large).await
                })
                .await;
        }
    }
}
