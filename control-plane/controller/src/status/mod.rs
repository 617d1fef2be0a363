//! Writes each policy's status.

mod conditions;
mod proxies;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use redan_xds::Hub;
use serde_json::Value;
use tokio::sync::watch;

use crate::cluster::{Api, Cluster, Key};
use crate::planner::Plan;
use crate::wiring::Obstacles;
pub use conditions::{is_true, uninstalled};
use proxies::Fleet;

const PERIOD: Duration = Duration::from_millis(100);
/// After a start, the proxies need this long to find the new leader. Their absence says nothing yet.
const SETTLING: Duration = Duration::from_secs(10);
/// A round writes no more, so that an edit's status does not wait behind a thousand counts of proxies.
const BATCH: usize = 16;

/// The statuses as they were last written, with their policies' uids.
pub type Written = BTreeMap<Key, (String, Value)>;

pub struct StatusWriter {
    pub api: Api,
    pub hub: Arc<Hub>,
    pub mirror: watch::Receiver<Cluster>,
    pub plans: watch::Receiver<Option<Arc<Plan>>>,
    pub obstacles: watch::Receiver<Obstacles>,
    pub written: watch::Sender<Written>,
}

impl StatusWriter {
    /// Never ends.
    pub async fn run(self) -> anyhow::Result<()> {
        let (started, mut due) = (Instant::now(), Vec::new());
        let mut known: Option<(Arc<Plan>, Fleet, bool)> = None;
        loop {
            let (cluster, plan) = (self.mirror.borrow().clone(), self.plans.borrow().clone());
            let plan = plan.unwrap_or_default();
            let fleet = Fleet::of(&cluster, &plan, &self.hub.nodes(), &self.obstacles.borrow());
            let has_settled = started.elapsed() > SETTLING;
            let is_known =
                |(a, b, c): &(_, _, _)| Arc::ptr_eq(a, &plan) && (b, *c) == (&fleet, has_settled);
            if !known.as_ref().is_some_and(is_known) {
                due = self.due(&cluster, &plan, &fleet, has_settled);
                known = Some((plan, fleet, has_settled));
            }
            let batch = due.split_off(due.len().saturating_sub(BATCH));
            let writes = batch
                .iter()
                .map(|(key, uid, status)| self.api.set_status(key, uid, status));
            let (outcomes, mut pause) =
                (join_all(writes).await, PERIOD * u32::from(due.is_empty()));
            for ((key, uid, status), outcome) in batch.into_iter().zip(outcomes) {
                match outcome {
                    Ok(()) => self
                        .written
                        .send_modify(|all| drop(all.insert(key, (uid, status)))),
                    Err(error) => {
                        tracing::warn!("{error:#}");
                        // The next rounds come to it last.
                        due.insert(0, (key, uid, status));
                        pause = 10 * PERIOD;
                    }
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// The statuses that differ from those in the cluster. The most urgent is last.
    fn due(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        fleet: &Fleet,
        has_settled: bool,
    ) -> Vec<(Key, String, Value)> {
        self.written.send_modify(|written| {
            written
                .retain(|key, (uid, _)| plan.outcomes.get(key).is_some_and(|own| own.uid == *uid));
            for (key, outcome) in &plan.outcomes {
                if let Some(policy) = cluster
                    .policies
                    .get(key)
                    .filter(|own| own.uid == outcome.uid)
                {
                    (written.entry(key.clone()))
                        .or_insert_with(|| (policy.uid.clone(), policy.status.clone()));
                }
            }
        });
        let mut due = Vec::new();
        for (key, (uid, before)) in &*self.written.borrow() {
            let Some(outcome) = plan.outcomes.get(key).filter(|own| !own.is_queued) else {
                continue;
            };
            let status = conditions::status(key, outcome, (plan, fleet), before);
            let is_edit = before["record"] != status["record"]
                || before["conditions"][0]["observedGeneration"] != outcome.generation
                || before["conditions"][0]["status"] != status["conditions"][0]["status"];
            let turns = is_true(before, "Enforced") != is_true(&status, "Enforced");
            if status != *before && (is_edit || has_settled || is_true(&status, "Enforced")) {
                due.push((
                    (is_edit, turns, outcome.generation > 1),
                    (key.clone(), uid.clone(), status),
                ));
            }
        }
        due.sort_by_key(|(urgency, _)| *urgency);
        due.into_iter().map(|(_, write)| write).collect()
    }
}
