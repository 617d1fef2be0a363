//! The states that lazy DFAs build as they run. They belong to a worker, which is a thread in every
//! host, so workers share a plan and no search takes a lock.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// For all DFAs of one worker. Past this its states are dropped, and those in use come back.
const ALLOWANCE: usize = 8 << 20;

/// How many indexes have been given out, and those that have come back.
static INDEXES: Mutex<(usize, Vec<usize>)> = Mutex::new((0, Vec::new()));

thread_local! {
    static WORKER: RefCell<Worker> = const {
        RefCell::new(Worker {
            entries: Vec::new(),
            used: 0,
        })
    };
}

struct Worker {
    entries: Vec<Option<Box<Entry<dyn Any>>>>,
    used: usize,
}

struct Entry<T: ?Sized> {
    /// An index is given out again, and another thread may have dropped the DFA that had it.
    owner: Weak<usize>,
    /// Its peak, since a cache that starts afresh frees nothing.
    bytes: usize,
    states: T,
}

/// One DFA's place in each worker. Its states may be taken away between two searches.
#[derive(Debug)]
pub struct States<T>(Arc<usize>, PhantomData<fn() -> T>);

impl<T: 'static> States<T> {
    pub fn new() -> Self {
        let (count, free) = &mut *INDEXES.lock().unwrap_or_else(PoisonError::into_inner);
        let index = free.pop().unwrap_or(*count);
        *count = (*count).max(index + 1);
        Self(Arc::new(index), PhantomData)
    }

    /// `search` returns its result, and the size of the states after it. It runs no other DFA.
    #[inline]
    pub fn with<R>(
        &self,
        create: impl FnOnce() -> T,
        search: impl FnOnce(&mut T) -> (R, usize),
    ) -> R {
        WORKER.with_borrow_mut(|worker| {
            let entry = worker.entries.get_mut(*self.0).and_then(Option::as_mut);
            let known = (entry.filter(|entry| entry.owner.as_ptr() == Arc::as_ptr(&self.0)))
                .and_then(|entry| Some((entry.states.downcast_mut()?, entry.bytes)));
            let mut new = None;
            let (states, before) = match known {
                Some(known) => known,
                None => (new.insert(create()), 0),
            };
            let (result, bytes) = search(states);
            if let Some(states) = new {
                let (owner, bytes) = (Arc::downgrade(&self.0), 0);
                worker.set(
                    *self.0,
                    Some(Box::new(Entry {
                        owner,
                        bytes,
                        states,
                    })),
                );
            }
            if bytes > before {
                worker.grow(*self.0, bytes);
            }
            result
        })
    }
}

impl<T> Drop for States<T> {
    fn drop(&mut self) {
        // Other workers' states go with their next purge, or when the index is used again.
        _ = WORKER.try_with(|worker| worker.borrow_mut().set(*self.0, None));
        let (_, free) = &mut *INDEXES.lock().unwrap_or_else(PoisonError::into_inner);
        free.push(*self.0);
    }
}

impl Worker {
    #[cold]
    fn set(&mut self, index: usize, entry: Option<Box<Entry<dyn Any>>>) {
        if index >= self.entries.len() {
            self.entries.resize_with(index + 1, || None);
        }
        if let Some(place) = self.entries.get_mut(index) {
            self.used -= std::mem::replace(place, entry).map_or(0, |old| old.bytes);
        }
    }

    /// The DFA that is at work keeps its states.
    #[cold]
    fn grow(&mut self, index: usize, bytes: usize) {
        if let Some(Some(entry)) = self.entries.get_mut(index) {
            self.used += bytes - std::mem::replace(&mut entry.bytes, bytes);
        }
        if self.used > ALLOWANCE {
            let others = (0..self.entries.len()).filter(|other| *other != index);
            others.for_each(|other| self.set(other, None));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts this thread's searches since the states were last dropped.
    fn search(states: &States<u32>, bytes: usize) -> u32 {
        states.with(|| 0, |count| (std::mem::replace(count, *count + 1), bytes))
    }

    #[test]
    fn each_worker_has_its_own_and_a_full_allowance_drops_the_others() {
        let (small, large) = (States::new(), States::new());
        assert_eq!([search(&small, 1), search(&small, 1)], [0, 1]);
        let elsewhere = || [search(&small, 1), search(&large, ALLOWANCE)];
        assert_eq!(
            std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap()),
            [0, 0]
        );
        assert_eq!([search(&small, 1), search(&large, ALLOWANCE)], [2, 0]);
        assert_eq!([search(&large, ALLOWANCE), search(&small, 1)], [1, 0]);
    }

    #[test]
    fn a_dfa_never_gets_the_states_of_one_that_had_its_index() {
        for _ in 0..10 {
            let states = States::new();
            assert_eq!(search(&states, 1), 0);
            std::thread::spawn(move || drop(states)).join().unwrap();
        }
    }
}
