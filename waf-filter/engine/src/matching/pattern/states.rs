//! One allowance of memory for the states of all lazy DFAs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Past this all states are dropped, and those in use come back.
const ALLOWANCE: usize = 8 << 20;

static USED: AtomicUsize = AtomicUsize::new(0);
static EVERY_DFA: Mutex<Vec<Weak<dyn Forget>>> = Mutex::new(Vec::new());

trait Forget: Send + Sync {
    fn forget(&self);
}

impl<T: Send> Forget for Mutex<Option<Counted<T>>> {
    fn forget(&self) {
        // The DFA that is at work keeps its states.
        if let Ok(mut states) = self.try_lock() {
            *states = None;
        }
    }
}

#[derive(Debug)]
struct Counted<T> {
    states: T,
    /// What this adds to [`USED`]: its peak, since a cache that starts afresh frees nothing.
    bytes: usize,
}

impl<T> Drop for Counted<T> {
    fn drop(&mut self) {
        USED.fetch_sub(self.bytes, Relaxed);
    }
}

/// The states of one DFA, which may be taken away between two searches.
#[derive(Debug)]
pub struct States<T>(Arc<Mutex<Option<Counted<T>>>>);

impl<T: Send + 'static> States<T> {
    pub fn new() -> Self {
        let states: Arc<Mutex<Option<Counted<T>>>> = Arc::default();
        let mut every = lock(&EVERY_DFA);
        if every.len() == every.capacity() {
            every.retain(|shared| shared.strong_count() > 0);
        }
        every.push(Arc::downgrade(&states) as Weak<dyn Forget>);
        Self(states)
    }

    /// `search` returns its result, and the size of the states after it.
    #[inline]
    pub fn with<R>(
        &self,
        create: impl FnOnce() -> T,
        search: impl FnOnce(&mut T) -> (R, usize),
    ) -> R {
        let mut guard = lock(&self.0);
        let counted = guard.get_or_insert_with(|| Counted {
            states: create(),
            bytes: 0,
        });
        let (result, bytes) = search(&mut counted.states);
        if bytes > counted.bytes {
            grow(bytes - std::mem::replace(&mut counted.bytes, bytes));
        }
        result
    }
}

#[cold]
fn grow(bytes: usize) {
    if USED.fetch_add(bytes, Relaxed) + bytes > ALLOWANCE {
        lock(&EVERY_DFA)
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|states| states.forget());
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
