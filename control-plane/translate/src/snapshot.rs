//! Everything that a node should have, encoded once and shared by all streams.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{Secret, secret};
use prost::Message;
use redan_config::text::hex;
use sha2::{Digest as _, Sha256};

use crate::modules::Modules;

/// The resource types, in the order in which an update must reach a node: each refers only to
/// those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Cluster,
    Endpoints,
    Secret,
    Filter,
    Listener,
    Routes,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::Cluster,
        Self::Endpoints,
        Self::Secret,
        Self::Filter,
        Self::Listener,
        Self::Routes,
    ];

    pub fn type_url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Self::Filter => "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
        }
    }

    pub fn from_type_url(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.type_url() == url)
    }

    pub fn service(self) -> &'static str {
        match self {
            Self::Cluster => "CDS",
            Self::Endpoints => "EDS",
            Self::Secret => "SDS",
            Self::Filter => "ECDS",
            Self::Listener => "LDS",
            Self::Routes => "RDS",
        }
    }

    /// Whether a response lists every resource, so that leaving one out deletes it.
    pub fn is_sent_whole(self) -> bool {
        matches!(self, Self::Cluster | Self::Listener)
    }
}

/// SHA-256 of a resource's bytes.
pub type Digest = [u8; 32];

/// One xDS resource, encoded. Equal digests mean that a node need not get it again.
pub struct Resource {
    pub name: String,
    pub digest: Digest,
    pub value: Bytes,
    /// Only some bootstraps refer to it, so a node can be up to date without it.
    pub optional: bool,
    /// What an Envoy whose listeners are not ours gets in its place, if that differs.
    pub foreign: Option<Arc<Resource>>,
}

impl Resource {
    pub fn new(name: &str, value: Vec<u8>) -> Self {
        Self {
            name: name.to_owned(),
            digest: Sha256::digest(&value).into(),
            value: value.into(),
            optional: false,
            foreign: None,
        }
    }

    pub fn optional(name: &str, value: Vec<u8>) -> Self {
        Self {
            optional: true,
            ..Self::new(name, value)
        }
    }

    pub fn version(&self) -> String {
        abbreviate(Sha256::new().chain_update(self.digest))
    }
}

/// The versions that the filters report once they enforce a snapshot. 0 is for one that is not
/// loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PolicyVersions {
    pub waf: u64,
    pub cache: u64,
    pub sites: Option<u64>,
}

/// The WAF that some nodes get in place of the snapshot's own, during a roll-out.
#[derive(Clone)]
pub struct Canary {
    pub resource: Arc<Resource>,
    pub version: u64,
    pub token: u64,
    /// The highest rank that gets it.
    pub cutoff: u32,
}

/// All resources of one feed. A clone shares their bytes.
#[derive(Clone)]
pub struct Snapshot {
    resources: [BTreeMap<String, Arc<Resource>>; Kind::ALL.len()],
    pub policies: PolicyVersions,
    /// What the cache's resource was made from, to make it again with purges.
    pub cache: redan_cache_core::Config,
    pub modules: Modules,
    /// The token of the roll-out's stage, if this WAF is on trial.
    pub trial: Option<u64>,
    pub canary: Option<Canary>,
}

impl Snapshot {
    pub fn new(policies: PolicyVersions) -> Self {
        Self {
            resources: Default::default(),
            policies,
            cache: Default::default(),
            modules: Modules::default(),
            trial: None,
            canary: None,
        }
    }

    /// The message must have no map with several entries, since a map's encoding varies.
    pub fn insert(&mut self, kind: Kind, name: &str, message: &impl Message) {
        self.insert_encoded(kind, name, message.encode_to_vec());
    }

    /// Versions come from these bytes, so equal configurations must give equal bytes.
    pub fn insert_encoded(&mut self, kind: Kind, name: &str, value: Vec<u8>) {
        self.share(kind, Arc::new(Resource::new(name, value)));
    }

    pub fn insert_optional(&mut self, kind: Kind, name: &str, value: Vec<u8>) {
        self.share(kind, Arc::new(Resource::optional(name, value)));
    }

    /// Adds a resource that other snapshots may hold too.
    pub fn share(&mut self, kind: Kind, resource: Arc<Resource>) {
        self.resources[kind as usize].insert(resource.name.clone(), resource);
    }

    pub fn resources(&self, kind: Kind) -> impl Iterator<Item = &Arc<Resource>> + Clone {
        self.resources[kind as usize].values()
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Arc<Resource>> {
        self.resources[kind as usize].get(name)
    }

    pub fn contains(&self, kind: Kind, name: &str) -> bool {
        self.resources[kind as usize].contains_key(name)
    }

    pub fn version(&self) -> String {
        let all = Kind::ALL.into_iter().flat_map(|kind| self.resources(kind));
        let version = version_of(all.chain(self.canary.iter().map(|canary| &canary.resource)));
        let cutoff = self.canary.as_ref().map(|canary| canary.cutoff);
        format!("{version} {:?} {cutoff:?}", self.trial)
    }

    /// What the canaries get.
    pub fn for_canaries(&self) -> Option<Self> {
        let (canary, mut snapshot) = (self.canary.as_ref()?, self.clone());
        snapshot.share(Kind::Filter, canary.resource.clone());
        (snapshot.policies.waf, snapshot.trial) = (canary.version, Some(canary.token));
        Some(snapshot)
    }

    /// Leaves out the ticket keys, which each process draws for itself.
    pub fn shared_version(&self) -> String {
        let is_drawn = |resource: &Resource| {
            let secret = Secret::decode(&*resource.value).unwrap_or_default();
            matches!(secret.r#type, Some(secret::Type::SessionTicketKeys(_)))
        };
        let shared =
            |kind| (self.resources(kind)).filter(move |r| kind != Kind::Secret || !is_drawn(r));
        version_of(Kind::ALL.into_iter().flat_map(shared))
    }
}

/// One version for these resources, in this order.
pub fn version_of<'a>(resources: impl Iterator<Item = &'a Arc<Resource>>) -> String {
    abbreviate(resources.fold(Sha256::new(), |hash, r| hash.chain_update(r.digest)))
}

/// Twelve hexadecimal digits.
pub fn abbreviate(hash: Sha256) -> String {
    hex(&hash.finalize()[..6])
}
