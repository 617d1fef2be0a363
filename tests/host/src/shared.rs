//! What all VMs of one proxy have in common.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use crate::Headers;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
    Critical,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Log {
    pub level: Level,
    pub text: String,
}

/// A root context, in the VM with that number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Owner {
    pub vm: usize,
    pub root: u32,
}

/// A call as Envoy keeps it. It belongs to the root context, whichever context made it.
pub(crate) struct Pending {
    pub owner: Owner,
    pub deadline: Option<Duration>,
    /// Until the test takes it.
    pub request: Option<(Headers, Vec<u8>)>,
}

pub(crate) struct Queue {
    pub name: Vec<u8>,
    /// Who registered the name last. Nobody else is notified.
    pub owner: Owner,
    pub items: VecDeque<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Shared {
    /// Since the Unix epoch.
    pub now: Duration,
    pub data: HashMap<Vec<u8>, (Vec<u8>, u32)>,
    /// A queue's id is its index plus one.
    pub queues: Vec<Queue>,
    /// Each queue that got an item, and who owned it then.
    pub notifications: VecDeque<(u32, Owner)>,
    pub notifications_delayed: bool,
    /// By token.
    pub calls: BTreeMap<u32, Pending>,
    pub last_token: u32,
    /// What runs after this many more accesses to `data`.
    pub interruption: Option<(usize, Box<dyn FnOnce()>)>,
    pub metrics: BTreeMap<String, u64>,
    pub metric_definitions: usize,
    pub logs: Vec<Log>,
    last_cas: u32,
    random: u64,
}

impl Shared {
    /// Whether the write happened. As in Envoy, any `cas` will do for a key that is absent.
    pub fn set(&mut self, key: Vec<u8>, value: Vec<u8>, cas: u32) -> bool {
        if cas != 0 && self.data.get(&key).is_some_and(|(_, now)| *now != cas) {
            return false;
        }
        self.last_cas += 1;
        self.data.insert(key, (value, self.last_cas));
        true
    }

    pub fn queue(&mut self, id: u32) -> Option<&mut Queue> {
        self.queues.get_mut((id as usize).checked_sub(1)?)
    }

    pub fn next_notification(&mut self) -> Option<(u32, Owner)> {
        if self.notifications_delayed {
            return None;
        }
        self.notifications.pop_front()
    }

    /// The same sequence in every run, so that a failure repeats.
    pub fn random_byte(&mut self) -> u8 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005);
        self.random = self.random.wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 56) as u8
    }
}
