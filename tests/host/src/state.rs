//! One VM as its module's imports see it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use wasmtime::{Memory, StoreLimits, TypedFunc};

use crate::exchange::{Deferred, Exchange};
use crate::shared::{Owner, Shared};
use crate::{Headers, Response};

/// The most that Envoy buffers of an answer.
const MAX_ANSWER: usize = 32 << 20;

/// What `proxy_on_http_call_response` can read, from its own root context and that one's requests.
pub(crate) struct Answer {
    pub root: u32,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub trailers: Headers,
}

impl Answer {
    pub fn new(root: u32, response: &Response) -> Option<Self> {
        let content = &response.content;
        let mut answer = Self {
            root,
            headers: content.headers.clone(),
            body: content.chunks.concat(),
            trailers: content.trailers.clone().unwrap_or_default(),
        };
        if response.is_from_upstream() {
            answer.headers.set("x-envoy-upstream-service-time", "0");
        }
        (!content.unfinished && answer.body.len() <= MAX_ANSWER).then_some(answer)
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub shared: Rc<RefCell<Shared>>,
    /// How many VMs the proxy started before this one.
    pub vm: usize,
    pub cluster: Option<&'static str>,
    pub exports: Option<(Memory, TypedFunc<u32, u32>)>,
    /// The context that host calls apply to.
    pub context: u32,
    /// The newest is last. Older ones live until their requests end.
    pub roots: Vec<u32>,
    pub exchanges: HashMap<u32, Exchange>,
    /// Present during `on_configure`.
    pub configuration: Option<Vec<u8>>,
    /// Present during `on_http_call_response`.
    pub answer: Option<Answer>,
    /// Each ticking root's next tick and period.
    pub ticks: BTreeMap<u32, (Duration, Duration)>,
    /// Kind and name, by id.
    pub metrics: Vec<(u32, String)>,
    pub deferred: VecDeque<(u32, Deferred)>,
    pub limits: StoreLimits,
}

impl State {
    pub fn exchange(&mut self) -> Option<&mut Exchange> {
        self.exchanges.get_mut(&self.context)
    }

    pub fn root(&self) -> u32 {
        let exchange = self.exchanges.get(&self.context);
        exchange.map_or(self.context, |exchange| exchange.root)
    }

    pub fn owner(&self) -> Owner {
        let (vm, root) = (self.vm, self.root());
        Owner { vm, root }
    }

    pub fn answer(&mut self) -> Option<&mut Answer> {
        let root = self.root();
        self.answer.as_mut().filter(|answer| answer.root == root)
    }
}
