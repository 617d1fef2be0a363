//! What a set records of one cache lock: who is fetching a response for everyone, and how the last
//! attempt went.

use std::time::Duration;

use crate::upstream::UpstreamFailure;

/// How long requests do not wait for each other after a response that they could not share.
const HIT_FOR_PASS: Duration = Duration::from_secs(120);
/// How long an origin that failed is left alone, while there is a stale response to serve.
const BACKOFF: Duration = Duration::from_secs(1);
/// How long a failure is remembered, so that nobody waits for the next attempt.
const FAILURE_MEMORY: Duration = Duration::from_secs(60);

/// Why a fetch gives up its lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FetchOutcome {
    /// Those who waited look again, and one takes over if they find nothing.
    Done,
    /// The same, but the fetch goes on, at the pace of a client that may have stopped reading.
    Stalled,
    /// The response was of no use to others, who now each fetch their own.
    Unshared,
    /// The same, and it holds for later requests too.
    HitForPass,
    Failed(UpstreamFailure),
}

impl FetchOutcome {
    /// Whether waiting for another fetch would be in vain.
    pub(super) fn ends_waiting(self) -> bool {
        !matches!(self, Self::Done | Self::Stalled)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LockState {
    pub(super) id: u64,
    /// Unique to the fetch under way, or 0 without one.
    pub(super) owner: u64,
    /// When the owner loses its place, or `last` no longer holds. In whole milliseconds.
    pub until: Duration,
    pub(super) last: FetchOutcome,
    /// A request waits for the owner.
    pub(super) watched: bool,
}

impl LockState {
    pub fn is_held(&self, now: Duration) -> bool {
        self.owner != 0 && now < self.until
    }

    pub fn is_hit_for_pass(&self, now: Duration) -> bool {
        self.last == FetchOutcome::HitForPass
            && match self.owner {
                0 => now < self.until,
                _ => (self.until..self.until + HIT_FOR_PASS).contains(&now),
            }
    }

    /// Whether a stalled fetch has given the lock up before its time.
    pub fn is_handed_over(&self, now: Duration) -> bool {
        self.last == FetchOutcome::Stalled && now < self.until
    }

    /// What went wrong lately. A fetch that outlasts its lock has had no answer.
    pub fn failure(&self, now: Duration) -> Option<UpstreamFailure> {
        match self.last {
            _ if self.is_forgotten(now) => None,
            FetchOutcome::Failed(failure) => Some(failure),
            FetchOutcome::HitForPass => None,
            _ => (self.owner != 0 && now >= self.until).then_some(UpstreamFailure::Unreachable),
        }
    }

    pub(super) fn is_forgotten(&self, now: Duration) -> bool {
        now >= self.until + FAILURE_MEMORY
    }

    /// What later requests must know once the owner has given the lock up, if anything.
    pub(super) fn after(self, outcome: FetchOutcome, now: Duration) -> Option<Self> {
        let until = match outcome {
            FetchOutcome::Done | FetchOutcome::Unshared => return None,
            FetchOutcome::Stalled => self.until,
            FetchOutcome::HitForPass => now + HIT_FOR_PASS,
            FetchOutcome::Failed(_) => now + BACKOFF,
        };
        Some(Self {
            id: self.id,
            owner: 0,
            until,
            last: outcome,
            watched: false,
        })
    }

    pub(super) fn decode([id, owner, rest]: [u64; 3]) -> Self {
        Self {
            id,
            owner,
            until: Duration::from_millis(rest >> 3),
            watched: rest & 4 != 0,
            last: match rest & 3 {
                // Of the outcomes that are written as 0, no other is kept without an owner.
                0 if owner == 0 => FetchOutcome::Stalled,
                0 => FetchOutcome::Done,
                1 => FetchOutcome::HitForPass,
                2 => FetchOutcome::Failed(UpstreamFailure::Error),
                _ => FetchOutcome::Failed(UpstreamFailure::Unreachable),
            },
        }
    }

    pub(super) fn encode(&self) -> [u64; 3] {
        let last = match self.last {
            FetchOutcome::Done | FetchOutcome::Stalled | FetchOutcome::Unshared => 0,
            FetchOutcome::HitForPass => 1,
            FetchOutcome::Failed(UpstreamFailure::Error) => 2,
            FetchOutcome::Failed(UpstreamFailure::Unreachable) => 3,
        };
        let rest = (self.until.as_millis() as u64) << 3 | u64::from(self.watched) << 2 | last;
        [self.id, self.owner, rest]
    }
}
