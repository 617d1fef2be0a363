//! Envoy's shared data, and a request's way through a cache on it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use redan_cache_core::{
    Cache, Decision, Fields, Hit, Request, ResponseAction, Routes, SerializedEntries,
    UpstreamFailure,
};
use redan_filter_api::{Cas, Error, Result, SharedStore};

use crate::input::Message;
use crate::waf::facts;

/// The time that the seeds' `date` gives.
pub const START: Duration = Duration::from_secs(1_000_000_000);

type Versioned = (Vec<u8>, u32);

#[derive(Clone, Default)]
pub struct Memory(pub Rc<RefCell<BTreeMap<Vec<u8>, Versioned>>>);

impl SharedStore for Memory {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        let (value, version) = self.0.borrow().get(key).cloned().unwrap_or((Vec::new(), 1));
        Ok((value, Cas(version)))
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        let mut values = self.0.borrow_mut();
        let current = values.entry(key.to_vec()).or_insert((Vec::new(), 1));
        if ![Cas::ANY, Cas(current.1)].contains(&cas) {
            return Err(Error::CasMismatch);
        }
        *current = (value.to_vec(), current.1 + 1);
        Ok(())
    }
}

impl Memory {
    pub fn worker(&self, number: u64, now: Duration) -> Option<Cache> {
        let shared = Rc::new(self.clone());
        let entries = Box::new(SerializedEntries::new(shared.clone()));
        let mut cache = Cache::open(shared, entries, [number << 32, number, 7])?;
        cache.maintain(1, None, now);
        Some(cache)
    }
}

/// What the cache serves, if it serves anything. The origin would send `response`.
pub fn fetch(
    cache: &mut Cache,
    routes: &Routes,
    (asked, response): (&Message, &Message),
    now: Duration,
) -> Option<Hit> {
    let (profile, listed) = routes.get(routes.choose(&facts(asked)));
    let request = Request {
        headers: Fields(&asked.headers),
        has_body: false,
        route: b"route",
        owner: None,
        upstream: listed.and_then(|route| route.upstream.as_deref()),
        edits_caching: listed.is_some_and(|route| route.edits_caching),
        cluster: b"",
        profile,
        key_rules: routes.key_rules(),
        can_call: false,
        authenticated: &|| false,
    };
    let mut forward = match cache.on_request(&request, now) {
        Decision::Hit(hit) | Decision::Refresh(hit, _) => return Some(hit),
        Decision::Forward(forward) => forward,
        Decision::Wait(_) | Decision::Unsatisfiable => return None,
    };
    forward.validate(&request, |_| {});
    let head = Fields(&response.headers);
    let status = head.status().unwrap_or_default();
    let stale = UpstreamFailure::of(status, false)
        .and_then(|failure| cache.on_failure(&mut forward, &request, (status, failure), now));
    if stale.is_some() {
        return stale;
    }
    match cache.on_response(forward, &request, head, now) {
        ResponseAction::Replace(hit) | ResponseAction::Confirmed(hit) => return Some(hit),
        ResponseAction::Fill(mut fill) => {
            match cache.append(&mut fill, response.body.len(), || {
                Some(response.body.into())
            }) {
                Ok(()) => _ = cache.commit(*fill, now),
                Err(why) => cache.give_up(*fill, why, now),
            }
        }
        ResponseAction::Ignore | ResponseAction::Refuse(_) => {}
    }
    None
}
