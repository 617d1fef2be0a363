//! Reads the ConfigMaps that policies name.

use std::collections::BTreeMap;
use std::rc::Rc;

use redan_resources::{Content, Spec};
use serde::Deserialize;
use tokio::runtime::Handle;

use super::history::{Candidate, Version};
use crate::cluster::{Api, Cluster, Key, Resource};
use crate::targets::Fault;

fn config_maps<'a>(policy: &'a Key, spec: &'a Spec) -> impl Iterator<Item = Key> + 'a {
    (spec.config_maps.iter()).map(|name| Key::new(Resource::ConfigMap, &policy.namespace, name))
}

/// They differ whenever one of the policy's ConfigMaps does.
pub fn revisions(cluster: &Cluster, policy: &Key, spec: &Spec) -> Vec<Option<String>> {
    let revision = |key| cluster.made.get(&key).map(|own| own.revision.clone());
    config_maps(policy, spec).map(revision).collect()
}

/// Blocks. An error is the API server's, and no fault of the policy.
pub fn read(
    api: &Api,
    cluster: &Cluster,
    (policy, generation): (&Key, i64),
    spec: &Spec,
) -> anyhow::Result<Candidate> {
    let mut found = Vec::new();
    for key in config_maps(policy, spec) {
        found.push((Handle::current().block_on(api.get(&key))?, key));
    }
    let content = || {
        let mut files = BTreeMap::new();
        for (object, key) in found {
            let object = object.ok_or_else(|| format!("there is no {key}"))?;
            if let Some(name) = object["binaryData"]
                .as_object()
                .and_then(|own| own.keys().next())
            {
                return Err(format!("`{name}` in {key} is not UTF-8 text"));
            }
            for (name, text) in
                BTreeMap::<String, String>::deserialize(&object["data"]).unwrap_or_default()
            {
                if files.insert(name.clone(), text).is_some() {
                    return Err(format!("two of the ConfigMaps have the key `{name}`"));
                }
            }
        }
        Content::new(policy.kind(), spec, files)
    };
    Ok(Candidate {
        revisions: revisions(cluster, policy, spec),
        version: (content().map(|content| Rc::new(Version::new(generation, content))))
            .map_err(Fault::invalid),
    })
}
