//! The store alone, where a test can put one worker's steps between another's.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use redan_filter_api::{Cas, Error, SharedStore};
use redan_http::fields::{self, Fields};
use siphasher::sip::SipHasher13;

use super::globals::Totals;
use super::set::{Set, Way};
use super::*;
use crate::entry::{Entry, Head};
use crate::key::Key;
use crate::purge::LazyPurge;
use crate::status::NotStored;

const BUDGET: u64 = 1 << 20;
const NOW: Duration = Duration::ZERO;

type Versioned = (Vec<u8>, Cas);

const ABSENT: Versioned = (Vec::new(), Cas(1));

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

impl SharedStore for Memory {
    fn get(&self, key: &[u8]) -> redan_filter_api::Result<(Vec<u8>, Cas)> {
        self.yield_to_rival();
        Ok(self.values.borrow().get(key).cloned().unwrap_or(ABSENT))
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> redan_filter_api::Result<()> {
        self.yield_to_rival();
        let mut values = self.values.borrow_mut();
        let current = values.entry(key.to_vec()).or_insert(ABSENT);
        if cas != Cas::ANY && cas != current.1 {
            return Err(Error::CasMismatch);
        }
        *current = (value.to_vec(), Cas(current.1.0 + 1));
        Ok(())
    }
}

type Worker = Store;

fn worker(memory: &Rc<Memory>, number: u64) -> Worker {
    worker_with(memory, SerializedEntries::new(memory.clone()), number)
}

fn worker_with(memory: &Rc<Memory>, entries: impl EntryStore + 'static, number: u64) -> Worker {
    let random = [number << 32, number, 7];
    let mut store = Store::open(memory.clone(), Box::new(entries), random).unwrap();
    store.maintain(BUDGET, None, NOW);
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

fn find(worker: &mut Worker, path: &str) -> (Option<Stored>, SetView) {
    match worker.find(&head(path).key, |_| Vec::new()).unwrap() {
        (Found::Entry(stored), view) => (Some(stored), view),
        (_, view) => (None, view),
    }
}

fn get(worker: &mut Worker, path: &str) -> Result<Vec<u8>, Generation> {
    let (stored, view) = find(worker, path);
    stored.map(|s| s.entry.body.to_vec()).ok_or(view.generation)
}

/// Stores the answer to a fetch that began before anything else happened.
fn put_old(worker: &mut Worker, path: &str, body: &[u8]) -> Result<BodyId, NotStored> {
    let generation = Generation {
        set: worker.locate(&head(path).key).0,
        ..Generation::default()
    };
    worker.insert(head(path), body.to_vec(), generation, 8)
}

fn put(worker: &mut Worker, path: &str, body: &[u8]) {
    let generation = find(worker, path).1.generation;
    worker
        .insert(head(path), body.to_vec(), generation, 8)
        .unwrap();
}

fn renew(worker: &mut Worker) {
    if let (Some(stored), view) = find(worker, "/a") {
        let mut head = head("/a");
        head.headers.push((b"longer".into(), b"now".into()));
        let entry = Arc::new(Entry::new(head, stored.entry.body.clone()));
        worker.renew(&stored, entry, view.generation).unwrap();
    }
}

/// The totals agree with the index, and no slot holds bytes that the index does not list.
fn assert_totals_are_right(memory: &Memory, worker: &Worker) {
    let ways = |key: &[u8]| {
        let set = Name::Set(u16::from_be_bytes([key[1], key[2]]));
        worker.records.read::<Set>(set).unwrap().0.ways
    };
    let (mut listed, mut probation) = (0, 0);
    for (key, (value, _)) in memory.values.borrow().iter() {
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
    let (totals, _) = worker.records.read::<Totals>(Name::Totals).unwrap();
    assert_eq!((totals.bytes, totals.probation), (listed, probation));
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
        assert_totals_are_right(&memory, &first);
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
fn a_lazy_purge_at_any_step_of_a_store_or_a_renewal_wins() {
    let purge =
        |rival: &mut Worker| _ = rival.add_purges(&[LazyPurge::TargetPrefix(b"/a".into())], None);
    let is_gone = |worker: &mut Worker| assert!(get(worker, "/a").is_err());
    race(|worker| _ = put_old(worker, "/a", b"early"), purge, is_gone);
    race(renew, purge, is_gone);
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

/// As a host whose workers share memory would keep them.
#[derive(Clone, Default)]
struct SharedEntries(Arc<Mutex<HashMap<Slot, Named>>>);

type Named = (EntryId, Arc<Entry>);

impl EntryStore for SharedEntries {
    fn get(&mut self, id: EntryId) -> Option<Arc<Entry>> {
        let (known, entry) = self.0.lock().unwrap().get(&id.slot)?.clone();
        (known == id).then_some(entry)
    }

    fn put(&mut self, id: EntryId, entry: Entry) {
        self.put_head(id, Arc::new(entry));
    }

    fn put_head(&mut self, id: EntryId, entry: Arc<Entry>) {
        self.0.lock().unwrap().insert(id.slot, (id, entry));
    }

    fn clear(&mut self, slot: Slot) {
        self.0.lock().unwrap().remove(&slot);
    }
}

#[test]
fn workers_that_share_memory_serve_the_very_bytes_that_were_stored() {
    let (entries, body) = (SharedEntries::default(), b"once".to_vec());
    let address = body.as_ptr();
    let memory = Rc::default();
    let [mut first, mut second] = [1, 2].map(|n| worker_with(&memory, entries.clone(), n));
    let generation = find(&mut first, "/a").1.generation;
    first.insert(head("/a"), body, generation, 8).unwrap();
    renew(&mut first);
    let entry = find(&mut second, "/a").0.unwrap().entry;
    assert_eq!(entry.head.header("longer"), Some(&b"now"[..]));
    assert_eq!(entry.body.as_ptr(), address);
    second.invalidate(&head("/a").key);
    assert!(get(&mut first, "/a").is_err());
    // From another thread, which takes entries that are `Send` and `Sync`.
    let is_empty = std::thread::spawn(move || entries.0.lock().unwrap().is_empty());
    assert!(is_empty.join().unwrap());
}

#[test]
fn a_record_of_another_version_reads_as_absent() {
    for version in [2, 4] {
        let memory = Rc::default();
        let mut worker = worker(&memory, 1);
        put(&mut worker, "/a", b"old");
        let key = Name::Set(worker.locate(&head("/a").key).0).key();
        let (mut value, cas) = memory.get(&key).unwrap();
        *value.last_mut().unwrap() = version;
        memory.set(&key, &value, cas).unwrap();
        assert!(get(&mut worker, "/a").is_err());
    }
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
    let other = Entry::new(head("/other"), Arc::new(b"x".into()));
    assert_eq!(set.ways[0].key, hash);
    worker.entries.put(set.ways[0].entry_id(index), other);
    assert!(get(&mut worker, "/wanted").is_err());
}

#[test]
fn the_totals_are_right_after_churn_on_two_workers() {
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
    assert!(workers[0].activity.evicted > 0);
    assert_totals_are_right(&memory, &workers[0]);
}
