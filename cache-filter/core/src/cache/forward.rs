//! A request on its way to the origin.

use std::time::Duration;

use redan_http::conditional::weakly_equal;
use redan_http::fields::{self, Fields};

use super::fingerprint::Fingerprint;
use crate::allowance::Reservation;
use crate::directives::Directives;
use crate::key::Key;
use crate::request::Request;
use crate::status::{Bypass, ForwardReason, Miss, NotStored};
use crate::store::{FetchOutcome, Generation, Lock, Stored};

/// A request for the origin. Others may be waiting for it, so it must end in one of the
/// [`crate::Cache`]'s methods that take it.
pub struct Forward(pub(super) ForwardKind);

pub(super) enum ForwardKind {
    Bypass(Bypass),
    Fetch(Box<Fetch>),
}

pub(super) struct Fetch {
    pub miss: Miss,
    pub key: Key,
    pub generation: Generation,
    pub requested: Duration,
    pub client: Directives,
    /// What is stored, though it would not do without asking.
    pub pinned: Option<Pinned>,
    pub lock: Option<Lock>,
    /// The request's conditions are ours, not the client's.
    pub validating: bool,
    /// Set on a fetch without the client's credentials, to what the client got with them.
    pub anonymous: Option<Fingerprint>,
}

pub(super) struct Pinned {
    pub stored: Stored,
    pub _reservation: Reservation,
}

/// A call that a response has made worthwhile. No client waits for its answer, but other requests
/// may wait for its lock.
pub struct AnonymousFetch {
    pub forward: Forward,
    /// Set if the response has no length. Envoy buffers the answer to a call, so it must not be
    /// made until the client's own body has ended within so many bytes.
    pub if_within: Option<usize>,
}

impl Forward {
    pub fn bypass(reason: Bypass) -> Self {
        Self(ForwardKind::Bypass(reason))
    }

    pub(super) fn fetch(fetch: Fetch) -> Self {
        Self(ForwardKind::Fetch(Box::new(fetch)))
    }

    pub fn reason(&self) -> ForwardReason {
        match &self.0 {
            ForwardKind::Bypass(bypass) => ForwardReason::Bypass(*bypass),
            ForwardKind::Fetch(fetch) => ForwardReason::Miss(fetch.miss),
        }
    }

    /// Whether there is a stored response, though it would not do without asking.
    pub fn has_stored(&self) -> bool {
        self.stored().is_some()
    }

    /// Whether there is a stored response that the filters before the cache once left unchanged.
    pub fn is_known_unaltered(&self) -> bool {
        self.stored().is_some_and(Stored::is_known_unaltered)
    }

    /// Makes the request ask whether the stored response is current. `replace` is given the
    /// headers that take the place of the client's conditions.
    pub fn validate(&mut self, request: &Request<'_>, replace: impl FnOnce(&[(&str, &[u8])])) {
        if let ForwardKind::Fetch(fetch) = &mut self.0
            && let Some(pinned) = fetch.pinned.as_ref().filter(|_| !request.is_head())
        {
            let conditions: Vec<_> = pinned.stored.entry.head.conditions().collect();
            fetch.validating = !conditions.is_empty();
            if fetch.validating {
                replace(&conditions);
            }
        }
    }

    pub(super) fn stored(&self) -> Option<&Stored> {
        match &self.0 {
            ForwardKind::Bypass(_) => None,
            ForwardKind::Fetch(fetch) => fetch.stored(),
        }
    }
}

impl Fetch {
    pub fn stored(&self) -> Option<&Stored> {
        self.pinned.as_ref().map(|pinned| &pinned.stored)
    }

    /// Whether a response says that the stored one is current (RFC 9111, 4.3.4 and 4.3.5).
    pub fn is_confirmed(&self, request: &Request<'_>, response: Fields<'_>) -> bool {
        let Some(Stored { entry, .. }) = self.stored() else {
            return false;
        };
        let own = |name| Some((response.first(name)?, entry.head.header(name)));
        let identifies = || match (own("etag"), own("last-modified")) {
            (Some((new, old)), _) => old.is_some_and(|old| weakly_equal(new, old)),
            (None, Some((new, old))) => Some(new) == old,
            (None, None) => false,
        };
        let length = response.first("content-length").and_then(fields::number);
        match response.status() {
            Some(304) => self.validating || identifies(),
            Some(200) if request.is_head() && entry.head.status == 200 => {
                identifies() && length.is_none_or(|length| length == entry.body.len() as u64)
            }
            _ => false,
        }
    }
}

/// What a refusal means for those who wait, and for later requests.
pub(super) fn outcome_of(refusal: NotStored) -> FetchOutcome {
    use NotStored::*;
    match refusal {
        Invalidated | CutOff | Upstream => FetchOutcome::Done,
        Head | Status | Busy => FetchOutcome::Unshared,
        NoStore | Private | NoCache | SetCookie | Authorization | Credentials | Vary | Stream
        | Unframed | NoLifetime | Expired | TooLarge => FetchOutcome::HitForPass,
    }
}
