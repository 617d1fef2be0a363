//! Writes an object when what it should hold has changed, or someone has changed the object.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};

use crate::cluster::{Api, Cluster, Key, Made};

const RETRY: Duration = Duration::from_secs(5);

pub struct Writer {
    api: Api,
    hasher: RandomState,
    written: BTreeMap<Key, Written>,
}

struct Written {
    /// A hash of what it was made from.
    inputs: u64,
    at: Instant,
    /// The object's revision afterwards.
    outcome: Result<String, String>,
}

impl Writer {
    pub fn new(api: &Api) -> Self {
        Self {
            api: api.clone(),
            hasher: RandomState::new(),
            written: BTreeMap::new(),
        }
    }

    pub fn retain(&mut self, needed: &BTreeSet<Key>) {
        self.written.retain(|key, _| needed.contains(key));
    }

    /// Makes an object of ours. `object` depends on nothing but `inputs`.
    pub async fn own(
        &mut self,
        cluster: &Cluster,
        key: &Key,
        inputs: &(impl Hash + Sync),
        object: impl FnOnce() -> anyhow::Result<Value>,
    ) -> anyhow::Result<()> {
        let present = cluster.made.get(key);
        ensure!(
            present.is_none_or(|own| own.is_ours),
            "{key} is someone else's; rename or delete it"
        );
        let (api, inputs) = (self.api.clone(), self.hasher.hash_one(inputs));
        let write = async move { api.apply(key, &object()?).await };
        self.write(
            key,
            (inputs, present.map(|own| own.revision.clone())),
            write,
        )
        .await
    }

    /// Adds fields to the `spec` of someone else's workload, and says so if that changes it.
    pub async fn beside(
        &mut self,
        cluster: &Cluster,
        key: &Key,
        spec: &Value,
    ) -> anyhow::Result<()> {
        let Some(workload) = cluster.workloads.get(key) else {
            return Ok(());
        };
        let (api, mut fields) = (self.api.clone(), key.stub());
        fields["spec"] = spec.clone();
        let write = async move {
            let object = api.apply_beside(key, &fields).await?;
            if object["metadata"]["generation"] != json!(workload.generation) {
                let message = "Redan has put its modules, certificate and policies into the pods' template, so the pods are replaced";
                announce(&api, &object, key, ("RedanWired", message)).await;
            }
            Ok(object)
        };
        let revision = format!("{} {}", workload.uid, workload.generation);
        self.write(key, (self.hasher.hash_one(spec), Some(revision)), write)
            .await
    }

    async fn write(
        &mut self,
        key: &Key,
        (inputs, revision): (u64, Option<String>),
        write: impl Future<Output = anyhow::Result<Value>>,
    ) -> anyhow::Result<()> {
        match self.written.get(key).filter(|own| own.inputs == inputs) {
            Some(Written {
                outcome: Ok(ours), ..
            }) if Some(ours) == revision.as_ref() => return Ok(()),
            Some(Written {
                outcome: Err(cause),
                at,
                ..
            }) if at.elapsed() < RETRY => return Err(anyhow!("{cause}")),
            _ => {}
        }
        let answer = write.await;
        let outcome = answer
            .as_ref()
            .map(Made::revision_of)
            .map_err(|error| format!("{error:#}"));
        self.written.insert(
            key.clone(),
            Written {
                inputs,
                at: Instant::now(),
                outcome,
            },
        );
        answer.map(drop)
    }
}

/// In the log, and in an Event of the object.
pub async fn announce(api: &Api, object: &Value, key: &Key, (reason, message): (&str, &str)) {
    tracing::info!("{key}: {message}");
    if let Err(error) = api.tell(object, reason, message).await {
        tracing::warn!("{error:#}");
    }
}
