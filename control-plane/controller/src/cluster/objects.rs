//! What the controller keeps of policies, of workloads, and of its own objects.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use redan_resources::TargetRef;
use redan_translate::export::managed::POD_LABEL;
use serde::Deserialize;
use serde_json::Value;

use super::{Key, MANAGER, Resource};

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn conditions<'a>(status: &'a Value, kind: &str) -> impl Iterator<Item = &'a Value> {
    items(&status["conditions"]).filter(move |condition| condition["type"] == kind)
}

pub struct Policy {
    pub uid: String,
    pub generation: i64,
    pub created: String,
    pub targets: Vec<TargetRef>,
    pub spec: Value,
    /// What an earlier leader wrote. Later changes are our own, and are not mirrored.
    pub status: Value,
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        (&self.uid, self.generation) == (&other.uid, other.generation)
    }
}

impl Policy {
    pub(super) fn read(object: &Value) -> Option<Self> {
        Some(Self {
            uid: text(&object["metadata"]["uid"]),
            generation: object["metadata"]["generation"].as_i64()?,
            created: text(&object["metadata"]["creationTimestamp"]),
            targets: Vec::deserialize(&object["spec"]["targetRefs"]).ok()?,
            spec: object["spec"].clone(),
            status: object["status"].clone(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mesh {
    EnvoyGateway,
    Istio,
}

#[derive(PartialEq)]
pub struct Workload {
    pub uid: String,
    pub generation: i64,
    /// The Gateway for which its labels say that it was made. Anyone can set those.
    pub gateway: Option<(Mesh, Key)>,
    pub is_waypoint: bool,
    /// Whether it is one of Istio's gateways that no Gateway has made.
    pub is_ingress: bool,
    /// Whether it has fields of ours.
    pub is_wired: bool,
    /// Those of its pods that are yet to be made would need the files of these proxies.
    pub proxies: Option<String>,
    selector: Selector,
}

impl Workload {
    pub(super) fn read(object: &Value) -> Option<Self> {
        let (metadata, template) = (&object["metadata"], &object["spec"]["template"]);
        let label = |name: &str| metadata["labels"][name].as_str();
        let gateway = |namespace: Option<&str>, name: Option<&str>| {
            Some(Key::new(Resource::Gateway, namespace?, name?))
        };
        let of_envoy_gateway = gateway(
            label("gateway.envoyproxy.io/owning-gateway-namespace"),
            label("gateway.envoyproxy.io/owning-gateway-name"),
        );
        let of_istio = gateway(
            metadata["namespace"].as_str(),
            label("gateway.networking.k8s.io/gateway-name"),
        );
        let manager = label("gateway.istio.io/managed");
        let of_istio = of_istio.filter(|_| manager.is_some());
        let templates = text(&template["metadata"]["annotations"]["inject.istio.io/templates"]);
        let is_router = |container: &Value| {
            container["name"] == "istio-proxy"
                && (templates.contains("gateway")
                    || items(&container["args"]).any(|word| word == "router"))
        };
        Some(Self {
            uid: text(&metadata["uid"]),
            generation: metadata["generation"].as_i64()?,
            gateway: (of_envoy_gateway.map(|key| (Mesh::EnvoyGateway, key)))
                .or(of_istio.map(|key| (Mesh::Istio, key))),
            is_waypoint: manager == Some("istio.io-mesh-controller"),
            is_ingress: items(&template["spec"]["containers"]).any(is_router),
            is_wired: items(&metadata["managedFields"]).any(|entry| entry["manager"] == MANAGER),
            proxies: template["metadata"]["labels"][POD_LABEL]
                .as_str()
                .map(str::to_owned),
            selector: LabelSelector::deserialize(&object["spec"]["selector"])
                .ok()?
                .try_into()
                .ok()?,
        })
    }

    /// A selector often matches the pods of a Job or of another Deployment too.
    pub(super) fn has(&self, key: &Key, pod: &Pod) -> bool {
        let is_it =
            |(kind, name): &(String, String)| kind == key.resource.kind() && *name == key.name;
        pod.workload.as_ref().is_none_or(is_it) && self.selector.matches(&pod.labels)
    }
}

/// One that is running, also while it ends.
#[derive(PartialEq)]
pub struct Pod {
    pub(super) labels: BTreeMap<String, String>,
    /// The kind and the name of what has made it.
    workload: Option<(String, String)>,
    pub has_sidecar: bool,
}

impl Pod {
    pub(super) fn read(object: &Value) -> Option<Self> {
        let mut containers =
            items(&object["spec"]["containers"]).chain(items(&object["spec"]["initContainers"]));
        let owner =
            items(&object["metadata"]["ownerReferences"]).find(|own| own["controller"] == true);
        let workload = owner.map(|own| {
            let (kind, name) = (text(&own["kind"]), text(&own["name"]));
            match name.rsplit_once('-').filter(|_| kind == "ReplicaSet") {
                Some((deployment, _hash)) => ("Deployment".to_owned(), deployment.to_owned()),
                None => (kind, name),
            }
        });
        (object["status"]["phase"] == "Running").then(|| Self {
            workload,
            labels: BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default(),
            has_sidecar: containers.any(|container| container["name"] == "istio-proxy"),
        })
    }

    pub fn is_wired(&self) -> bool {
        self.proxies().is_some()
    }

    /// The name of those that it is wired as.
    pub fn proxies(&self) -> Option<&str> {
        self.labels.get(POD_LABEL).map(String::as_str)
    }
}

#[derive(PartialEq)]
pub struct Made {
    pub is_ours: bool,
    /// Differs after each change to its content.
    pub revision: String,
    /// Of a Secret.
    pub data: BTreeMap<String, String>,
    /// The names of the listeners that a patch is for.
    pub listeners: BTreeSet<String>,
    /// What Envoy Gateway says against this version of a patch, as a reason and a message. It is
    /// `None` until it has looked.
    pub objections: Option<Vec<(String, String)>>,
}

impl Made {
    pub fn read(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let decode = |(key, value): (&String, &Value)| {
            let bytes = BASE64_STANDARD.decode(value.as_str()?).ok()?;
            Some((key.clone(), String::from_utf8(bytes).ok()?))
        };
        let ancestors = items(&object["status"]["ancestors"]);
        let all = ancestors
            .flat_map(|own| conditions(own, "Accepted").chain(conditions(own, "Programmed")));
        let current =
            Vec::from_iter(all.filter(|own| own["observedGeneration"] == metadata["generation"]));
        let against = current.iter().filter(|own| own["status"] != "True");
        let against = against.map(|own| (text(&own["reason"]), text(&own["message"])));
        Some(Self {
            is_ours: metadata["labels"]["app.kubernetes.io/managed-by"] == MANAGER
                && text(&metadata["name"]).starts_with("redan-"),
            revision: Self::revision_of(object),
            data: object["data"]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(decode)
                .collect(),
            listeners: items(&object["spec"]["jsonPatches"])
                .map(|own| text(&own["name"]))
                .collect(),
            objections: (!current.is_empty()).then(|| against.collect()),
        })
    }

    pub fn revision_of(object: &Value) -> String {
        let metadata = &object["metadata"];
        match metadata["generation"].as_i64() {
            Some(generation) => format!("{} {generation}", text(&metadata["uid"])),
            None => text(&metadata["resourceVersion"]),
        }
    }
}
