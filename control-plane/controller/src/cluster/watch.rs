//! Keeps the mirror up to date.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use redan_resources::Kind;
use redan_translate::export::managed::SECRET;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    Api, Cluster, Gateway, Key, ListenerSet, MANAGER, Made, Objects, Pod, Policy, Resource, Route,
    Service, Workload,
};

/// Returns once all kinds are listed. With fewer, the controller would take policies off the proxies.
pub async fn mirror(api: &Api) -> anyhow::Result<watch::Receiver<Cluster>> {
    let (cluster, mut mirror) = watch::channel(Cluster::default());
    let watches = Watches { api, cluster };
    watches.add(
        &Kind::ALL.map(Resource::Policy),
        |own| &mut own.policies,
        Policy::read,
    );
    watches.add(&[Resource::Gateway], |own| &mut own.gateways, Gateway::read);
    watches.add(
        &[Resource::ListenerSet],
        |own| &mut own.listener_sets,
        ListenerSet::read,
    );
    watches.add(&[Resource::Service], |own| &mut own.services, Service::read);
    watches.add(&Resource::ROUTES, |own| &mut own.routes, Route::read);
    watches.add(
        &Resource::WORKLOADS,
        |own| &mut own.workloads,
        Workload::read,
    );
    watches.add(&[Resource::Pod], |own| &mut own.pods, Pod::read);
    let made = [
        Resource::EnvoyFilter,
        Resource::EnvoyPatchPolicy,
        Resource::ConfigMap,
        Resource::Secret,
        Resource::Webhook,
    ];
    watches.add(&made, |own| &mut own.made, Made::read);
    mirror.wait_for(|cluster| cluster.unlisted == 0).await?;
    Ok(mirror)
}

struct Watches<'a> {
    api: &'a Api,
    cluster: watch::Sender<Cluster>,
}

type Place<T> = fn(&mut Cluster) -> &mut Objects<T>;
/// `None` for an object that does not matter.
type Reader<T> = fn(&Value) -> Option<T>;

impl Watches<'_> {
    fn add<T: PartialEq + Send + Sync + 'static>(
        &self,
        resources: &[Resource],
        place: Place<T>,
        read: Reader<T>,
    ) {
        for &resource in resources {
            self.cluster.send_modify(|cluster| cluster.unlisted += 1);
            let (client, cluster) = (self.api.0.clone(), self.cluster.clone());
            let watch = Watch {
                resource,
                cluster,
                place,
                read,
                is_listed: false,
            };
            match resource {
                // The planner fetches the few that policies name.
                Resource::ConfigMap => {
                    tokio::spawn(watch.run(kube::Api::<PartialObjectMeta<ConfigMap>>::all(client)))
                }
                _ => tokio::spawn(watch.run(kube::Api::<DynamicObject>::all_with(
                    client,
                    &resource.api(),
                ))),
            };
        }
    }
}

struct Watch<T> {
    resource: Resource,
    cluster: watch::Sender<Cluster>,
    place: Place<T>,
    read: Reader<T>,
    is_listed: bool,
}

impl<T: PartialEq> Watch<T> {
    async fn run<K>(mut self, api: kube::Api<K>)
    where
        K: kube::Resource + Clone + Debug + Serialize + DeserializeOwned + Send + 'static,
    {
        let all = watcher::Config::default().page_size(200);
        let selection = match self.resource {
            Resource::Secret => all.fields(&format!("metadata.name={SECRET}")),
            Resource::Webhook => all.fields(&format!("metadata.name={MANAGER}")),
            _ => all,
        };
        let mut events = pin!(watcher(api, selection).default_backoff());
        let (mut listed, mut last_error) = (BTreeMap::new(), String::new());
        let (resource, read) = (self.resource, self.read);
        let key = |object: &K| {
            Key::new(
                resource,
                &object.namespace().unwrap_or_default(),
                &object.name_any(),
            )
        };
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    listed.extend(read(&json!(object)).map(|own| (key(&object), Arc::new(own))));
                }
                Ok(Event::InitDone) => self.replace(std::mem::take(&mut listed)),
                Ok(Event::Apply(object)) => self.set(key(&object), read(&json!(object))),
                Ok(Event::Delete(object)) => self.set(key(&object), None),
                // A cluster has one mesh or none, and may get the other later.
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 404 && !matches!(resource, Resource::Policy(_)) =>
                {
                    if !self.is_listed {
                        self.replace(BTreeMap::new());
                    }
                }
                Err(error) => {
                    let error = error.to_string();
                    if std::mem::replace(&mut last_error, error.clone()) != error {
                        tracing::warn!("cannot watch each {}: {error}", resource.kind());
                    }
                }
            }
        }
    }

    fn replace(&mut self, mut listed: BTreeMap<Key, Arc<T>>) {
        let is_first = !std::mem::replace(&mut self.is_listed, true);
        self.cluster.send_modify(|cluster| {
            cluster.unlisted -= usize::from(is_first);
            let objects = Arc::make_mut((self.place)(cluster));
            objects.retain(|key, _| key.resource != self.resource);
            objects.append(&mut listed);
        });
    }

    fn set(&self, key: Key, object: Option<T>) {
        self.cluster.send_if_modified(|cluster| {
            let objects = (self.place)(cluster);
            let differs = objects.get(&key).map(|known| &**known) != object.as_ref();
            match object {
                _ if !differs => None,
                Some(object) => Arc::make_mut(objects).insert(key, Arc::new(object)),
                None => Arc::make_mut(objects).remove(&key),
            };
            differs
        });
    }
}
