//! Holds a refusal on its way out. The request has ended by then, so nothing can let it through.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use redan_clients_core::{Seats, Tarpit as Settings};
use redan_filter_support::{
    Error, HeaderMap, Metric, Property, now, resume_response, select_context, set_tick_period,
    shared,
};

const TICK: Duration = Duration::from_millis(100);
const SEATS: &[u8] = b"redan.tarpit";
/// After this many lost races, a request is not held, or its seat is left to lapse.
const ATTEMPTS: usize = 64;

pub struct Tarpit {
    settings: Settings,
    /// When each is due, in milliseconds, and its context.
    held: RefCell<BTreeSet<(u64, u32)>>,
    active: Metric,
    total: Metric,
    shed: Metric,
    time_held: Metric,
}

impl Tarpit {
    pub fn start(settings: Settings) -> Self {
        let metric = |name| {
            let metric = Metric::new(name, &[]);
            metric.define();
            metric
        };
        let _ = set_tick_period(TICK);
        Self {
            settings,
            held: RefCell::default(),
            active: metric("redan_tarpit_active"),
            total: metric("redan_tarpit_requests_total"),
            shed: metric("redan_tarpit_shed_total"),
            time_held: metric("redan_tarpit_held_milliseconds_total"),
        }
    }

    /// Takes the current response if it is a refusal and there is room. Returns when it is due.
    pub fn consider(&self, id: u32) -> Option<u64> {
        let details = Property::RESPONSE_DETAILS.get()?;
        (self.settings.details.iter()).find(|held| held.as_bytes() == details)?;
        // A body that is too large or of the wrong type is a mistake, and a 5xx is our own trouble.
        let status = HeaderMap::Response.get(":status").ok()?;
        if matches!(&status[..], b"413" | b"415" | [b'5', ..]) {
            return None;
        }
        let until = millis() + self.settings.delay_millis;
        if !self.with_seats(|seats| seats.take(until / 1000, self.settings.max_held)) {
            self.shed.increment();
            return None;
        }
        self.total.increment();
        self.held.borrow_mut().insert((until, id));
        Some(until)
    }

    pub fn holds(&self, until: u64, id: u32) -> bool {
        self.held.borrow().contains(&(until, id))
    }

    pub fn release_due(&self) {
        let now = millis();
        // A clock that was set back must not hold anyone longer.
        let waits = |until: u64| (now + 1..=now + self.settings.delay_millis).contains(&until);
        let due = Vec::from_iter(
            self.held
                .borrow()
                .iter()
                .copied()
                .filter(|held| !waits(held.0)),
        );
        for (until, id) in due {
            self.forget(until, id);
            let _ = select_context(id).and_then(|()| resume_response());
        }
    }

    pub fn forget(&self, until: u64, id: u32) {
        if self.held.borrow_mut().remove(&(until, id)) {
            let held = (millis() + self.settings.delay_millis).saturating_sub(until);
            self.time_held.add(held as i64);
            self.with_seats(|seats| {
                seats.give_back(until / 1000);
                true
            });
        }
    }

    /// Returns whether `change` wanted its change made, and it was.
    fn with_seats(&self, change: impl Fn(&mut Seats) -> bool) -> bool {
        for _ in 0..ATTEMPTS {
            let Ok((bytes, unchanged)) = shared::get(SEATS) else {
                break;
            };
            let mut seats = Seats::decode(&bytes, millis() / 1000);
            if !change(&mut seats) {
                break;
            }
            match shared::set(SEATS, &seats.encode(), unchanged) {
                Err(Error::CasMismatch) => {}
                outcome => return outcome.map(|()| self.show_seats()).is_ok(),
            }
        }
        false
    }

    /// From what is stored now, since another worker may have written after us.
    fn show_seats(&self) {
        if let Ok((bytes, _)) = shared::get(SEATS) {
            self.active
                .set(Seats::decode(&bytes, millis() / 1000).taken().into());
        }
    }
}

fn millis() -> u64 {
    now().unwrap_or_default().as_millis() as u64
}
