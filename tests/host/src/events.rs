//! What reaches a root context from outside any request: ticks, queue notifications and answers.

use std::time::Duration;

use crate::shared::Owner;
use crate::state::Answer;
use crate::vm::Vm;
use crate::{Call, Proxy, Response};

/// More notifications than this from one event mean that the filter wakes itself for ever.
const MAX_NOTIFICATIONS: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Tick(Owner),
    CallTimeout(u32),
}

impl Proxy {
    /// Moves the clock, and runs the ticks and the timeouts of calls that fall due, in order.
    pub fn advance(&self, by: Duration) {
        let until = self.now() + by;
        while let Some((due, timer)) = self.next_timer().filter(|timer| timer.0 <= until) {
            self.shared.borrow_mut().now = due;
            match timer {
                Timer::Tick(owner) => self.tick(owner),
                Timer::CallTimeout(token) => self.finish_call(token, Some(&Response::timeout())),
            }
        }
        self.shared.borrow_mut().now = until;
    }

    /// While true, queue notifications stay on their way, as when other workers are busy.
    pub fn delay_notifications(&self, delayed: bool) {
        self.shared.borrow_mut().notifications_delayed = delayed;
        self.deliver_queues();
    }

    /// Lets the filter access shared data `after` times, and then stops it in mid-callback while
    /// `action` runs. The action may only send requests, and only to another worker.
    pub fn interrupt(&self, after: usize, action: impl FnOnce() + 'static) {
        self.shared.borrow_mut().interruption = Some((after, Box::new(action)));
    }

    /// True if the interruption had not happened yet.
    pub fn cancel_interruption(&self) -> bool {
        self.shared.borrow_mut().interruption.take().is_some()
    }

    /// The calls that the filter has made since the last time, oldest first.
    pub fn take_calls(&self) -> Vec<Call<'_>> {
        let calls = &mut self.shared.borrow_mut().calls;
        let new = calls.iter_mut().filter_map(|(&token, call)| {
            let (headers, body) = call.request.take()?;
            Some(Call {
                proxy: self,
                token,
                headers,
                body,
            })
        });
        new.collect()
    }

    pub(crate) fn is_pending(&self, token: u32) -> bool {
        let owner = self.shared.borrow().calls.get(&token).map(|c| c.owner);
        owner.is_some_and(|owner| self.with_root(owner, |_| {}))
    }

    pub(crate) fn finish_call(&self, token: u32, response: Option<&Response>) {
        let Some(call) = self.shared.borrow_mut().calls.remove(&token) else {
            return;
        };
        let root = call.owner.root;
        let answer = response.and_then(|response| Answer::new(root, response));
        let sizes =
            (answer.as_ref()).map(|a| [a.headers.0.len(), a.body.len(), a.trailers.0.len()]);
        let [headers, body, trailers] = sizes.unwrap_or_default().map(|size| size as u32);
        self.with_root(call.owner, |vm| {
            vm.state().answer = answer;
            let args = [root, token, headers, body, trailers];
            vm.call("proxy_on_http_call_response", &args);
            vm.state().answer = None;
        });
        self.deliver_queues();
    }

    pub(crate) fn deliver_queues(&self) {
        for _ in 0..MAX_NOTIFICATIONS {
            let Some((id, owner)) = self.shared.borrow_mut().next_notification() else {
                return;
            };
            self.with_root(owner, |vm| {
                vm.call("proxy_on_queue_ready", &[owner.root, id]);
            });
        }
        panic!("the filter never stops notifying itself");
    }

    fn tick(&self, owner: Owner) {
        self.with_root(owner, |vm| {
            let (next, period) = vm.state().ticks.get_mut(&owner.root).expect("a tick");
            *next += *period;
            vm.call("proxy_on_tick", &[owner.root]);
        });
        self.deliver_queues();
    }

    /// Runs `action`, and then what the filter asked for in it. False if the root has gone.
    fn with_root(&self, owner: Owner, action: impl FnOnce(&mut Vm)) -> bool {
        let Some(vm) = self.vms.borrow()[owner.vm].upgrade() else {
            return false;
        };
        let mut vm = vm.borrow_mut();
        let lives = vm.state().roots.contains(&owner.root);
        if lives {
            action(&mut vm);
            vm.run_deferred();
        }
        lives
    }

    fn next_timer(&self) -> Option<(Duration, Timer)> {
        let mut timers = Vec::new();
        for (&token, call) in &self.shared.borrow().calls {
            timers.extend(call.deadline.map(|due| (due, Timer::CallTimeout(token))));
        }
        for vm in self.vms.borrow().iter().filter_map(|vm| vm.upgrade()) {
            let mut vm = vm.borrow_mut();
            let state = vm.state();
            for (&root, &(due, _)) in &state.ticks {
                timers.push((due, Timer::Tick(Owner { vm: state.vm, root })));
            }
        }
        timers.into_iter().min()
    }
}
