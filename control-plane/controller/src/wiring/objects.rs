//! Writes an object when what it should hold has changed, or someone has changed the object.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};

use crate::cluster::{Api, Cluster, Key, Made, Resource};

const RETRY: Duration = Duration::from_secs(5);
/// So often in this time are the same fields put into a workload whose operator takes them out at once.
const MAX_REPAIRS: usize = 3;
const QUARREL: Duration = Duration::from_secs(900);
const AT_ONCE: Duration = Duration::from_secs(30);

pub struct Writer {
    api: Api,
    hasher: RandomState,
    written: BTreeMap<Key, Written>,
    repairs: BTreeMap<Key, Vec<Instant>>,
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
            repairs: BTreeMap::new(),
        }
    }

    pub fn retain(&mut self, needed: &BTreeSet<Key>) {
        self.written.retain(|key, _| needed.contains(key));
        self.repairs.retain(|key, _| needed.contains(key));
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
        let inputs = self.hasher.hash_one((spec, &workload.uid));
        let is_repeat = (self.written.get(key))
            .is_some_and(|own| own.inputs == inputs && own.at.elapsed() < AT_ONCE);
        let mut repairs = self.repairs.remove(key).unwrap_or_default();
        repairs.retain(|at| is_repeat && at.elapsed() < QUARREL);
        let write = async {
            let tried = try_out(&api, key, &mut fields).await?;
            let is_change = tried["metadata"]["generation"] != json!(workload.generation);
            ensure!(
                !is_change || repairs.len() < MAX_REPAIRS,
                "something keeps taking Redan's fields out of {key}, and each time replaces its pods"
            );
            let object = api.apply_beside(key, &fields).await?;
            if is_change {
                repairs.push(Instant::now());
                let message = "Redan has put its modules, certificate and policies into the pods' template, so the pods are replaced";
                announce(&api, &object, key, ("RedanWired", message)).await;
            }
            Ok(object)
        };
        let revision = format!("{} {}", workload.uid, workload.generation);
        let outcome = self.write(key, (inputs, Some(revision)), write).await;
        self.repairs.insert(key.clone(), repairs);
        outcome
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

/// Completes `fields`, and gives the workload as it would be with them, if its pods could start.
async fn try_out(api: &Api, key: &Key, fields: &mut Value) -> anyhow::Result<Value> {
    let mut tried = api.try_beside(key, fields).await?;
    let pod = |object: &Value| object["spec"]["template"]["spec"].clone();
    let (ours, all) = (pod(fields), pod(&tried));
    let images = |pod: &Value| {
        let volumes = pod["volumes"].as_array().into_iter().flatten();
        volumes.filter(|own| own["image"].is_object()).count()
    };
    // The API server drops them without a word.
    ensure!(
        images(&all) >= images(&ours),
        "this cluster has no image volumes; it needs Kubernetes 1.35, or the feature gate `ImageVolume`"
    );
    // A pod gets its ServiceAccount's only if it has none of its own.
    if let Some(secrets) = ours["imagePullSecrets"].as_array() {
        let name = all["serviceAccountName"].as_str().unwrap_or("default");
        let account = api
            .get(&Key::new(Resource::ServiceAccount, &key.namespace, name))
            .await?;
        let account = account.unwrap_or_default();
        let theirs = account["imagePullSecrets"].as_array().into_iter().flatten();
        let theirs = theirs.filter(|own| !secrets.contains(own));
        fields["spec"]["template"]["spec"]["imagePullSecrets"] =
            secrets.iter().chain(theirs).cloned().collect();
        tried = api.try_beside(key, fields).await?;
    }
    Ok(tried)
}

/// In the log, and in an Event of the object.
pub async fn announce(api: &Api, object: &Value, key: &Key, (reason, message): (&str, &str)) {
    tracing::info!("{key}: {message}");
    if let Err(error) = api.tell(object, reason, message).await {
        tracing::warn!("{error:#}");
    }
}
