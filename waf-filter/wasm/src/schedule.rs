//! Which of a worker's parked bodies gets the next turn.
//!
//! A tick gives one turn, and Envoy serves its other requests before the next. A body under inspection
//! takes many times its size in memory, so only two take turns: the oldest, and the lightest of the others.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use redan_filter_support::{now, set_tick_period};

const TICK: Duration = Duration::from_millis(1);
const TURN: Duration = Duration::from_millis(5);
/// Many bodies can end in one round of Envoy's loop, and each begins at once.
const FIRST_TURN_BESIDE_OTHERS: Duration = Duration::from_micros(300);
/// With so many waiting, a body that is at most this heavy is quicker done than kept.
const CROWD: (usize, usize) = (64, 64 << 10);

/// What may arrive for all waiting bodies together. Past it, memory counts for more than fairness.
const MAX_BACKLOG: usize = 32 << 20;

#[derive(Clone, Copy)]
pub struct Ids {
    pub stream: u32,
    pub root: u32,
}

#[derive(Default)]
struct Schedule {
    /// The oldest first, each with its weight.
    waiting: Vec<(Ids, usize)>,
    /// By stream, the bytes that have come since its job began.
    backlogs: BTreeMap<u32, usize>,
    second: Option<u32>,
    is_seconds_turn: bool,
    /// The next tick passes, after a step that could not be cut to a turn. It is due at once, and a
    /// light request would meet such a step in each of the rounds of Envoy's loop that it needs.
    rests: bool,
    ticking: BTreeSet<u32>,
}

thread_local! {
    static SCHEDULE: RefCell<Schedule> = RefCell::default();
}

/// A stream's place among those that wait, for as long as it lives.
pub struct Ticket(u32);

impl Ticket {
    pub fn new(ids: Ids, weight: usize) -> Self {
        SCHEDULE.with_borrow_mut(|own| {
            own.waiting.push((ids, weight));
            if own.ticking.insert(ids.root) {
                own.rests = true;
                let _ = set_tick_period(TICK);
            }
        });
        Self(ids.stream)
    }

    pub fn note_backlog(&self, bytes: usize) {
        SCHEDULE.with_borrow_mut(|own| own.backlogs.insert(self.0, bytes));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        SCHEDULE.with_borrow_mut(|own| {
            own.waiting.retain(|(ids, _)| ids.stream != self.0);
            own.backlogs.remove(&self.0);
        });
    }
}

/// How long a body may take in the callback that brings it.
pub fn first_turn(weight: usize) -> Duration {
    match SCHEDULE.with_borrow(|own| own.waiting.len()) {
        0 => 2 * TURN,
        count if count >= CROWD.0 && weight <= CROWD.1 => Duration::MAX,
        _ => FIRST_TURN_BESIDE_OTHERS,
    }
}

/// Calls `work` with the stream whose turn it is, and its length. Call it in the tick of `root`.
pub fn give_turn(root: u32, work: impl Fn(u32, Duration)) {
    let stream = next(root);
    while let Some(urgent) = take_most_behind() {
        work(urgent, Duration::MAX);
    }
    if let Some(stream) = stream {
        let began = now().unwrap_or_default();
        work(stream, TURN);
        if now().unwrap_or_default().abs_diff(began) > 2 * TURN {
            SCHEDULE.with_borrow_mut(|own| own.rests = true);
        }
    }
}

fn take_most_behind() -> Option<u32> {
    SCHEDULE.with_borrow_mut(|Schedule { backlogs, .. }| {
        let (&stream, _) = backlogs.iter().max_by_key(|(_, bytes)| **bytes)?;
        let is_too_much = backlogs.values().sum::<usize>() > MAX_BACKLOG;
        is_too_much.then(|| backlogs.remove(&stream).map(|_| stream))?
    })
}

fn next(root: u32) -> Option<u32> {
    SCHEDULE.with_borrow_mut(|own| {
        if own.waiting.iter().all(|(ids, _)| ids.root != root) {
            own.ticking.remove(&root);
            let _ = set_tick_period(Duration::ZERO);
            return None;
        }
        if std::mem::take(&mut own.rests) {
            return None;
        }
        let ((oldest, _), others) = own.waiting.split_first()?;
        let begun = others
            .iter()
            .find(|(ids, _)| Some(ids.stream) == own.second);
        let second = begun.or_else(|| others.iter().min_by_key(|(_, weight)| weight));
        own.second = second.map(|(ids, _)| ids.stream);
        own.is_seconds_turn = !own.is_seconds_turn;
        Some((own.second.filter(|_| own.is_seconds_turn)).unwrap_or(oldest.stream))
    })
}
