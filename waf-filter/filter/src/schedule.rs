//! Which of a worker's parked bodies gets the next turn.
//!
//! A tick gives one turn, and Envoy serves its other requests before the next. A body under inspection
//! takes many times its size in memory, so only two take turns: the oldest, and the lightest of the others.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use redan_filter_api::{Runtime, StreamId};

const TICK: Duration = Duration::from_millis(1);
const TURN: Duration = Duration::from_millis(5);
/// Many bodies can end in one round of Envoy's loop, and each begins at once.
const FIRST_TURN_BESIDE_OTHERS: Duration = Duration::from_micros(300);
/// With so many waiting, a body that is at most this heavy is quicker done than kept.
const CROWD: (usize, usize) = (64, 64 << 10);

/// What may arrive for all waiting bodies together. Past it, memory counts for more than fairness.
const MAX_BACKLOG: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    Timed,
    /// Too much has arrived behind this body.
    UntilDone,
}

/// A plugin's timer. It runs while one of that plugin's streams waits, each of which holds a clone.
#[derive(Default)]
pub struct Timer {
    is_running: bool,
    users: Rc<()>,
}

/// One for each worker.
#[derive(Default)]
pub struct Schedule(Rc<RefCell<Queue>>);

#[derive(Default)]
struct Queue {
    /// The oldest first, each with its weight.
    waiting: Vec<(StreamId, usize)>,
    /// Those whose bodies are on other threads. Each is looked at in every tick.
    offloaded: Vec<StreamId>,
    /// The bytes that have come for a stream since its job began.
    backlogs: BTreeMap<StreamId, usize>,
    second: Option<StreamId>,
    is_seconds_turn: bool,
    /// The next tick passes, after work that could not be cut to a turn. It is due at once, and a
    /// light request would meet such work in each of the rounds of Envoy's loop that it needs.
    rests: bool,
}

/// A stream's place among those that wait, for as long as it lives.
pub struct Ticket {
    stream: StreamId,
    queue: Rc<RefCell<Queue>>,
    _timer: Rc<()>,
}

impl Schedule {
    /// `weight` is `None` for a body that takes no turns.
    pub fn enqueue(
        &self,
        host: &impl Runtime,
        timer: &mut Timer,
        stream: StreamId,
        weight: Option<usize>,
    ) -> Ticket {
        let mut queue = self.0.borrow_mut();
        match weight {
            Some(weight) => queue.waiting.push((stream, weight)),
            None => queue.offloaded.push(stream),
        }
        if !mem::replace(&mut timer.is_running, true) {
            queue.rests = true;
            host.set_timer(Some(TICK));
        }
        Ticket {
            stream,
            queue: Rc::clone(&self.0),
            _timer: Rc::clone(&timer.users),
        }
    }

    /// How long a body may take in the callback that brings it.
    pub fn first_turn(&self, weight: usize) -> Duration {
        match self.0.borrow().waiting.len() {
            0 => 2 * TURN,
            count if count >= CROWD.0 && weight <= CROWD.1 => Duration::MAX,
            _ => FIRST_TURN_BESIDE_OTHERS,
        }
    }

    /// The streams to work on in this tick of `timer`, in order.
    pub fn next_turns(&self, host: &impl Runtime, timer: &mut Timer) -> Vec<(StreamId, Turn)> {
        let queue = &mut *self.0.borrow_mut();
        let mut turns = Vec::from_iter(queue.offloaded.iter().map(|&stream| (stream, Turn::Timed)));
        while let Some(stream) = queue.take_most_behind() {
            turns.push((stream, Turn::UntilDone));
        }
        if Rc::strong_count(&timer.users) == 1 {
            timer.is_running = false;
            host.set_timer(None);
        } else if !mem::take(&mut queue.rests) {
            turns.extend(queue.next().map(|stream| (stream, Turn::Timed)));
        }
        turns
    }

    /// Calls `work` with the length of a turn.
    pub fn take_turn<T>(
        &self,
        host: &impl Runtime,
        turn: Turn,
        work: impl FnOnce(Duration) -> T,
    ) -> T {
        if turn == Turn::UntilDone {
            return work(Duration::MAX);
        }
        let began = host.now();
        let result = work(TURN);
        self.0.borrow_mut().rests |= host.now().abs_diff(began) > 2 * TURN;
        result
    }
}

impl Queue {
    fn take_most_behind(&mut self) -> Option<StreamId> {
        let (&stream, _) = self.backlogs.iter().max_by_key(|(_, bytes)| **bytes)?;
        let is_too_much = self.backlogs.values().sum::<usize>() > MAX_BACKLOG;
        is_too_much.then(|| self.backlogs.remove(&stream).map(|_| stream))?
    }

    fn next(&mut self) -> Option<StreamId> {
        let (&(oldest, _), others) = self.waiting.split_first()?;
        let begun = (others.iter()).find(|(stream, _)| Some(*stream) == self.second);
        let second = begun.or_else(|| others.iter().min_by_key(|(_, weight)| weight));
        self.second = second.map(|&(stream, _)| stream);
        self.is_seconds_turn = !self.is_seconds_turn;
        Some((self.second.filter(|_| self.is_seconds_turn)).unwrap_or(oldest))
    }
}

impl Ticket {
    pub fn note_backlog(&self, bytes: usize) {
        self.queue.borrow_mut().backlogs.insert(self.stream, bytes);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut queue = self.queue.borrow_mut();
        queue.waiting.retain(|(stream, _)| *stream != self.stream);
        queue.offloaded.retain(|stream| *stream != self.stream);
        queue.backlogs.remove(&self.stream);
    }
}
