//! Envoy Gateway patches a listener by its name, so a patch must have that name before the listener does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use parking_lot::Mutex;
use redan_translate::export::managed::{self, Proxies};

use super::objects::Writer;
use crate::cluster::{Cluster, Key};
use crate::credentials::own_object;
use crate::planner::Group;
use crate::targets::Listener;

/// How long a listener stays in the patch while the Gateway lacks it.
const GRACE: Duration = Duration::from_secs(60);
/// Each takes 8 KiB of the patch.
const MAX_LISTENERS: usize = 128;

pub const TOO_MANY_LISTENERS: &str =
    "its ListenerSets have over 32 ports, or listeners that come before a port's first valid one";

/// By Gateway, the listeners that it has, has just had, or is about to have.
#[derive(Default)]
pub struct Announced(Mutex<BTreeMap<Key, BTreeMap<Listener, Instant>>>);

impl Announced {
    /// Adds those that the Gateway has, and gives all.
    pub fn with(&self, gateway: &Key, present: Vec<Listener>) -> Vec<Listener> {
        let mut all = self.0.lock();
        all.retain(|_, own| {
            own.retain(|_, seen| seen.elapsed() < GRACE);
            !own.is_empty()
        });
        let own = all.entry(gateway.clone()).or_default();
        own.extend(
            present
                .into_iter()
                .map(|listener| (listener, Instant::now())),
        );
        own.keys().cloned().collect()
    }

    /// Adds those that it is about to have. Others cannot use up its owner's room.
    pub fn expect(
        &self,
        gateway: &Key,
        coming: &[Listener],
        is_owners: bool,
    ) -> anyhow::Result<()> {
        let mut all = self.0.lock();
        let own = all.entry(gateway.clone()).or_default();
        let new = coming.iter().filter(|one| !own.contains_key(one)).count();
        ensure!(
            is_owners || own.len() + new <= MAX_LISTENERS,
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

/// By patch, the names that only its check has shown to be missing, as Envoy Gateway cuts a long list
/// short. They count until the Gateway's listeners change.
#[derive(Default)]
pub struct Checks(BTreeMap<Key, (Proxies, BTreeSet<String>)>);

impl Checks {
    pub fn retain(&mut self, needed: &BTreeSet<Key>) {
        self.0.retain(|key, _| needed.contains(key));
    }

    /// Most of the listeners' possible names do not exist. Each port must have one, with the filters.
    pub async fn verify(
        &mut self,
        writer: &mut Writer,
        cluster: &Cluster,
        patch: &Key,
        (gateway, group): (&Key, &Group),
    ) -> anyhow::Result<()> {
        let (key, proxies) = (check_of(patch), &group.located.proxies);
        let (missing, mut found) = (missing_names(cluster, patch)?, Vec::new());
        let earlier = self.0.remove(patch).filter(|(known, _)| known == proxies);
        let mut also_missing = earlier.map(|(_, names)| names).unwrap_or_default();
        for (port, mut names) in managed::listener_names(proxies) {
            names.retain(|name| !missing.contains(name.as_str()) && !also_missing.contains(name));
            ensure!(
                !names.is_empty(),
                "Envoy Gateway has no listener on port {port}"
            );
            found.extend(names);
        }
        let object = || {
            let mut object = own_object(&key);
            object["spec"] = managed::check(&gateway.name, found.iter());
            Ok(object)
        };
        let written = writer.own(cluster, &key, &found, object).await;
        let unfound = written.and_then(|()| missing_names(cluster, &key));
        also_missing.extend(unfound.iter().flatten().map(ToString::to_string));
        self.0
            .insert(patch.clone(), (proxies.clone(), also_missing));
        ensure!(unfound?.is_empty(), "Envoy Gateway has yet to apply {key}");
        Ok(())
    }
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
