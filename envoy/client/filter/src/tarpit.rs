//! Holds a refusal on its way out. The request has ended by then, so nothing can let it through.

use std::collections::BTreeSet;
use std::time::Duration;

use redan_filter_api::{Attribute, Family, HeaderMap, Metric, Runtime, Stream, StreamId, update};

use crate::metrics;
use crate::occupancy::Occupancy;
use crate::settings::Tarpit;

const TICK: Duration = Duration::from_millis(100);
const OCCUPANCY_KEY: &[u8] = b"redan.tarpit";

/// One response in the tarpit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold {
    until_millis: u64,
    pub stream: StreamId,
}

/// The responses that one worker holds under one configuration.
pub struct HeldResponses {
    settings: Tarpit,
    holds: BTreeSet<Hold>,
    active: Metric,
    total: Metric,
    shed: Metric,
    time_held: Metric,
}

impl HeldResponses {
    pub fn start(host: &impl Runtime, settings: Tarpit) -> Self {
        let metric = |family: Family| family.series(&[]).defined(host);
        host.set_timer(Some(TICK));
        Self {
            settings,
            holds: BTreeSet::new(),
            active: metric(metrics::TARPIT_ACTIVE),
            total: metric(metrics::TARPIT_REQUESTS),
            shed: metric(metrics::TARPIT_SHED),
            time_held: metric(metrics::TARPIT_HELD),
        }
    }

    /// Takes the current response if it is a refusal and there is room.
    pub fn consider(&mut self, stream: &impl Stream, id: StreamId) -> Option<Hold> {
        let details = stream.attribute(Attribute::ResponseDetails)?;
        (self.settings.details.iter()).find(|held| held.as_bytes() == details)?;
        // A body that is too large or of the wrong type is a mistake, and a 5xx is our own trouble.
        let status = stream.header(HeaderMap::Response, ":status")?;
        if matches!(&status[..], b"413" | b"415" | [b'5', ..]) {
            return None;
        }
        let until_millis = millis(stream) + self.settings.delay_millis;
        let enter = |all: &mut Occupancy| all.enter(until_millis / 1000, self.settings.max_held);
        if !self.change_occupancy(stream, enter) {
            self.shed.increment(stream);
            return None;
        }
        self.total.increment(stream);
        let hold = Hold {
            until_millis,
            stream: id,
        };
        self.holds.insert(hold);
        Some(hold)
    }

    pub fn contains(&self, hold: Hold) -> bool {
        self.holds.contains(&hold)
    }

    /// Ends the holds whose time is up, and returns them.
    pub fn release_due(&mut self, host: &impl Runtime) -> Vec<Hold> {
        let now = millis(host);
        // A clock that was set back must not hold anyone longer.
        let waiting = now + 1..=now + self.settings.delay_millis;
        let is_due = |hold: &Hold| !waiting.contains(&hold.until_millis);
        let due = Vec::from_iter(self.holds.iter().copied().filter(is_due));
        due.iter().for_each(|&hold| self.release(host, hold));
        due
    }

    /// Does nothing for a hold that has ended.
    pub fn release(&mut self, host: &impl Runtime, hold: Hold) {
        if self.holds.remove(&hold) {
            let held =
                (millis(host) + self.settings.delay_millis).saturating_sub(hold.until_millis);
            self.time_held.add(host, held as i64);
            self.change_occupancy(host, |all| {
                all.leave(hold.until_millis / 1000);
                true
            });
        }
    }

    /// Returns whether `change` wanted its change made, and it was.
    fn change_occupancy(
        &self,
        host: &impl Runtime,
        change: impl Fn(&mut Occupancy) -> bool,
    ) -> bool {
        let decode = |bytes: &[u8]| Occupancy::decode(bytes, host.now().as_secs());
        let written = update(host, OCCUPANCY_KEY, |bytes| {
            let mut all = decode(bytes);
            change(&mut all).then(|| (all.encode(), ()))
        });
        // From what is stored now, since another worker may have written after us.
        if let Some(Ok((bytes, _))) = written.map(|()| host.get(OCCUPANCY_KEY)) {
            self.active.set(host, decode(&bytes).total().into());
        }
        written.is_some()
    }
}

fn millis(host: &impl Runtime) -> u64 {
    host.now().as_millis() as u64
}
