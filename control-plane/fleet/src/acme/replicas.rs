//! ACME among replicas: one orders, all answer its challenge, and all get its certificate.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::{Certificates, Issued, Records};
use crate::Gateways;
use crate::clock::now;
use crate::store::{Record, ReplicaReports, Store, Write};

const PERIOD: Duration = Duration::from_millis(200);
const LEASE_SECS: u64 = 15;
/// After a failure the others wait too, for the sake of the CA's limits. Not for long, since the
/// cause may be with that one replica.
const LONGEST_PAUSE_SECS: u64 = 600;

/// Who may order for a domain. Stored under its name.
#[derive(Serialize, Deserialize)]
struct Lease {
    replica: String,
    until: u64,
}

impl Record for Lease {
    const KIND: &str = "acme/leases";
    const VERSION: u32 = 1;
}

#[derive(Serialize, Deserialize)]
struct Challenges {
    /// This replica's own answers, by their tokens.
    open: BTreeMap<String, String>,
    /// The others' tokens that all of its gateways answer.
    served: Vec<String>,
}

impl Record for Challenges {
    const KIND: &str = "replicas/challenges";
    const VERSION: u32 = 1;
}

/// Does the work, unless another replica is at it or the store is down.
pub async fn alone<T>(store: &Store, domain: &str, work: impl Future<Output = T>) -> Option<T> {
    if !store.is_shared() {
        return Some(work.await);
    }
    block_in_place(|| lease(store, domain, LEASE_SECS)).then_some(())?;
    let renew = async {
        loop {
            sleep(Duration::from_secs(LEASE_SECS / 5)).await;
            // An order that is under way is not given up. At worst there are two certificates.
            block_in_place(|| lease(store, domain, LEASE_SECS));
        }
    };
    tokio::select! {
        outcome = work => Some(outcome),
        never = renew => never,
    }
}

pub fn release(store: &Store, domain: &str, pause_secs: u64) {
    if store.is_shared() {
        lease(store, domain, pause_secs.min(LONGEST_PAUSE_SECS));
    }
}

pub fn forget_leases(store: &Store) -> anyhow::Result<()> {
    if !store.is_shared() {
        return Ok(());
    }
    let has_ended = |domain: &String| matches!(store.get::<Lease>(domain), Ok(Some(lease)) if lease.until < now());
    store.update(|| {
        let ended = store.names::<Lease>().into_iter().filter(has_ended);
        Ok(Vec::from_iter(
            ended.map(|domain| Write::remove::<Lease>(&domain)),
        ))
    })
}

fn lease(store: &Store, domain: &str, secs: u64) -> bool {
    let mut is_ours = false;
    let outcome = store.update(|| {
        let held = store.get::<Lease>(domain).ok().flatten();
        is_ours = held.is_none_or(|held| held.replica == store.replica || held.until <= now());
        let (replica, until) = (store.replica.clone(), now() + secs);
        Ok(Vec::from_iter(
            is_ours.then(|| Write::put(domain, &Lease { replica, until })),
        ))
    });
    outcome.is_ok() && is_ours
}

/// Whether every other replica that is alive has the answer on its gateways.
pub fn others_serve(store: &Arc<Store>, token: &String) -> bool {
    let others = ReplicaReports::<Challenges>::new(store.clone()).others();
    others.iter().all(|other| other.served.contains(token))
}

/// Never ends.
pub async fn relay(certificates: Arc<Certificates>, gateways: Gateways) -> anyhow::Result<()> {
    let store = &certificates.store;
    if !store.is_shared() {
        return std::future::pending().await;
    }
    let (reports, issued) = (
        ReplicaReports::<Challenges>::new(store.clone()),
        store.follow::<Issued>(),
    );
    // The others' answers, and the generation from which gateways have them.
    let (mut foreign, mut generation) = (BTreeMap::new(), 0);
    loop {
        sleep(PERIOD).await;
        let config = gateways.config.borrow().clone();
        if config.acme.is_none() {
            continue;
        }
        let records = Records::new(&config.state_dir, Some(store));
        for domain in issued.take() {
            if let Ok(Some(certificate)) = block_in_place(|| Issued::load(&records, &domain)) {
                certificates.install(&domain, certificate);
            }
        }
        let wanted = BTreeMap::from_iter(reports.others().into_iter().flat_map(|other| other.open));
        if wanted != foreign {
            gateways.runtime.send_modify(|runtime| {
                runtime
                    .challenges
                    .retain(|token, _| !foreign.contains_key(token));
                runtime.challenges.extend(wanted.clone());
            });
            generation = gateways.publish().await.unwrap_or(u64::MAX);
            foreign = wanted;
        }
        let mut open = gateways.runtime.borrow().challenges.clone();
        open.retain(|token, _| !foreign.contains_key(token));
        let has_all = || {
            gateways
                .serving()
                .iter()
                .all(|node| node.generation >= Some(generation))
        };
        let served = foreign.keys().filter(|_| has_all()).cloned().collect();
        block_in_place(|| reports.post(Challenges { open, served }));
    }
}
