//! A request's way through one worker's cache: look up, forward, fill, commit.

use std::time::Duration;

use crate::entry::Head;
use crate::fields::{self, Fields};
use crate::key::Key;
use crate::request::{self, Request};
use crate::response::{self, Fetch};
use crate::store::{Claim, Found, SharedData, Store, Ticket, Usage};
use crate::{Bypass, Hit, Miss, NotStored, Reason};

/// One worker's view of the cache. `now` is always the time since the Unix epoch.
pub struct Cache<S> {
    store: Store<S>,
}

pub enum Decision {
    Hit(Hit),
    Forward(Forward),
    /// A miss for a client that said `only-if-cached`. The answer is 504.
    Unsatisfiable,
}

/// A request on its way to the origin.
pub struct Forward(Plan);

enum Plan {
    Bypass(Bypass),
    Fetch {
        miss: Miss,
        key: Key,
        ticket: Ticket,
        requested: Duration,
    },
}

impl Forward {
    pub fn bypass(reason: Bypass) -> Self {
        Self(Plan::Bypass(reason))
    }

    pub fn reason(&self) -> Reason {
        match self.0 {
            Plan::Bypass(bypass) => Reason::Bypass(bypass),
            Plan::Fetch { miss, .. } => Reason::Miss(miss),
        }
    }
}

/// What to do with a response beside passing it on.
pub enum Handling {
    Ignore,
    Refuse(NotStored),
    Fill(Box<Fill>),
}

/// A copy of a response that is still arriving. Dropping it stores nothing.
pub struct Fill {
    head: Head,
    ticket: Ticket,
    declared_length: Option<u64>,
    body: Vec<u8>,
    claim: Claim,
}

impl<S: SharedData> Cache<S> {
    /// Joins the other workers. `random` must differ in each VM and be unknown to clients.
    pub fn join(shared: S, random: [u64; 3], max_memory_mb: u32, now: Duration) -> Option<Self> {
        let store = Store::join(shared, random, u64::from(max_memory_mb) << 20, now)?;
        Some(Self { store })
    }

    /// To be called every second or so: applies the budget, and divides it among the workers.
    pub fn maintain(&mut self, max_memory_mb: u32, now: Duration) {
        self.store.maintain(u64::from(max_memory_mb) << 20, now);
    }

    /// What has changed in the shared store through this worker since the last call.
    pub fn take_usage(&mut self) -> Usage {
        self.store.take_usage()
    }

    pub fn on_request(&mut self, request: &Request<'_>, now: Duration) -> Decision {
        self.look_up(request, now)
            .unwrap_or_else(|bypass| Decision::Forward(Forward::bypass(bypass)))
    }

    fn look_up(&mut self, request: &Request<'_>, now: Duration) -> Result<Decision, Bypass> {
        let (profile, client) = request.admit()?;
        let key = Key::of(request.headers).ok_or(Bypass::Url)?;
        let selects = |head: &Head| head.vary.selector(request) == head.selector;
        let (found, ticket) = self.store.find(&key, selects).ok_or(Bypass::Unavailable)?;
        let miss = match found {
            Found::Nothing => Miss::Uri,
            Found::OtherVariants => Miss::Vary,
            Found::Entry(entry) => {
                let age = entry.head.freshness.age(now);
                match entry.head.freshness.remaining(profile, now) {
                    None => Miss::Stale,
                    Some(ttl) if !request::accepts(&client, age, ttl) => Miss::Request,
                    Some(ttl) => return Ok(Decision::Hit(Hit::new(entry, request, age, ttl))),
                }
            }
        };
        if client.only_if_cached {
            return Ok(Decision::Unsatisfiable);
        }
        Ok(Decision::Forward(Forward(Plan::Fetch {
            miss,
            key,
            ticket,
            requested: now,
        })))
    }

    pub fn on_response(
        &mut self,
        forward: Forward,
        request: &Request<'_>,
        response: Fields<'_>,
        now: Duration,
    ) -> Handling {
        if request.is_unsafe() && matches!(response.status(), Some(200..400)) {
            self.invalidate(request.headers, response);
        }
        let (
            Plan::Fetch {
                key,
                ticket,
                requested,
                ..
            },
            Some(profile),
        ) = (forward.0, request.profile)
        else {
            return Handling::Ignore;
        };
        let fetch = Fetch {
            request,
            profile,
            key,
            requested,
        };
        response::admit(fetch, response, now)
            .and_then(|head| self.start_fill(head, ticket, response))
            .map_or_else(Handling::Refuse, |fill| Handling::Fill(Box::new(fill)))
    }

    /// RFC 9111, 4.4.
    fn invalidate(&mut self, request: Fields<'_>, response: Fields<'_>) {
        let named = ["location", "content-location"]
            .map(|name| Key::of_reference(request, response.first(name)?));
        for key in named.into_iter().chain([Key::of(request)]).flatten() {
            self.store.invalidate(&key);
        }
    }

    fn start_fill(
        &mut self,
        head: Head,
        ticket: Ticket,
        response: Fields<'_>,
    ) -> Result<Fill, NotStored> {
        let declared_length = response.first("content-length").and_then(fields::number);
        let mut fill = Fill {
            claim: self.store.claim(),
            head,
            ticket,
            declared_length,
            body: Vec::new(),
        };
        let length = declared_length.unwrap_or(0).try_into();
        self.reserve(&mut fill, length.unwrap_or(usize::MAX))?;
        Ok(fill)
    }

    /// Adds `length` bytes, which are read only if there is room for them.
    pub fn append(
        &mut self,
        fill: &mut Fill,
        length: usize,
        read: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<(), NotStored> {
        self.reserve(fill, length)?;
        let chunk = read().filter(|chunk| chunk.len() == length);
        fill.body.extend(chunk.ok_or(NotStored::CutOff)?);
        Ok(())
    }

    fn reserve(&mut self, fill: &mut Fill, more: usize) -> Result<(), NotStored> {
        let (needed, largest) = (fill.body.len().saturating_add(more), self.store.max_body());
        if needed > largest {
            return Err(NotStored::TooLarge);
        }
        let capacity = match fill.body.capacity() {
            enough if enough >= needed => enough,
            short => (short * 2).clamp(needed, largest),
        };
        self.store
            .grow(&mut fill.claim, fill.head.footprint() + capacity)?;
        fill.body.reserve_exact(capacity - fill.body.len());
        Ok(())
    }

    /// Stores a response whose end has arrived.
    pub fn commit(&mut self, fill: Fill) -> Result<(), NotStored> {
        let length = fill.body.len() as u64;
        if fill
            .declared_length
            .is_some_and(|declared| declared != length)
        {
            return Err(NotStored::CutOff);
        }
        self.store.insert(&fill.head, fill.body, fill.ticket)
    }
}
