//! Who is fetching a response for everyone, and how the last attempt went.

use std::time::Duration;

use super::books::Roster;
use super::record::Name;
use super::set::Set;
use super::{SharedData, Store, View};
use crate::Trouble;

const MAX_PER_SET: usize = 16;
/// How long requests do not wait for each other after a response that they could not share.
const PASS: Duration = Duration::from_secs(120);
/// How long an origin that failed is left alone, while there is a stale response to serve.
const BACKOFF: Duration = Duration::from_secs(1);
/// How long a failure is remembered, so that nobody waits for the next attempt.
const MEMORY: Duration = Duration::from_secs(60);

/// How a fetch ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Landing {
    /// Those who waited look again, and one takes over if they find nothing.
    Done,
    /// The answer was of no use to others, who now each fetch their own.
    Released,
    /// The same, and it holds for later requests too.
    Pass,
    Failed(Trouble),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flight {
    id: u64,
    /// Unique to the fetch under way, or 0 without one.
    owner: u64,
    /// When the owner loses its place, or `last` no longer holds. In whole milliseconds.
    pub until: Duration,
    last: Landing,
    watched: bool,
}

/// The right to fetch for everyone. It expires, because a VM can trap.
#[derive(Debug)]
pub(crate) struct Lock {
    set: u16,
    flight: u64,
    owner: u64,
}

/// Tells a worker that a fetch has ended for which its requests may be waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    pub flight: u64,
    /// Waiting for another fetch would be in vain.
    pub(crate) released: bool,
}

impl Signal {
    pub fn decode(message: &[u8]) -> Option<Self> {
        let (flight, released) = message.split_first_chunk()?;
        Some(Self {
            flight: u64::from_le_bytes(*flight),
            released: released == [1],
        })
    }

    fn encode(self) -> Vec<u8> {
        [&self.flight.to_le_bytes()[..], &[self.released.into()]].concat()
    }
}

impl Flight {
    pub fn is_under_way(&self, now: Duration) -> bool {
        self.owner != 0 && now < self.until
    }

    pub fn passes(&self, now: Duration) -> bool {
        self.last == Landing::Pass
            && match self.owner {
                0 => now < self.until,
                _ => (self.until..self.until + PASS).contains(&now),
            }
    }

    /// What went wrong lately. A fetch that outlasts its lock has had no answer.
    pub fn trouble(&self, now: Duration) -> Option<Trouble> {
        match self.last {
            _ if now >= self.until + MEMORY => None,
            Landing::Failed(trouble) => Some(trouble),
            Landing::Pass => None,
            _ => (self.owner != 0 && now >= self.until).then_some(Trouble::Unreachable),
        }
    }

    pub(super) fn decode([id, owner, rest]: [u64; 3]) -> Self {
        Self {
            id,
            owner,
            until: Duration::from_millis(rest >> 3),
            watched: rest & 4 != 0,
            last: match rest & 3 {
                0 => Landing::Done,
                1 => Landing::Pass,
                2 => Landing::Failed(Trouble::Error),
                _ => Landing::Failed(Trouble::Unreachable),
            },
        }
    }

    pub(super) fn encode(&self) -> [u64; 3] {
        let last = match self.last {
            Landing::Done | Landing::Released => 0,
            Landing::Pass => 1,
            Landing::Failed(Trouble::Error) => 2,
            Landing::Failed(Trouble::Unreachable) => 3,
        };
        let rest = (self.until.as_millis() as u64) << 3 | u64::from(self.watched) << 2 | last;
        [self.id, self.owner, rest]
    }
}

impl Set {
    /// A response has been stored, so whatever went wrong before is over.
    pub fn forget_landing(&mut self, flight: u64) {
        self.flights.retain(|f| f.id != flight || f.owner != 0);
    }
}

impl View {
    pub fn flight(&self) -> Option<Flight> {
        let mut flights = self.set.flights.iter().copied();
        flights.find(|flight| flight.id == self.ticket.flight)
    }
}

/// Another worker changed the set after this one looked, so it must look again.
pub(crate) struct Conflict;

impl<S: SharedData> Store<S> {
    /// Takes the lock, unless the set has no room for one.
    pub fn lead(
        &mut self,
        view: View,
        now: Duration,
        lease: Duration,
    ) -> Result<Option<Lock>, Conflict> {
        let trouble = view.flight().and_then(|flight| flight.trouble(now));
        self.lock(
            view,
            now,
            lease,
            trouble.map_or(Landing::Done, Landing::Failed),
        )
    }

    /// The same, but if the lease runs out nobody takes over: all then fetch their own.
    pub fn lead_once(
        &mut self,
        view: View,
        now: Duration,
        lease: Duration,
    ) -> Result<Option<Lock>, Conflict> {
        self.lock(view, now, lease, Landing::Pass)
    }

    fn lock(
        &mut self,
        mut view: View,
        now: Duration,
        lease: Duration,
        last: Landing,
    ) -> Result<Option<Lock>, Conflict> {
        let (id, before) = (view.ticket.flight, view.flight());
        let flights = &mut view.set.flights;
        flights.retain(|flight| flight.id != id && now < flight.until + MEMORY);
        if flights.len() >= MAX_PER_SET {
            match flights.iter().position(|flight| !flight.is_under_way(now)) {
                Some(oldest) => _ = flights.remove(oldest),
                None => return Ok(None),
            }
        }
        let owner = self.next_id();
        flights.push(Flight {
            id,
            owner,
            until: now + lease,
            last,
            watched: before.is_some_and(|flight| flight.watched),
        });
        self.write_back(&view)?;
        Ok(Some(Lock {
            set: view.ticket.set,
            flight: id,
            owner,
        }))
    }

    /// Asks the owner for a [`Signal`].
    pub fn watch(&mut self, mut view: View) -> Result<(), Conflict> {
        let id = view.ticket.flight;
        match (view.set.flights.iter_mut()).find(|f| f.id == id && !f.watched) {
            Some(flight) => flight.watched = true,
            None => return Ok(()),
        }
        self.write_back(&view)
    }

    fn write_back(&self, view: &View) -> Result<(), Conflict> {
        let written = (self.records).write(Name::Set(view.ticket.set), &view.set, view.cas);
        written.then_some(()).ok_or(Conflict)
    }

    pub fn land(&mut self, lock: Lock, landing: Landing, now: Duration) {
        let watched = self.records.update(Name::Set(lock.set), |set: &mut Set| {
            let index = set.flights.iter().position(|f| f.id == lock.flight)?;
            let ours = set.flights.get(index)?.owner == lock.owner;
            if !ours {
                // Those who wait for a successor may now find what they came for.
                return (landing == Landing::Done).then_some(set.flights.get(index)?.watched);
            }
            let flight = set.flights.remove(index);
            let mark = |span| Flight {
                owner: 0,
                until: now + span,
                last: landing,
                watched: false,
                ..flight
            };
            set.flights.extend(match landing {
                Landing::Done | Landing::Released => None,
                Landing::Pass => Some(mark(PASS)),
                Landing::Failed(_) => Some(mark(BACKOFF)),
            });
            Some(flight.watched)
        });
        if watched == Some(true)
            && let Some((roster, _)) = self.records.read::<Roster>(Name::Roster)
        {
            let signal = Signal {
                flight: lock.flight,
                released: landing != Landing::Done,
            };
            for queue in roster.queues() {
                self.records.0.enqueue(queue, &signal.encode());
            }
        }
    }
}
