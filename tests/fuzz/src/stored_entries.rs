//! Damage to a filled cache's shared data, as another plugin or another release could leave it. The
//! cache goes on, and never serves one URL's body for another.
//!
//! Each four bytes of input choose a value, a place in it, an edit and a byte.

use std::sync::LazyLock;
use std::time::Duration;

use redan_cache_core::{Config, Purge, Routes};

use crate::input::Message;
use crate::shared::{Memory, START, fetch};

const PAGES: u8 = 3;
const BODY_BYTES: usize = 16;

static ROUTES: LazyLock<Routes> = LazyLock::new(|| Routes::new(&Config::default()));

pub fn check(input: &[u8]) -> bool {
    let memory = Memory::default();
    let mut writer = memory.worker(1, START).unwrap();
    writer.purge(
        &[Purge::Tag("old".into()), Purge::Prefix("/old".into())],
        &[],
    );
    browse(&mut writer, START);

    let edits = input.as_chunks::<4>().0;
    // Fewer edits than a body has bytes cannot make it another's.
    for &edit in edits.iter().take(BODY_BYTES - 1) {
        damage(&memory, edit);
    }

    let mut hits = 0;
    for seconds in [1, 100] {
        let now = START + Duration::from_secs(seconds);
        writer.maintain(1, None, now);
        hits += browse(&mut writer, now);
        if let Some(mut reader) = memory.worker(2, now) {
            hits += browse(&mut reader, now);
            reader.purge(&[Purge::Tag("new".into())], &[]);
            reader.maintain(1, None, now);
        }
    }
    hits > 0
}

fn browse(cache: &mut redan_cache_core::Cache, now: Duration) -> usize {
    let body = |page: u8| char::from(b'a' + page).to_string().repeat(BODY_BYTES);
    let is_hit = |&page: &u8| {
        let request = format!(":method: GET\n:scheme: http\n:authority: a.test\n:path: /{page}");
        let response =
            ":status: 200\ncache-control: max-age=60\nvary: x-a\netag: \"1\"\ncache-tag: new";
        let response = format!("{response}\ncontent-length: {BODY_BYTES}\n\n{}", body(page));
        let [request, response] = [&request, &response].map(|text| Message::new(text.as_bytes()));
        let hit = fetch(cache, &ROUTES, (&request, &response), now);
        let served = hit.as_ref().map(|hit| (hit.headers(), hit.body()));
        let is_served = |other| {
            served
                .as_ref()
                .is_some_and(|(_, b)| *b == body(other).as_bytes())
        };
        assert!(!(0..PAGES).filter(|&other| other != page).any(is_served));
        hit.is_some()
    };
    (0..PAGES).filter(is_hit).count()
}

fn damage(memory: &Memory, [which, place, edit, byte]: [u8; 4]) {
    let mut values = memory.0.borrow_mut();
    let which = usize::from(which) % values.len();
    let (value, version) = values.values_mut().nth(which).unwrap();
    *version += 1;
    let place = usize::from(place) % value.len().max(1);
    let end = (place + 8).min(value.len());
    match edit % 5 {
        0 => value.insert(place, byte),
        1 => _ = value.splice(place..place, [byte; 8]),
        2 => _ = value.drain(place..end),
        3 => value[place..end].fill(byte),
        _ => value.iter_mut().skip(place).take(1).for_each(|b| *b = byte),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    Vec::from_iter((0..15).map(|value| vec![value, 0, 4, 1]))
}
