//! What Envoy itself counts, under our metrics' names.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Sample;

/// Finds all that this file reads, and the filters' metrics.
pub fn pattern() -> String {
    let ends = UPSTREAM.iter().chain(&LISTENER).map(|(end, _)| *end);
    format!(
        r"^wasmcustom\.|^redan\.re|({}|{LIMIT_ERRORS})$|{}",
        Vec::from_iter(ends).join("|"),
        overload_pattern()
    )
}

pub fn overload_pattern() -> String {
    format!("({}|{HEAP_PRESSURE})$", SHED.map(|(end, _)| end).join("|"))
}

const UPSTREAM: [(&str, &str); 7] = [
    (".health_check.attempt", "redan_upstream_probes_total"),
    (".membership_total", "redan_upstream_endpoints"),
    (".membership_healthy", "redan_upstream_healthy_endpoints"),
    (".upstream_rq_total", "redan_upstream_requests_total"),
    (".upstream_rq_retry", "redan_upstream_retries_total"),
    (".upstream_rq_timeout", "redan_upstream_timeouts_total"),
    (
        ".upstream_cx_connect_fail",
        "redan_upstream_connect_failures_total",
    ),
];
const LISTENER: [(&str, &str); 2] = [
    (".downstream_rq_active", "redan_http_active_requests"),
    (".downstream_cx_active", "redan_http_active_connections"),
];
/// What Envoy has given up on, by the end of each statistic's name.
const SHED: [(&str, &str); 5] = [
    (".downstream_rq_overload_close", "new_request"),
    (".downstream_cx_overload_reject", "new_connection"),
    (".downstream_global_cx_overflow", "new_connection"),
    (".reset_high_memory_stream.count", "large_stream"),
    (".downstream_rq_idle_timeout", "stalled_stream"),
];
const HEAP_PRESSURE: &str = ".fixed_heap.pressure";
/// Envoy counts these by the route's cluster.
const LIMIT_ERRORS: &str = ".ratelimit.error";
const CLIENTS_LISTENERS: [&str; 3] = ["http.http", "http.https", "http.redirect"];

/// Of a stream that goes on naming new statistics, so many are kept.
const MAX_SERIES: usize = 200_000;

/// How long a total outlasts its last count, which ends with its route.
const MEMORY: Duration = Duration::from_secs(3600);

type Series = (&'static str, Vec<(&'static str, String)>);

/// One node's counts by route, which never fall.
///
/// Envoy counts by status, and drops a count with the listener that made it. A class that lost one
/// of its statuses would look to Prometheus like a restart followed by all the rest at once.
#[derive(Default)]
pub struct Ledger {
    last: BTreeMap<String, u64>,
    totals: BTreeMap<Series, u64>,
    /// Since when Envoy has had no count for a series.
    absent: BTreeMap<Series, Instant>,
}

impl Ledger {
    /// Takes one whole report.
    pub fn samples(&mut self, values: &[(&str, u64)], now: Instant) -> Vec<Sample> {
        let mut counted = BTreeSet::new();
        let last = std::mem::take(&mut self.last);
        let mut present = BTreeMap::<Series, u64>::new();
        for &(stat, value) in values {
            let (sum, more) = if let Some(series) = of_route(stat) {
                if self.totals.len() >= MAX_SERIES && !self.totals.contains_key(&series) {
                    continue;
                }
                self.last.insert(stat.to_owned(), value);
                counted.insert(series.clone());
                let more = last.get(stat).and_then(|last| value.checked_sub(*last));
                (
                    self.totals.entry(series).or_default(),
                    more.unwrap_or(value),
                )
            } else if let Some(series) =
                (of_upstream(stat).or_else(|| of_listener(stat))).or_else(|| of_overload(stat))
            {
                (present.entry(series).or_default(), value)
            } else {
                continue;
            };
            *sum = sum.saturating_add(more);
        }
        self.forget_all_but(&counted, now);
        let sample = |((name, labels), value): (&Series, &u64)| Sample {
            name: (*name).to_owned(),
            labels: Vec::from_iter(labels.iter().map(|(k, v)| ((*k).to_owned(), v.clone()))),
            value: *value,
        };
        self.totals.iter().chain(&present).map(sample).collect()
    }

