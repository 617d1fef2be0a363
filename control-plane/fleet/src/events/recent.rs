//! The latest audit records, in memory only. The filter has masked their secrets.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use redan_config::fleet::Events;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// What it costs to keep a record, besides its text.
const OVERHEAD: usize = 128;

/// Records have rising serial numbers, also across restarts.
pub struct RecentEvents(Mutex<Log>);

struct Log {
    limits: Option<Events>,
    kept: VecDeque<Kept>,
    /// A supervised Envoy may report one both in its log and over gRPC.
    known: HashSet<Arc<str>>,
    bytes: usize,
    last_serial: u64,
}

struct Kept {
    serial: u64,
    arrived: Instant,
    record: Arc<str>,
}

/// Which records are wanted. Of more than `limit`, the latest.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    pub after: u64,
    pub id: Option<String>,
    pub limit: Option<usize>,
}

/// The answer to `GET /events`.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    /// Audit records, the oldest first.
    pub events: Vec<Box<RawValue>>,
    /// The `after` with which to ask for newer ones.
    pub last: u64,
}

/// All that this log reads of a record.
#[derive(Deserialize)]
struct Outline<'a> {
    event: &'a str,
    request_id: &'a str,
}

impl Default for RecentEvents {
    fn default() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(Mutex::new(Log {
            limits: None,
            kept: VecDeque::new(),
            known: HashSet::new(),
            bytes: 0,
            last_serial: now.as_micros() as u64,
        }))
    }
}

impl RecentEvents {
    /// With `None`, none is kept.
    pub fn set_limits(&self, limits: Option<Events>) {
        let mut log = self.0.lock();
        log.limits = limits;
        log.trim();
    }

    pub fn is_on(&self) -> bool {
        self.0.lock().limits.is_some()
    }

    /// Drops what is no audit record.
    pub fn add(&self, record: &str) {
        let is_record =
            serde_json::from_str(record).is_ok_and(|own: Outline<'_>| own.event == "waf");
        let mut log = self.0.lock();
        if is_record && log.limits.is_some() && !log.known.contains(record) {
            let record = Arc::<str>::from(record);
            log.last_serial += 1;
            log.bytes += record.len() + OVERHEAD;
            log.known.insert(record.clone());
            let (serial, arrived) = (log.last_serial, Instant::now());
            log.kept.push_back(Kept {
                serial,
                arrived,
                record,
            });
            log.trim();
        }
    }

    pub fn listing(&self, selection: &Selection) -> Listing {
        let (records, last) = self.select(selection);
        let parse = |record: &Arc<str>| RawValue::from_string(record.to_string()).ok();
        let events = records.iter().filter_map(parse).collect();
        Listing { events, last }
    }

    /// The oldest first, and the serial number after which newer ones will come.
    pub fn select(&self, selection: &Selection) -> (Vec<Arc<str>>, u64) {
        let limit = selection.limit.unwrap_or(usize::MAX);
        let (mut records, last_serial) = {
            let mut log = self.0.lock();
            log.trim();
            let newer = log
                .kept
                .iter()
                .rev()
                .take_while(|own| own.serial > selection.after);
            let most = if selection.id.is_some() {
                usize::MAX
            } else {
                limit
            };
            (
                Vec::from_iter(newer.take(most).map(|own| own.record.clone())),
                log.last_serial,
            )
        };
        if let Some(id) = &selection.id {
            let has_id = |own: Outline<'_>| own.request_id.eq_ignore_ascii_case(id);
            records.retain(|record| serde_json::from_str(record).is_ok_and(has_id));
            records.truncate(limit);
        }
        records.reverse();
        (records, last_serial)
    }
}

impl Log {
    fn trim(&mut self) {
        while let Some(oldest) = self.kept.pop_front_if(|oldest| {
            (self.limits).is_none_or(|own| {
                self.bytes > own.max_bytes || oldest.arrived.elapsed() > own.max_age
            })
        }) {
            self.bytes -= oldest.record.len() + OVERHEAD;
            self.known.remove(&oldest.record);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn record(id: usize) -> String {
        format!(r#"{{"event":"waf","request_id":"id-{id:04}"}}"#)
    }

    fn keeping(count: usize, max_age: Duration) -> RecentEvents {
        let (events, max_bytes) = (
            RecentEvents::default(),
            count * (record(0).len() + OVERHEAD),
        );
        events.set_limits(Some(Events { max_bytes, max_age }));
        events
    }

    fn all(events: &RecentEvents) -> Vec<String> {
        let (records, _) = events.select(&Selection::default());
        records.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn the_oldest_go_when_the_memory_is_full_and_none_is_kept_twice() {
        let events = keeping(3, Duration::MAX);
        [1, 2, 3, 3, 4, 5]
            .into_iter()
            .for_each(|id| events.add(&record(id)));
        events.add("{\"event\":\"waf\"} and more");
        assert_eq!(all(&events), [3, 4, 5].map(record));
    }

    #[test]
    fn a_record_goes_when_it_is_too_old() {
        let events = keeping(3, Duration::from_secs(60));
        (1..=2).for_each(|id| events.add(&record(id)));
        events.0.lock().kept[0].arrived -= Duration::from_secs(61);
        assert_eq!(all(&events), [record(2)]);
    }
}
