//! Rates and totals, from one snapshot after another.

use std::collections::{BTreeMap, VecDeque};

use redan_fleet::stats::Histogram;
use redan_fleet::stats::histogram::{self, Quantile};

use crate::admin::snapshot::{Counts, Snapshot, Tally, Traffic};

/// What "recent" means. One second's requests are too few for a steady p99.
pub const RECENT_SECS: u64 = 10;
/// More than any terminal is wide.
const MAX_RATES: usize = 1000;

#[derive(Clone, Default)]
pub struct History {
    /// The last that arrived.
    pub snapshot: Option<Snapshot>,
    /// Why there is no newer one.
    pub problem: Option<String>,
    /// Requests a second at each reading, oldest first.
    pub rates: VecDeque<Option<f64>>,
    pub totals: Counts,
    pub was_reset: bool,
    /// By id and identity. Nodes report and restart each in their own time.
    nodes: BTreeMap<(String, Option<String>), NodeHistory>,
}

#[derive(Clone)]
struct NodeHistory {
    last: Traffic,
    recent: VecDeque<Interval>,
}

/// What happened on a node between two reports.
#[derive(Clone)]
struct Interval {
    secs: f64,
    counts: Counts,
    latency: Histogram,
}

impl History {
    pub fn record(&mut self, reading: Result<Snapshot, String>) {
        match reading {
            Ok(snapshot) => {
                self.advance(&snapshot);
                (self.snapshot, self.problem) = (Some(snapshot), None);
            }
            Err(problem) => {
                self.nodes
                    .values_mut()
                    .for_each(|track| track.recent.clear());
                self.problem = Some(problem);
            }
        }
        let latest = self.nodes.values().filter_map(|track| track.recent.back());
        let rates = latest.map(|step| sum(&step.counts.requests_by_class) as f64 / step.secs);
        self.rates.push_back(rates.reduce(|a, b| a + b));
        if self.rates.len() > MAX_RATES {
            self.rates.pop_front();
        }
    }

    fn advance(&mut self, snapshot: &Snapshot) {
        let mut known = std::mem::take(&mut self.nodes);
        for node in &snapshot.nodes {
            let key = (node.status.id.clone(), node.status.identity.clone());
            // Namesakes share one report.
            if self.nodes.contains_key(&key) {
                continue;
            }
            let mut track = match (known.remove(&key), &node.traffic) {
                (None, None) => continue,
                (Some(track), _) => track,
                (None, Some(traffic)) => {
                    // One that comes later may be one that we have counted before.
                    if self.snapshot.is_none() {
                        add(&mut self.totals, traffic.counts.clone());
                    }
                    NodeHistory {
                        last: traffic.clone(),
                        recent: VecDeque::new(),
                    }
                }
            };
            match &node.traffic {
                Some(traffic) if node.status.report_age_secs < Some(RECENT_SECS) => {
                    add(&mut self.totals, track.advance(traffic));
                }
                _ => track.recent.clear(),
            }
            self.nodes.insert(key, track);
        }
    }

    pub fn reset(&mut self) {
        self.totals = Counts::default();
        self.rates.drain(..self.rates.len().saturating_sub(1));
        self.was_reset = true;
    }

    /// Requests a second, between each node's last two reports.
    pub fn rate(&self) -> Option<f64> {
        *self.rates.back()?
    }

    /// How many a second there have recently been of each key.
    pub fn recent(&self, pick: impl Fn(&Counts) -> &Tally) -> BTreeMap<&str, f64> {
        let mut rates = BTreeMap::new();
        for track in self.nodes.values() {
            let secs = track.secs();
            for (key, count) in track.recent.iter().flat_map(|step| pick(&step.counts)) {
                *rates.entry(key.as_str()).or_default() += *count as f64 / secs;
            }
        }
        rates
    }

    pub fn latency(&self, share: f64) -> Option<Quantile> {
        let steps = self.nodes.values().flat_map(|track| &track.recent);
        histogram::quantile(&Vec::from_iter(steps.map(|step| &step.latency)), share)
    }
}

impl NodeHistory {
    fn secs(&self) -> f64 {
        self.recent.iter().map(|step| step.secs).sum()
    }

    /// Returns what is new.
    fn advance(&mut self, now: &Traffic) -> Counts {
        if now.taken_unix_ms == self.last.taken_unix_ms {
            return Counts::default();
        }
        let mut then = std::mem::replace(&mut self.last, now.clone());
        let mut counts = now.counts.clone();
        for (tally, before) in counts.tallies().into_iter().zip(then.counts.tallies()) {
            tally.retain(|key, count| {
                // A count that went back has started again at zero.
                let more = before
                    .get(key)
                    .and_then(|before| count.checked_sub(*before));
                *count = more.unwrap_or(*count);
                *count > 0
            });
        }
        // No rate comes of a clock that was set back.
        if let Some(millis) = now.taken_unix_ms.checked_sub(then.taken_unix_ms) {
            self.recent.push_back(Interval {
                secs: millis as f64 / 1000.0,
                counts: counts.clone(),
                latency: now.latency.since(&then.latency),
            });
        }
        while self.recent.len() > 1 && self.secs() > RECENT_SECS as f64 + 0.5 {
            self.recent.pop_front();
        }
        counts
    }
}

pub fn sum(tally: &Tally) -> u64 {
    tally.values().copied().fold(0, u64::saturating_add)
}

fn add(totals: &mut Counts, mut more: Counts) {
    for (total, more) in totals.tallies().into_iter().zip(more.tallies()) {
        for (key, count) in std::mem::take(more) {
            let sum = total.entry(key).or_default();
            *sum = sum.saturating_add(count);
        }
    }
}
