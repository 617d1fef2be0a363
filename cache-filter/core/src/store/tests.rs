//! The store alone, where a test can put one worker's steps between another's.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::books::Ledger;
use super::*;
use crate::fields::{self, Fields};
use crate::purge::Ban;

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
    let mut store = Store::open(memory.clone(), [number << 32, number, 7]).unwrap();
    store.maintain(BUDGET, NOW);
    store
}

fn head(path: &str) -> Head {
    let request = format!(":scheme: http\n:authority: a.test\n:path: {path}");
    Head {
        key: Key::of(Fields(&fields::parse(&request))).unwrap(),
        status: 200,
        ..Head::default()
    }
}

fn find(worker: &mut Worker, path: &str) -> (Option<Stored>, View) {
    match worker.find(&head(path).key, |_| Vec::new()).unwrap() {
        (Found::Entry(stored), view) => (Some(stored), view),
        (_, view) => (None, view),
    }
}

fn get(worker: &mut Worker, path: &str) -> Result<Vec<u8>, Ticket> {
    let (stored, view) = find(worker, path);
    stored.map(|s| s.entry.body.to_vec()).ok_or(view.ticket)
}

/// Stores the answer to a fetch that began before anything else happened.
fn put_old(worker: &mut Worker, path: &str, body: &[u8]) -> Result<Receipt, NotStored> {
    let ticket = Ticket {
        set: worker.locate(&head(path).key).0,
        ..Ticket::default()
    };
    worker.insert(&head(path), body.to_vec(), ticket, 8)
}

fn put(worker: &mut Worker, path: &str, body: &[u8]) {
    let ticket = find(worker, path).1.ticket;
    worker
        .insert(&head(path), body.to_vec(), ticket, 8)
        .unwrap();
}

fn renew(worker: &mut Worker) {
    if let (Some(stored), view) = find(worker, "/a") {
        let mut head = head("/a");
        head.headers.push((b"longer".into(), b"now".into()));
        let entry = Rc::new(Entry::new(head, stored.entry.body.clone()));
        worker.renew(&stored, entry, view.ticket).unwrap();
    }
}

/// The ledger agrees with the index, and no slot holds bytes that the index does not list.
fn assert_books_balance(worker: &Worker) {
    let values = worker.records.0.values.borrow().clone();
    let ways = |key: &[u8]| {
        let set = Name::Set(u16::from_be_bytes([key[1], key[2]]));
        worker.records.read::<Set>(set).unwrap().0.ways
    };
    let (mut listed, mut probation) = (0, 0);
    for (key, (value, _)) in &values {
        if key[0] == b's' {
            for way in ways(key) {
                listed += u64::from(way.bytes);
                probation += u64::from(way.bytes) * u64::from(way.probation);
            }
        } else if b"hb".contains(&key[0]) && !value.is_empty() {
            let covers = |way: &Way| way.slot == key[3] && way.bytes as usize > value.len();
            assert!(ways(key).iter().any(covers), "an orphan in {key:?}");
        }
    }
    let (ledger, _) = worker.records.read::<Ledger>(Name::Ledger).unwrap();
    assert_eq!((ledger.bytes, ledger.probation), (listed, probation));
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
        |worker| _ = put_old(worker, "/a", b"fetched before"),
        |rival| _ = rival.invalidate(&head("/a").key),
        |worker| assert!(get(worker, "/a").is_err()),
    );
}

#[test]
fn an_invalidation_at_any_step_of_a_hit_leaves_no_copy() {
    race(
        |worker| assert!(get(worker, "/a").map_or(true, |body| body == b"old")),
        |rival| _ = rival.invalidate(&head("/a").key),
        |worker| assert!(get(worker, "/a").is_err()),
    );
}

#[test]
fn a_ban_at_any_step_of_a_store_or_a_renewal_wins() {
    let ban = |rival: &mut Worker| _ = rival.ban(&[Ban::TargetPrefix(b"/a".into())], None);
    let is_gone = |worker: &mut Worker| assert!(get(worker, "/a").is_err());
    race(|worker| _ = put_old(worker, "/a", b"early"), ban, is_gone);
    race(renew, ban, is_gone);
}

#[test]
fn a_renewal_never_brings_back_a_replaced_body() {
    race(
        renew,
        |rival| put(rival, "/a", b"new"),
        |worker| {
            if let (Some(Stored { entry, .. }), _) = find(worker, "/a") {
                assert_eq!(*entry.body, b"new");
            }
        },
    );
}

/// The records of one entry for `/a`, and the seed, as version 1 wrote them.
#[test]
fn a_store_of_version_1_is_taken_over_without_its_responses() {
    let (memory, id) = (Rc::new(Memory::default()), 99_u64);
    let record = |words: &[u64]| {
        words
            .iter()
            .flat_map(|w| w.to_le_bytes())
            .chain([1])
            .collect()
    };
    let write = |key: [u8; 4], value: Vec<u8>| assert!(memory.set(&key, &value, None));
    write(*b"k\0\0\0", record(&[1, 2]));
    let hash = |bytes: &[u8]| SipHasher13::new_with_keys(1, 2).hash(bytes);
    let key = hash(b"http\0a.test\0/a");
    let [high, low] = ((key % 4096) as u16).to_be_bytes();
    let head = b"\x0ehttp\0a.test\0/a\0\0\xc8\x01\x05\0\0\0\x01\x3c\0\x01\x01x\x01y";
    write([b'h', high, low, 0], [&head[..], &record(&[id])].concat());
    write(
        [b'b', high, low, 0],
        [&b"kept"[..], &record(&[id])].concat(),
    );
    let way = [id, key, hash(b""), hash(b""), 400];
    write(
        [b's', high, low, 0],
        record(&[&[1, 0, 1, 7, 1], &way[..]].concat()),
    );
    write(*b"l\0\0\0", record(&[400, 17]));

    let mut worker = worker(&memory, 1);
    // It may have been stored on a guess, for a user.
    assert!(find(&mut worker, "/a").0.is_none());
    assert_books_balance(&worker);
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
    worker.write_head(index, &set.ways[0], other);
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
            Ok(_) if roll.is_multiple_of(5) => _ = worker.invalidate(&head(&path).key),
            Ok(found) => assert_eq!(found, body.as_bytes()),
            Err(_) => put(worker, &path, body.as_bytes()),
        }
    }
    assert!(workers[0].take_usage().evicted > 0);
    assert_books_balance(&workers[0]);
}
