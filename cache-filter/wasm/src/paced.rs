//! A large hit on its way at the client's pace. See [`redan_http::pacing`].

use std::cell::RefCell;
use std::collections::BTreeMap;

use redan_cache_core::Hit;
use redan_filter_support::{Body, HeaderMap, memory_allowance, node_metadata};
use redan_http::pacing::{HEADER, MAX_UNPACED_LEN, NODE_MARK, Progress};

const USUAL_ALLOWANCE: u64 = 256 << 20;

thread_local! {
    /// The bodies that are being read, by their address: the length of each, and its number of readers.
    static READ: RefCell<BTreeMap<usize, (usize, usize)>> = const { RefCell::new(BTreeMap::new()) };
}

pub struct Paced {
    pub hit: Hit,
    progress: Progress,
}

pub fn suits(hit: &Hit) -> bool {
    hit.body().len() > MAX_UNPACED_LEN && node_metadata(NODE_MARK).is_some()
}

impl Paced {
    /// Leads the request to the pacer, unless this worker keeps too many bodies for their readers.
    pub fn begin(hit: Hit) -> Option<Self> {
        let (address, len) = (hit.stored_body().as_ptr().addr(), hit.stored_body().len());
        let has_room = READ.with_borrow_mut(|all| {
            let kept: usize = all.values().map(|(len, _)| len).sum();
            let (_, readers) = all.entry(address).or_insert((len, 0));
            *readers += 1;
            *readers > 1 || (kept as u64) < memory_allowance().unwrap_or(USUAL_ALLOWANCE)
        });
        let paced = Self {
            hit,
            progress: Progress::default(),
        };
        (has_room && HeaderMap::Request.add(HEADER, b"1").is_ok()).then_some(paced)
    }

    pub fn replace_filler(&mut self, size: usize) {
        let body = self.hit.body();
        let part = body.get(self.progress.advance(size, body.len()));
        let _ = Body::Response.replace(size, part.unwrap_or_default());
    }
}

impl Drop for Paced {
    fn drop(&mut self) {
        let address = self.hit.stored_body().as_ptr().addr();
        READ.with_borrow_mut(|all| {
            all.entry(address).and_modify(|(_, readers)| *readers -= 1);
            all.retain(|_, (_, readers)| *readers > 0);
        });
    }
}
