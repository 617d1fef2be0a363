//! The cluster as the controller sees it: a mirror of the few fields that matter, and calls to the API.

mod api;
mod key;
mod objects;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use api::{Api, MANAGER, timestamp};
pub use key::{Key, Resource};
pub use objects::{Gateway, Made, Mesh, Pod, Policy, Route, Workload};
pub use watch::mirror;

/// A copy is cheap, and stays as it was.
pub type Objects<T> = Arc<BTreeMap<Key, Arc<T>>>;

#[derive(Clone, Default)]
pub struct Cluster {
    pub policies: Objects<Policy>,
    pub gateways: Objects<Gateway>,
    pub routes: Objects<Route>,
    pub workloads: Objects<Workload>,
    pub pods: Objects<Pod>,
    /// All objects of the kinds that the controller makes, whoever made them.
    pub made: Objects<Made>,
    /// How many kinds have yet to be listed.
    unlisted: usize,
}

impl Cluster {
    /// The namespaces and names of the proxies whose files a template or a running pod mounts.
    pub fn wired_proxies(&self) -> BTreeSet<(&str, &str)> {
        let templates = self
            .workloads
            .iter()
            .map(|(key, own)| (key, own.proxies.as_deref().filter(|_| own.is_wired)));
        let all = templates.chain(self.pods.iter().map(|(key, own)| (key, own.proxies())));
        all.filter_map(|(key, name)| Some((key.namespace.as_str(), name?)))
            .collect()
    }

    /// With their names.
    pub fn running_pods<'a>(
        &'a self,
        workloads: &'a [Key],
    ) -> impl Iterator<Item = (&'a str, &'a Pod)> {
        let known = (workloads.iter()).filter_map(|key| Some((key, self.workloads.get(key)?)));
        known.flat_map(|(key, workload)| {
            let all = self
                .pods
                .range(Key::new(Resource::Pod, &key.namespace, "")..);
            let beside = all.take_while(|(pod, _)| pod.namespace == key.namespace);
            let own = beside.filter(|(_, pod)| workload.has(key, pod));
            own.map(|(key, pod)| (key.name.as_str(), &**pod))
        })
    }
}
