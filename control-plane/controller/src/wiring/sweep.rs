//! Removes what the controller has made, and no longer needs.

use std::collections::BTreeSet;

use super::objects::announce;
use crate::cluster::{Api, Cluster, Key, Resource};

/// Returns how many objects were left over. A group's filters go first and its files last, and
/// each step waits until the mirror shows the one before it as done.
pub async fn sweep(api: &Api, cluster: &Cluster, needed: &BTreeSet<Key>) -> anyhow::Result<usize> {
    let ours = cluster
        .made
        .iter()
        .filter(|(_, own)| own.is_ours)
        .map(|(key, _)| key);
    let wired = cluster
        .workloads
        .iter()
        .filter(|(_, own)| own.is_wired)
        .map(|(key, _)| key);
    let left_over = Vec::from_iter(ours.chain(wired).filter(|key| !needed.contains(key)));
    if left_over.is_empty() {
        return Ok(0);
    }
    let is_filters = |key: &Key| {
        matches!(
            key.resource,
            Resource::EnvoyFilter | Resource::EnvoyPatchPolicy
        )
    };
    let in_use = cluster.wired_proxies();
    let has_to_wait = |key: &Key| {
        let mut beside = in_use
            .iter()
            .filter(|(namespace, _)| *namespace == key.namespace);
        match (key.resource, cluster.workloads.get(key)) {
            (_, Some(workload)) => (left_over.iter())
                .any(|own| is_filters(own) && Some(&own.name) == workload.proxies.as_ref()),
            (Resource::ConfigMap, _) => beside.any(|(_, name)| key.name.starts_with(name)),
            (Resource::Secret, _) => beside.next().is_some(),
            _ => false,
        }
    };
    let mut failure = None;
    for key in left_over.iter().filter(|key| !has_to_wait(key)) {
        failure = remove(api, key).await.err().or(failure);
    }
    failure.map_or(Ok(left_over.len()), Err)
}

async fn remove(api: &Api, key: &Key) -> anyhow::Result<()> {
    if Resource::WORKLOADS.contains(&key.resource) {
        let object = api.apply_beside(key, &key.stub()).await?;
        let message =
            "Redan has taken its files out of the pods' template, so the pods are replaced";
        announce(api, &object, key, ("RedanUnwired", message)).await;
        return Ok(());
    }
    tracing::info!("{key} is no longer needed");
    api.delete(key).await
}
