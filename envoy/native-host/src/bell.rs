//! How another thread gets a worker's attention.
//!
//! Envoy can schedule work only for a stream. So one of a worker's streams lends its scheduler to the
//! worker's bell. A bell that rings while there is none is heard by the next stream.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use redan_filter_api::Level;

use crate::abi::{self, Scheduler};

/// For a worker that has no stream, and so takes none out.
const MAX_MESSAGES: usize = 65_536;

#[derive(Default)]
pub struct Bell {
    has_rung: AtomicBool,
    scheduler: Mutex<Option<Scheduler>>,
    messages: Mutex<VecDeque<Vec<u8>>>,
}

/// The bells that are to ring, by when.
static ALARMS: Mutex<BTreeMap<Instant, Vec<&'static Bell>>> = Mutex::new(BTreeMap::new());
static EARLIER_ALARM: Condvar = Condvar::new();

impl Bell {
    pub fn ring(&self) {
        if !self.has_rung.swap(true, SeqCst) {
            self.scheduler.lock().as_ref().map(Scheduler::commit);
        }
    }

    pub fn ring_at(&'static self, time: Instant) {
        static CLOCK: Once = Once::new();
        CLOCK.call_once(|| {
            if let Err(error) = thread::Builder::new()
                .name("redan-timer".into())
                .spawn(keep_time)
            {
                abi::log(Level::Critical, &format!("cannot start a timer: {error}"));
            }
        });
        let mut alarms = ALARMS.lock();
        if alarms
            .first_key_value()
            .is_none_or(|(first, _)| time < *first)
        {
            EARLIER_ALARM.notify_one();
        }
        alarms.entry(time).or_default().push(self);
    }

    /// Whether it has rung since this was last asked.
    pub fn answer(&self) -> bool {
        self.has_rung.load(SeqCst) && self.has_rung.swap(false, SeqCst)
    }

    pub fn attach(&self, scheduler: Option<Scheduler>) {
        let mut attached = self.scheduler.lock();
        *attached = scheduler;
        if self.has_rung.load(SeqCst) {
            attached.as_ref().map(Scheduler::commit);
        }
    }

    pub fn post(&self, message: &[u8]) {
        let mut messages = self.messages.lock();
        if messages.len() < MAX_MESSAGES {
            messages.push_back(message.to_vec());
        }
        drop(messages);
        self.ring();
    }

    pub fn has_message(&self) -> bool {
        !self.messages.lock().is_empty()
    }

    pub fn take_message(&self) -> Option<Vec<u8>> {
        self.messages.lock().pop_front()
    }
}

fn keep_time() {
    let mut alarms = ALARMS.lock();
    loop {
        match alarms.first_entry() {
            Some(first) if *first.key() <= Instant::now() => {
                first.remove().into_iter().for_each(Bell::ring);
            }
            Some(first) => {
                let time = *first.key();
                EARLIER_ALARM.wait_until(&mut alarms, time);
            }
            None => EARLIER_ALARM.wait(&mut alarms),
        }
    }
}
