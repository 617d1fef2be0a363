//! The kinds of objects, and what names one.

use std::fmt;

use kube::api::ApiResource;
use redan_resources::{GATEWAY_GROUP, GROUP, Kind, VERSION};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Policy(Kind),
    Gateway,
    ListenerSet,
    HttpRoute,
    GrpcRoute,
    Deployment,
    StatefulSet,
    DaemonSet,
    Pod,
    Service,
    Webhook,
    EnvoyFilter,
    EnvoyPatchPolicy,
    ConfigMap,
    Secret,
    ServiceAccount,
    Lease,
    Event,
}

impl Resource {
    pub const ROUTES: [Self; 2] = [Self::HttpRoute, Self::GrpcRoute];
    pub const WORKLOADS: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];

    /// Its group, version, kind and plural.
    fn names(self) -> [&'static str; 4] {
        match self {
            Self::Policy(kind) => [GROUP, VERSION, kind.name(), kind.plural()],
            Self::Gateway => [GATEWAY_GROUP, "v1", "Gateway", "gateways"],
            Self::ListenerSet => [GATEWAY_GROUP, "v1", "ListenerSet", "listenersets"],
            Self::HttpRoute => [GATEWAY_GROUP, "v1", "HTTPRoute", "httproutes"],
            Self::GrpcRoute => [GATEWAY_GROUP, "v1", "GRPCRoute", "grpcroutes"],
            Self::Deployment => ["apps", "v1", "Deployment", "deployments"],
            Self::StatefulSet => ["apps", "v1", "StatefulSet", "statefulsets"],
            Self::DaemonSet => ["apps", "v1", "DaemonSet", "daemonsets"],
            Self::Pod => ["", "v1", "Pod", "pods"],
            Self::Service => ["", "v1", "Service", "services"],
            Self::Webhook => [
                "admissionregistration.k8s.io",
                "v1",
                "ValidatingWebhookConfiguration",
                "validatingwebhookconfigurations",
            ],
            Self::EnvoyFilter => [
                "networking.istio.io",
                "v1alpha3",
                "EnvoyFilter",
                "envoyfilters",
            ],
            Self::EnvoyPatchPolicy => [
                "gateway.envoyproxy.io",
                "v1alpha1",
                "EnvoyPatchPolicy",
                "envoypatchpolicies",
            ],
            Self::ConfigMap => ["", "v1", "ConfigMap", "configmaps"],
            Self::Secret => ["", "v1", "Secret", "secrets"],
            Self::ServiceAccount => ["", "v1", "ServiceAccount", "serviceaccounts"],
            Self::Lease => ["coordination.k8s.io", "v1", "Lease", "leases"],
            Self::Event => ["", "v1", "Event", "events"],
        }
    }

    pub fn group(self) -> &'static str {
        self.names()[0]
    }

    pub fn kind(self) -> &'static str {
        self.names()[2]
    }

    pub fn api(self) -> ApiResource {
        let [group, version, kind, plural] = self.names();
        ApiResource::from_gvk_with_plural(
            &kube::api::GroupVersionKind::gvk(group, version, kind),
            plural,
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(resource: Resource, namespace: &str, name: &str) -> Self {
        Self {
            resource,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// That of a policy.
    pub fn kind(&self) -> Kind {
        match self.resource {
            Resource::Policy(kind) => kind,
            _ => Kind::Waf,
        }
    }

    /// `NAMESPACE/NAME`, which is also what a policy's profile is called.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The object with nothing but its name.
    pub fn stub(&self) -> Value {
        json!({
            "apiVersion": self.resource.api().api_version,
            "kind": self.resource.kind(),
            "metadata": {"name": self.name, "namespace": self.namespace},
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path();
        write!(
            f,
            "{} {}",
            self.resource.kind(),
            path.trim_start_matches('/')
        )
    }
}
