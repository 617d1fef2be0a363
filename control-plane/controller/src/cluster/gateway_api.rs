//! What the controller keeps of Gateways, ListenerSets and routes.

use serde::Deserialize;
use serde_json::Value;

use super::objects::{conditions, items, text};
use super::{Key, Resource};

#[derive(PartialEq, Deserialize)]
pub struct Listener {
    pub name: String,
    pub port: u16,
    pub hostname: Option<String>,
    /// `None` until the mesh has said.
    #[serde(skip)]
    pub is_valid: Option<bool>,
}

/// Those for HTTP and HTTPS.
fn listeners(object: &Value) -> Vec<Listener> {
    let is_http = |own: &&Value| matches!(own["protocol"].as_str(), Some("HTTP" | "HTTPS"));
    let all = items(&object["spec"]["listeners"]).filter(is_http);
    let read = |own: &Value| {
        let status = items(&object["status"]["listeners"]).find(|it| it["name"] == own["name"]);
        let verdict = status.and_then(|status| conditions(status, "Programmed").next());
        Some(Listener {
            is_valid: verdict.map(|it| it["status"] == "True"),
            ..Listener::deserialize(own).ok()?
        })
    };
    all.filter_map(read).collect()
}

/// What a `parentRef` of an object in `namespace` names.
fn parent(reference: &Value, namespace: &str) -> Option<Key> {
    let resource = match reference["kind"].as_str() {
        None | Some("Gateway") => Resource::Gateway,
        Some("ListenerSet") => Resource::ListenerSet,
        Some(_) => return None,
    };
    let namespace = reference["namespace"].as_str().unwrap_or(namespace);
    Some(Key::new(resource, namespace, reference["name"].as_str()?))
}

#[derive(PartialEq)]
pub struct Gateway {
    pub listeners: Vec<Listener>,
    /// The namespaces whose ListenerSets it takes, such as `Same`.
    sets_from: String,
}

impl Gateway {
    pub fn read(object: &Value) -> Option<Self> {
        Some(Self {
            listeners: listeners(object),
            sets_from: text(&object["spec"]["allowedListeners"]["namespaces"]["from"]),
        })
    }

    /// Only the mesh knows whom a selector admits.
    pub fn may_take_set(&self, is_beside_it: bool) -> bool {
        match &*self.sets_from {
            "Same" => is_beside_it,
            from => matches!(from, "All" | "Selector"),
        }
    }
}

#[derive(PartialEq)]
pub struct ListenerSet {
    pub gateway: Key,
    pub is_accepted: bool,
    /// For its namespace.
    pub is_refused: bool,
    pub created: String,
    pub listeners: Vec<Listener>,
}

impl ListenerSet {
    pub fn read(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        Some(Self {
            gateway: parent(
                &object["spec"]["parentRef"],
                metadata["namespace"].as_str()?,
            )?,
            is_accepted: conditions(&object["status"], "Accepted")
                .any(|own| own["status"] == "True"),
            is_refused: conditions(&object["status"], "Accepted")
                .any(|own| own["reason"] == "NotAllowed"),
            created: text(&metadata["creationTimestamp"]),
            listeners: listeners(object),
        })
    }
}

#[derive(PartialEq)]
pub struct Route {
    pub hostnames: Vec<String>,
    /// Their names.
    pub rules: Vec<Option<String>>,
    /// The Gateways and ListenerSets that have let it attach, each perhaps with one listener's name. Anyone can
    /// name a Gateway, so only its controller's word counts.
    pub parents: Vec<(Key, Option<String>)>,
}

impl Route {
    pub(super) fn read(object: &Value) -> Option<Self> {
        let (spec, namespace) = (&object["spec"], object["metadata"]["namespace"].as_str()?);
        let place = |reference: &Value| {
            let section = reference["sectionName"].as_str().map(str::to_owned);
            Some((parent(reference, namespace)?, section))
        };
        // A route that is refused for another reason, such as one bad rule, still serves the others.
        let is_attached = |status: &&Value| {
            let unattached = [
                "NotAllowedByListeners",
                "NoMatchingListenerHostname",
                "NoMatchingParent",
            ];
            conditions(status, "Accepted")
                .any(|own| unattached.iter().all(|reason| own["reason"] != *reason))
        };
        let accepting = items(&object["status"]["parents"]).filter(is_attached);
        let accepting = Vec::from_iter(accepting.filter_map(|own| place(&own["parentRef"])));
        let named = items(&spec["parentRefs"]).filter_map(place);
        Some(Self {
            hostnames: items(&spec["hostnames"]).map(text).collect(),
            rules: Vec::from_iter(
                items(&spec["rules"]).map(|rule| rule["name"].as_str().map(str::to_owned)),
            ),
            parents: Vec::from_iter(
                named.filter(|(own, _)| accepting.iter().any(|(other, _)| own == other)),
            ),
        })
    }
}
