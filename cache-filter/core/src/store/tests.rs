//! The store alone, where a test can put one worker's steps between another's.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::*;
use crate::directives::Directives;
use crate::fields::{self, Fields};
use crate::freshness::Freshness;
use crate::variant::Vary;

const BUDGET: u64 = 1 << 20;
const NOW: Duration = Duration::ZERO;

type Versioned = (Vec<u8>, u32);

#[derive(Default)]
struct Memory {
    values: RefCell<BTreeMap<Vec<u8>, Versioned>>,
    /// Another worker's action, which runs when `countdown` more calls have been made.
    rival: RefCell<Option<Box<dyn FnOnce()>>>,
    countdown: Cell<usize>,
}

impl Memory {
    fn yield_to_rival(&self) {
        if self
            .countdown
            .replace(self.countdown.get().saturating_sub(1))
            == 0
            && let Some(rival) = self.rival.take()
        {
            rival();
        }
    }
}

impl SharedData for Rc<Memory> {
    fn get(&self, key: &[u8]) -> Option<(Vec<u8>, u32)> {
        self.yield_to_rival();
        Some(self.values.borrow().get(key).cloned().unwrap_or_default())
    }

    fn set(&self, key: &[u8], value: &[u8], expected: Option<u32>) -> bool {
        self.yield_to_rival();
        let mut values = self.values.borrow_mut();
        let current = values.entry(key.to_vec()).or_default();
        let unchanged = expected.is_none_or(|cas| cas == current.1);
        if unchanged {
            *current = (value.to_vec(), current.1 + 1);
        }
        unchanged
    }
}

type Worker = Store<Rc<Memory>>;

fn worker(memory: &Rc<Memory>, number: u64) -> Worker {
    Store::join(memory.clone(), [number << 32, number, 7], BUDGET, NOW).unwrap()
}

fn head(path: &str) -> Head {
    let request = format!(":scheme: http\n:authority: a.test\n:path: {path}");
    Head {
        key: Key::of(Fields(&fields::parse(&request))).unwrap(),
        vary: Vary::of(Fields(&[])).unwrap(),
        selector: Vec::new(),
        status: 200,
        freshness: Freshness::new(Fields(&[]), &Directives::default(), NOW, NOW),
        headers: Vec::new(),
    }
}

fn get(worker: &mut Worker, path: &str) -> Result<Vec<u8>, Ticket> {
    match worker.find(&head(path).key, |_| true).unwrap() {
        (Found::Entry(entry), _) => Ok(entry.body.clone()),
        (_, ticket) => Err(ticket),
    }
}

fn put(worker: &mut Worker, path: &str, body: &[u8]) {
    let (_, ticket) = worker.find(&head(path).key, |_| false).unwrap();
    worker.insert(&head(path), body.to_vec(), ticket).unwrap();
}

/// The ledger agrees with the index, and no slot holds bytes that the index does not list.
fn assert_books_balance(worker: &Worker) {
    let values = worker.records.0.values.borrow().clone();
    let ways = |key: &[u8]| {
        let set = Name::Set(u16::from_be_bytes([key[1], key[2]]));
        worker.records.read::<Set>(set).unwrap().0.ways
    };
    let mut listed = 0;
    for (key, (value, _)) in &values {
        if key[0] == b's' {
            listed += ways(key).iter().map(|w| u64::from(w.bytes)).sum::<u64>();
        } else if b"hb".contains(&key[0]) && !value.is_empty() {
            let covers = |way: &Way| way.slot == key[3] && way.bytes as usize > value.len();
            assert!(ways(key).iter().any(covers), "an orphan in {key:?}");
        }
    }
    let (ledger, _) = worker.records.read::<Ledger>(Name::Ledger).unwrap();
    assert_eq!(ledger.bytes, listed);
    assert!(listed <= BUDGET / 4 * 3);
}

/// Runs `action` on one worker, with `rival` on another before each of its calls in turn.
fn race(action: fn(&mut Worker), rival: fn(&mut Worker), check: fn(&mut Worker)) {
    for step in 0.. {
        let memory = Rc::new(Memory::default());
        let (mut first, mut second) = (worker(&memory, 1), worker(&memory, 2));
        put(&mut first, "/a", b"old");
        memory.countdown.set(step);
        memory
            .rival
            .replace(Some(Box::new(move || rival(&mut second))));
        action(&mut first);
        if memory.rival.take().is_some() {
            return assert!(step > 2);
        }
        check(&mut first);
        check(&mut worker(&memory, 3));
        assert_books_balance(&first);
    }
}

#[test]
fn an_invalidation_at_any_step_of_a_store_wins() {
    race(
        |worker| _ = worker.insert(&head("/a"), b"fetched before".into(), Ticket(0)),
        |rival| rival.invalidate(&head("/a").key),
        |worker| assert!(get(worker, "/a").is_err()),
    );
}

#[test]
fn an_invalidation_at_any_step_of_a_hit_leaves_no_copy() {
    race(
        |worker| assert!(get(worker, "/a").map_or(true, |body| body == b"old")),
        |rival| rival.invalidate(&head("/a").key),
        |worker| assert!(get(worker, "/a").is_err()),
    );
}

#[test]
fn racing_stores_leave_one_whole_response_or_none() {
    race(
        |worker| put(worker, "/a", &[1; 5000]),
        |rival| put(rival, "/a", &[2; 10]),
        |worker| assert!(get(worker, "/a").map_or(true, |b| b == [1; 5000] || b == [2; 10])),
    );
}

#[test]
fn keys_with_the_same_hash_do_not_share_a_response() {
    let mut worker = worker(&Rc::default(), 1);
    let (index, hash) = worker.locate(&head("/wanted").key);
    put(&mut worker, "/wanted", b"x");
    let (set, _) = worker.records.read::<Set>(Name::Set(index)).unwrap();
    let other = postcard::to_allocvec(&head("/other")).unwrap();
    assert_eq!(set.ways[0].key, hash);
    worker.write(index, &set.ways[0], other, b"another URL's".into());
    assert!(get(&mut worker, "/wanted").is_err());
}

#[test]
fn the_books_balance_after_churn_on_two_workers() {
    let memory = Rc::default();
    let mut workers = [worker(&memory, 1), worker(&memory, 2)];
    let dice = SipHasher13::new();
    for step in 0..3000_u32 {
        let roll = dice.hash(&step.to_le_bytes()) as usize;
        let (worker, page) = (&mut workers[roll % 2], (roll >> 8) % 1500);
        let (path, body) = (format!("/{page}"), page.to_string().repeat(page));
        match get(worker, &path) {
            Ok(_) if roll.is_multiple_of(5) => worker.invalidate(&head(&path).key),
            Ok(found) => assert_eq!(found, body.as_bytes()),
            Err(_) => put(worker, &path, body.as_bytes()),
        }
    }
    assert!(workers[0].take_usage().evicted > 0);
    assert_books_balance(&workers[0]);
}