    fn forget_all_but(&mut self, counted: &BTreeSet<Series>, now: Instant) {
        let before = std::mem::take(&mut self.absent);
        self.totals.retain(|series, _| {
            let since = || *before.get(series).unwrap_or(&now);
            counted.contains(series)
                || now < since() + MEMORY && self.absent.insert(series.clone(), since()).is_none()
        });
    }
}

fn of_route(stat: &str) -> Option<Series> {
    let (head, route) = stat.strip_prefix("redan.")?.split_once(".route.")?;
    let route = (
        "route",
        if route.is_empty() { "(none)" } else { route }.to_owned(),
    );
    if let Some(gate) = head.strip_prefix("refusals.gate.") {
        return Some((
            "redan_gate_refusals_total",
            vec![route, ("gate", gate.to_owned())],
        ));
    }
    let class = match head.strip_prefix("requests.code.")?.parse::<u16>().ok()? {
        0 => "none".to_owned(),
        // RFC 9110, section 15: a client takes any other status for a 5xx.
        status => format!("{}xx", (status / 100).clamp(1, 5)),
    };
    Some(("redan_http_requests_total", vec![route, ("class", class)]))
}

fn of_upstream(stat: &str) -> Option<Series> {
    if stat.starts_with("cluster.") && stat.ends_with(LIMIT_ERRORS) {
        return Some(("redan_global_limit_errors_total", Vec::new()));
    }
    let rest = stat.strip_prefix("cluster.upstream_")?;
    UPSTREAM.iter().find_map(|&(end, metric)| {
        Some((
            metric,
            vec![("upstream", rest.strip_suffix(end)?.to_owned())],
        ))
    })
}

fn of_overload(stat: &str) -> Option<Series> {
    if stat.ends_with(HEAP_PRESSURE) {
        return Some(("redan_overload_memory_percent", Vec::new()));
    }
    let (_, what) = SHED.iter().find(|(end, _)| stat.ends_with(end))?;
    Some(("redan_shed_total", vec![("what", (*what).to_owned())]))
}

fn of_listener(stat: &str) -> Option<Series> {
    LISTENER.iter().find_map(|&(end, metric)| {
        let is_clients = CLIENTS_LISTENERS.contains(&stat.strip_suffix(end)?);
        is_clients.then_some((metric, Vec::new()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_does_not_fall_when_envoy_drops_one_of_its_statuses() {
        let forbidden = "redan.requests.code.403.route./a.route.b";
        let missing = "redan.requests.code.404.route./a.route.b";
        let mut ledger = Ledger::default();
        let mut total = |values: &[(&str, u64)]| {
            let [sample] = &ledger.samples(values, Instant::now())[..] else {
                panic!("expected one series");
            };
            assert_eq!(sample.label("route"), Some("/a.route.b"));
            assert_eq!(sample.label("class"), Some("4xx"));
            sample.value
        };
        assert_eq!(total(&[(forbidden, 1000), (missing, 5)]), 1005);
        assert_eq!(total(&[(forbidden, 1001)]), 1006);
        assert_eq!(total(&[(forbidden, 1001), (missing, 7)]), 1013);
        assert_eq!(total(&[(forbidden, 2)]), 1015);
    }

    #[test]
    fn the_total_of_a_route_that_is_gone_is_forgotten() {
        let (mut ledger, start) = (Ledger::default(), Instant::now());
        ledger.samples(&[("redan.requests.code.200.route./old", 1)], start);
        let kept =
            [0, 3599, 3600].map(|s| ledger.samples(&[], start + Duration::from_secs(s)).len());
        assert_eq!(kept, [1, 1, 0]);
    }
}
