//! The cluster as the controller sees it: a mirror of the few fields that matter, and calls to the API.

mod api;
mod gateway_api;
mod key;
mod objects;
mod service;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use api::{Api, MANAGER, timestamp};
pub use gateway_api::{Gateway, Listener, ListenerSet, Route};
pub use key::{Key, Resource};
pub use objects::{Made, Mesh, Pod, Policy, Workload};
pub use service::Service;
pub use watch::mirror;

/// A copy is cheap, and stays as it was.
pub type Objects<T> = Arc<BTreeMap<Key, Arc<T>>>;

#[derive(Clone, Default)]
pub struct Cluster {
    pub policies: Objects<Policy>,
    pub gateways: Objects<Gateway>,
    pub listener_sets: Objects<ListenerSet>,
    pub routes: Objects<Route>,
    pub services: Objects<Service>,
    pub workloads: Objects<Workload>,
    pub pods: Objects<Pod>,
    /// All objects of the kinds that the controller makes, whoever made them.
    pub made: Objects<Made>,
    /// How many kinds have yet to be listed.
    unlisted: usize,
}

/// Those of one kind in one namespace.
pub fn within<'a, T>(
    objects: &'a Objects<T>,
    resource: Resource,
    namespace: &'a str,
) -> impl Iterator<Item = (&'a Key, &'a Arc<T>)> {
    let all = objects.range(Key::new(resource, namespace, "")..);
    all.take_while(move |(key, _)| key.resource == resource && key.namespace == namespace)
}

impl Cluster {
    /// The Gateway that serves a route's parent, and the parent's own listeners.
    pub fn parent(&self, parent: &Key) -> Option<(&Key, &[Listener])> {
        let set = self.listener_sets.get(parent).filter(|own| own.is_accepted);
        let (key, gateway) =
            (self.gateways).get_key_value(set.map_or(parent, |own| &own.gateway))?;
        Some((key, set.map_or(&gateway.listeners, |own| &own.listeners)))
    }

    /// One may come more than once.
    pub fn gateways_of<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = &'a Key> {
        (route.parents.iter()).filter_map(|(parent, _)| Some(self.parent(parent)?.0))
    }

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
            let beside = within(&self.pods, Resource::Pod, &key.namespace);
            let own = beside.filter(|(_, pod)| workload.has(key, pod));
            own.map(|(key, pod)| (key.name.as_str(), &**pod))
        })
    }
}
