//! Removes what the controller has made, and no longer needs.

use std::collections::BTreeSet;

use super::objects::announce;
use crate::cluster::{Api, Cluster, Key, Resource};

/// Returns how many objects were left over. The filters go first and the files last, and each step
/// waits until the mirror shows the one before it as done.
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
    let step = |key: &Key| match key.resource {
        Resource::EnvoyFilter | Resource::EnvoyPatchPolicy => 0,
        Resource::ConfigMap | Resource::Secret => 2,
        _ => 1,
    };
    let (first, mut failure) = (left_over.iter().map(|key| step(key)).min(), None);
    for key in left_over.iter().filter(|key| Some(step(key)) == first) {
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
