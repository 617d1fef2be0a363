//! Envoy Gateway patches a listener by its name, so a patch must have that name before the listener does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use parking_lot::Mutex;
use redan_translate::export::managed;

use super::objects::Writer;
use crate::cluster::{Cluster, Key};
use crate::credentials::own_object;
use crate::planner::Group;
use crate::targets::Listener;

/// How long a listener stays in the patch while the Gateway lacks it.
const GRACE: Duration = Duration::from_secs(60);
/// Each takes 8 KiB of the patch.
const MAX_LISTENERS: usize = 160;

/// By Gateway, the listeners that it has, has just had, or is about to have.
#[derive(Default)]
pub struct Listeners(Mutex<BTreeMap<Key, BTreeMap<Listener, Instant>>>);

impl Listeners {
    /// Adds those that the Gateway has, and gives all.
    pub fn with(&self, gateway: &Key, present: impl Iterator<Item = Listener>) -> Vec<Listener> {
        let mut all = self.0.lock();
        all.retain(|_, own| {
            own.retain(|_, seen| seen.elapsed() < GRACE);
            !own.is_empty()
        });
        let own = all.entry(gateway.clone()).or_default();
        own.extend(present.map(|listener| (listener, Instant::now())));
        own.keys().cloned().collect()
    }

    /// Adds those that it is about to have.
    pub fn expect(&self, gateway: &Key, coming: &[Listener]) -> anyhow::Result<()> {
        let mut all = self.0.lock();
        let own = all.entry(gateway.clone()).or_default();
        let new = coming.iter().filter(|one| !own.contains_key(one)).count();
        ensure!(
            own.len() + new <= MAX_LISTENERS,
            "too many have changed within a minute"
        );
        own.extend(coming.iter().map(|one| (one.clone(), Instant::now())));
        Ok(())
    }
}

pub fn check_of(patch: &Key) -> Key {
    Key::new(
        patch.resource,
        &patch.namespace,
        &format!("{}-check", patch.name),
    )
}

/// Most of the listeners' possible names do not exist. Each port must have one, with the filters.
pub async fn verify(
    writer: &mut Writer,
    cluster: &Cluster,
    patch: &Key,
    (gateway, group): (&Key, &Group),
) -> anyhow::Result<()> {
    let (missing, mut found) = (missing_names(cluster, patch)?, Vec::new());
    for (port, mut names) in managed::listener_names(&group.located.proxies) {
        names.retain(|name| !missing.contains(name.as_str()));
        ensure!(
            !names.is_empty(),
            "Envoy Gateway has no listener on port {port}"
        );
        found.extend(names);
    }
    let key = check_of(patch);
    let object = || {
        let mut object = own_object(&key);
        object["spec"] = managed::check(&gateway.name, found.iter());
        Ok(object)
    };
    writer.own(cluster, &key, &found, object).await?;
    missing_names(cluster, &key).map(drop)
}

/// Those of a patch's listeners that Envoy Gateway lacks, if it has no other objection.
fn missing_names<'a>(cluster: &'a Cluster, patch: &Key) -> anyhow::Result<BTreeSet<&'a str>> {
    let objections = cluster
        .made
        .get(patch)
        .and_then(|own| own.objections.as_ref());
    let objections = objections.ok_or_else(|| {
        anyhow!("Envoy Gateway has yet to apply {patch}; it needs `extensionApis.enableEnvoyPatchPolicy`")
    })?;
    let mut missing = BTreeSet::new();
    for (reason, message) in objections {
        ensure!(
            reason == "ResourceNotFound",
            "Envoy Gateway does not apply {patch}: {message}"
        );
        let names = message
            .split(',')
            .filter_map(|own| own.split_once(".Listener/"));
        missing.extend(names.map(|(_, name)| name));
    }
    Ok(missing)
}
