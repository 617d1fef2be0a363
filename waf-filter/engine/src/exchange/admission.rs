//! Refusals that need no look at a body: for its size, its pace, the worker's memory, or the head.

use std::time::Duration;

use super::Exchange;
use super::state::State;
use crate::body::coding::Coding;
use crate::finding::Gate;

/// Past this, trying the rules on the head first costs little beside the body.
const HEAVY_LEN: usize = 64 << 10;
/// What a compressed body may have inflated to when it first has to wait for its turn.
const FIRST_INFLATION: usize = 1 << 20;
/// A body gets this long, and a second more for each [`LEAST_RATE`] bytes that it brings.
const GRACE: Duration = Duration::from_secs(60);
const LEAST_RATE: u64 = 500;

impl Exchange {
    /// Many rule sets add up a score in phase 1, and act on it only after the body.
    pub(super) fn rehearse_before_heavy_body(&mut self, held: usize) {
        let (State::Holding(kind) | State::Messages(kind, _)) = &self.state else {
            return;
        };
        if !self.is_rehearsed && (held > HEAVY_LEN || !kind.codings.is_empty()) {
            self.is_rehearsed = true;
            self.inspection.rehearse();
        }
    }

    /// A body that is all there may wait for its turns, so it still counts against the budget.
    pub(super) fn admit(&mut self, len: usize, codings: &[Coding]) {
        self.is_overloaded(len + codings.len() * FIRST_INFLATION);
    }

    /// A trickle would keep its connection for ever. Streams and tunnels may be slow by nature.
    pub(super) fn check_rate(&mut self, received: u64) {
        let has_end = matches!(self.state, State::Holding(_))
            || !matches!(self.state, State::Done) && self.declared_length().is_some();
        if has_end && !self.wants_tunnel {
            let now = self.inspection.host.now();
            let taken = now.saturating_sub(*self.body_began.get_or_insert(now));
            if taken > GRACE + Duration::from_secs(received / LEAST_RATE) {
                let reason = "fewer than 500 bytes a second, after the first minute";
                self.inspection.gate(Gate::SlowBody, reason);
            }
        }
    }

    pub(super) fn check_message_size(&mut self, size: usize) {
        self.check_size(size as u64);
        if size > self.inspection.inspect_limit {
            self.inspection.past_limit();
        }
    }

    pub(super) fn check_size(&mut self, size: u64) {
        let settings = self.chosen().program().map(|program| &program.settings);
        let rules = self.inspection.transaction.as_ref();
        if settings.is_some_and(|own| own.rejects_large_request && size > own.request_limit)
            && rules.is_some_and(|rules| rules.enforces() && rules.wants_request_body())
        {
            self.inspection
                .gate(Gate::BodySize, "larger than SecRequestBodyLimit");
        }
        if size > self.inspection.max_body {
            self.inspection
                .gate(Gate::BodySize, "larger than max_body_mb");
        }
    }

    pub(super) fn is_overloaded(&mut self, held: usize) -> bool {
        let plan = self.chosen().plan();
        let of_host = self
            .share
            .ceiling()
            .max(2 * self.inspection.inspect_limit as u64);
        let limit = plan.max_buffered.min(of_host);
        let over = self
            .share
            .is_over(held, limit, || self.inspection.host.now());
        if over {
            self.inspection
                .gate(Gate::Overload, "this worker holds too many body bytes");
        }
        over
    }
}
