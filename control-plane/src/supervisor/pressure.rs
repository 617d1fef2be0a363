//! Says in the log when Envoy sheds load, which it does in silence.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use redan_fleet::stats::Stats;
use redan_translate::overload::SHEDS_FROM;

use super::Supervised;

const PERIOD: Duration = Duration::from_secs(2);
const REPEAT: Duration = Duration::from_secs(10);

/// Never ends.
pub async fn watch(envoy: Arc<Supervised>) -> anyhow::Result<()> {
    let (mut reported, mut reported_at) = (BTreeMap::new(), None::<Instant>);
    loop {
        tokio::time::sleep(PERIOD).await;
        let Ok(stats) = envoy.admin.overload_stats().await else {
            continue;
        };
        let memory = stats.value("redan_overload_memory_percent").unwrap_or(0);
        let totals = totals(&stats);
        let more = |what: &str| {
            let total = |of: &BTreeMap<String, u64>| of.get(what).copied().unwrap_or(0);
            total(&totals).saturating_sub(total(&reported))
        };
        let [requests, connections, large, stalled] = [
            "new_request",
            "new_connection",
            "large_stream",
            "stalled_stream",
        ]
        .map(more);
        if requests + connections + large > 0 || memory as f64 >= SHEDS_FROM * 100.0 {
            if reported_at.is_some_and(|at| at.elapsed() < REPEAT) {
                continue;
            }
            tracing::warn!(
                "Envoy is overloaded and sheds load: its heap is {memory}% full. It closed {stalled} \
                 stalled and {large} large streams, and refused {requests} requests and \
                 {connections} connections"
            );
            reported_at = Some(Instant::now());
        }
        reported = totals;
    }
}

fn totals(stats: &Stats) -> BTreeMap<String, u64> {
    let samples = stats.samples.iter();
    (samples.filter_map(|sample| Some((sample.label("what")?.to_owned(), sample.value)))).collect()
}
