//! What the Kubernetes controller gives to the proxies that it wires.
//!
//! Nothing that names a policy is in a listener or in a pod's template, so an edit drains and
//! restarts nothing. Rules come over ECDS, and a copy waits in a ConfigMap for a proxy that starts
//! without the controller.

mod feeds;
mod filters;
mod pod;

use redan_config::address::Endpoint;

use super::istio::TrustedProxy;
use super::live::Wiring;
pub use filters::{check, listener_names};

/// Its value is the name of the pod's [`Proxies`].
pub const POD_LABEL: &str = "redan.dev/proxies";
/// One in each namespace, so that the controller needs no right to any other.
pub const SECRET: &str = "redan-proxies";

/// The mounts, below the installation's folder.
const IMAGE_FOLDER: &str = "image";
const MODULE_FOLDER: &str = "image/usr/local/share/redan/modules";
const TLS_FOLDER: &str = "certificate";
const CONFIG_FOLDER: &str = "config";
/// The WAF's policy has a ConfigMap to itself, as it may fill one.
const WAF_FOLDER: &str = "rules";
const WAF_FILE: &str = "waf.pb";
const CACHE_FILE: &str = "cache.pb";

/// What is the same for all proxies of a cluster.
#[derive(Clone)]
pub struct Installation {
    /// The controller's own, which holds the modules.
    pub image: String,
    pub pull_secret: Option<String>,
    pub server: Endpoint,
    /// Where a proxy has its mounts.
    pub folder: String,
    pub trusted_proxies: Vec<TrustedProxy>,
}

/// The proxies of one Gateway or workload.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proxies {
    /// Of the objects that are made for them.
    pub name: String,
    pub kind: ProxyKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ProxyKind {
    EnvoyGateway {
        namespace: String,
        gateway: String,
        /// The names and ports of those for HTTP and HTTPS.
        listeners: Vec<(String, u16)>,
    },
    IstioGateway,
    IstioSidecar,
}

impl Proxies {
    /// With these listeners in place of its own.
    pub fn listening(&self, others: Vec<(String, u16)>) -> Self {
        let mut proxies = self.clone();
        if let ProxyKind::EnvoyGateway { listeners, .. } = &mut proxies.kind {
            *listeners = others;
        }
        proxies
    }
}

impl Installation {
    fn path(&self, below: &str) -> String {
        format!("{}/{below}", self.folder)
    }

    fn wiring(&self, proxies: &Proxies) -> Wiring {
        let tls = Some(self.path(TLS_FOLDER));
        let wiring = Wiring::new(self.server.clone(), tls, Some(&self.path(CONFIG_FOLDER)));
        match proxies.kind {
            ProxyKind::EnvoyGateway { .. } => wiring.without_cluster(),
            ProxyKind::IstioGateway | ProxyKind::IstioSidecar => wiring,
        }
    }
}
