//! Copying a response as it passes.

use std::time::Duration;

use redan_http::fields::{self, Fields};

use super::forward::{Fetch, outcome_of};
use super::state::Cache;
use crate::admission::{self, Admitted, Candidate};
use crate::allowance::Reservation;
use crate::config::Profile;
use crate::request::Request;
use crate::status::NotStored;
use crate::store::{BodyId, FetchOutcome};
use crate::upstream;

/// A response that is still arriving. Others may be waiting for it, so it must end in
/// [`Cache::commit`] or [`Cache::give_up`].
pub struct Fill {
    fetch: Fetch,
    copy: PartialCopy,
}

pub(super) struct PartialCopy {
    admitted: Admitted,
    declared_length: Option<u64>,
    largest: usize,
    max_variants: usize,
    body: Vec<u8>,
    reservation: Reservation,
}

impl Fill {
    pub(super) fn new(mut fetch: Fetch, copy: PartialCopy) -> Self {
        fetch.pinned = None;
        Self { fetch, copy }
    }

    /// Whether it is worth checking what the filters before the cache do with it. Envoy would give
    /// a direct reply a type if it has none, and the route's headers twice, which breaks CORS.
    pub fn may_become_direct_reply(&self) -> bool {
        let Admitted { head, replaces, .. } = &self.copy.admitted;
        *replaces
            && head.header("content-type").is_some()
            && head.header("access-control-allow-origin").is_none()
    }

    /// How much of the body has arrived.
    pub fn received(&self) -> usize {
        self.copy.body.len()
    }
}

impl Cache {
    pub(super) fn start_fill(
        &mut self,
        fetch: &Fetch,
        (request, profile): (&Request<'_>, &Profile),
        response: Fields<'_>,
        now: Duration,
    ) -> Result<PartialCopy, NotStored> {
        if request.is_head() {
            return Err(NotStored::Head);
        }
        let mut candidate = Candidate {
            request,
            profile,
            key: &fetch.key,
            requested: fetch.requested,
            status: response.status().ok_or(NotStored::Status)?,
            headers: response,
        };
        // The answer to `If-Range` leaves out what describes the body (RFC 9110, 15.3.7).
        let whole_length =
            admission::whole_length(response).filter(|_| !request.headers.has("if-range"));
        let mut as_whole;
        if whole_length.is_some() {
            as_whole = response.0.to_vec();
            as_whole.retain(|(name, _)| name != b"content-range");
            (candidate.status, candidate.headers) = (200, Fields(&as_whole));
        }
        let admitted = candidate.admit(now)?;
        if candidate.status != 204 && whole_length.is_none() && !upstream::is_framed(response) {
            return Err(NotStored::Unframed);
        }
        let declared = || response.first("content-length").and_then(fields::number);
        let mut copy = PartialCopy {
            admitted,
            declared_length: whole_length.or_else(declared),
            largest: profile.max_object().min(self.store.max_body()),
            max_variants: profile.max_variants as usize,
            body: Vec::new(),
            reservation: self.store.empty_reservation(),
        };
        let length = copy.declared_length.unwrap_or(0).try_into();
        self.reserve(&mut copy, length.unwrap_or(usize::MAX))?;
        Ok(copy)
    }

    /// Adds `length` bytes, which are read only if there is room for them.
    pub fn append(
        &mut self,
        fill: &mut Fill,
        length: usize,
        read: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<(), NotStored> {
        self.reserve(&mut fill.copy, length)?;
        let chunk = read().filter(|chunk| chunk.len() == length);
        fill.copy.body.extend(chunk.ok_or(NotStored::CutOff)?);
        Ok(())
    }

    fn reserve(&mut self, copy: &mut PartialCopy, more: usize) -> Result<(), NotStored> {
        let needed = copy.body.len().saturating_add(more);
        if needed > copy.largest {
            return Err(NotStored::TooLarge);
        }
        let capacity = match copy.body.capacity() {
            enough if enough >= needed => enough,
            short => (short * 2).clamp(needed, copy.largest),
        };
        let footprint = copy.admitted.head.footprint() + capacity;
        self.store.resize(&mut copy.reservation, footprint)?;
        copy.body.reserve_exact(capacity - copy.body.len());
        Ok(())
    }

    /// Stores a response whose end has arrived.
    pub fn commit(&mut self, fill: Fill, now: Duration) -> Result<BodyId, NotStored> {
        let Fill { mut fetch, copy } = fill;
        let Admitted {
            head, shareable, ..
        } = copy.admitted;
        let stored = match copy.declared_length {
            Some(declared) if declared != copy.body.len() as u64 => Err(NotStored::CutOff),
            _ => (self.store).insert(head, copy.body, fetch.generation, copy.max_variants),
        };
        let outcome = match stored {
            Ok(_) if shareable => FetchOutcome::Done,
            Ok(_) => FetchOutcome::HitForPass,
            Err(why) => outcome_of(why),
        };
        self.unlock(&mut fetch, outcome, now);
        stored
    }

    /// Lets one of those who wait fetch for the others. The copy goes on, and is stored if it ends.
    /// That happens once: if the pause is the origin's, all who wait would otherwise end up there.
    pub fn on_stall(&mut self, fill: &mut Fill, now: Duration) {
        if (fill.fetch.lock.as_ref()).is_some_and(|lock| !lock.follows_stall) {
            self.unlock(&mut fill.fetch, FetchOutcome::Stalled, now);
        }
    }

    /// Ends a copy that will not be stored.
    pub fn give_up(&mut self, mut fill: Fill, why: NotStored, now: Duration) {
        self.unlock(&mut fill.fetch, outcome_of(why), now);
    }
}
