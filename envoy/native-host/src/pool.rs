//! Threads for work that would hold a worker up. There is at most one for each core, and no queue.

use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Sender};
use std::thread;

use parking_lot::Mutex;
use redan_filter_api::{Thread, Work};

/// As much as Envoy's workers have.
const STACK: usize = 8 << 20;

struct Pool {
    idle: Vec<Sender<(Work, Lease)>>,
    /// How many more may be started.
    unstarted: usize,
}

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(|| {
    Mutex::new(Pool {
        idle: Vec::new(),
        unstarted: thread::available_parallelism().map_or(1, usize::from),
    })
});

/// A thread is idle again once this is dropped.
pub struct Lease(Sender<(Work, Lease)>);

/// `None` if all are busy.
pub fn lease() -> Option<Lease> {
    let mut pool = POOL.lock();
    if let Some(idle) = pool.idle.pop() {
        return Some(Lease(idle));
    }
    pool.unstarted = pool.unstarted.checked_sub(1)?;
    let (sender, orders) = mpsc::channel::<(Work, Lease)>();
    let serve = move || {
        for (work, _lease) in orders {
            _ = panic::catch_unwind(AssertUnwindSafe(work));
        }
    };
    let builder = thread::Builder::new().name("redan-pool".into());
    builder.stack_size(STACK).spawn(serve).ok()?;
    Some(Lease(sender))
}

impl Thread for Lease {
    fn run(self: Box<Self>, work: Work) {
        _ = self.0.clone().send((work, *self));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        POOL.lock().idle.push(self.0.clone());
    }
}
