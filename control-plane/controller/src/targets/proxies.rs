//! Finds the workloads that run an ancestor's proxies.

use redan_config::text::hex;
use redan_translate::export::managed::{Proxies, ProxyKind};
use sha2::{Digest, Sha256};

use super::{Fault, listeners};
use crate::cluster::{Cluster, Key, Mesh, Resource, Workload, within};

#[derive(Clone, Debug, PartialEq)]
pub struct Located {
    pub proxies: Proxies,
    /// That of the pods.
    pub namespace: String,
    pub workloads: Vec<Key>,
}

/// The name in the certificate of an ancestor's proxies, and that of their group.
pub fn identity(ancestor: &Key) -> String {
    let Key {
        resource,
        namespace,
        name,
    } = ancestor;
    format!("spiffe://redan/{}/{namespace}/{name}", resource.kind())
}

pub fn locate(
    cluster: &Cluster,
    ancestor: &Key,
    envoy_gateway_namespace: &str,
) -> Result<Located, Fault> {
    let (kind, workloads) = match cluster.workloads.get(ancestor) {
        Some(workload) => (of_workload(workload)?, vec![ancestor.clone()]),
        None => of_gateway(cluster, ancestor, envoy_gateway_namespace)?,
    };
    // It is also a label's value, which has at most 63 characters and no dot at its end.
    let hash = hex(&Sha256::digest(identity(ancestor))[..8]);
    let name = format!("redan-{:.40}-{hash}", ancestor.name.replace('.', "-"));
    Ok(Located {
        proxies: Proxies { name, kind },
        namespace: workloads[0].namespace.clone(),
        workloads,
    })
}

fn of_workload(workload: &Workload) -> Result<ProxyKind, Fault> {
    match &workload.gateway {
        Some((_, gateway)) => Err(Fault::new(
            "Unsupported",
            format!("this workload belongs to {gateway}; target that"),
        )),
        None if workload.is_ingress => Ok(ProxyKind::IstioGateway),
        None => Ok(ProxyKind::IstioSidecar),
    }
}

fn of_gateway(
    cluster: &Cluster,
    gateway: &Key,
    envoy_gateway_namespace: &str,
) -> Result<(ProxyKind, Vec<Key>), Fault> {
    let made_in = |namespace: &str| {
        let of_kind = |resource| within(&cluster.workloads, resource, namespace);
        let all = [Resource::Deployment, Resource::DaemonSet]
            .into_iter()
            .flat_map(of_kind);
        let own = all.filter_map(|(key, workload)| {
            let (mesh, _) = workload
                .gateway
                .as_ref()
                .filter(|(_, owner)| owner == gateway)?;
            Some((key.clone(), *mesh, workload.is_waypoint))
        });
        Vec::from_iter(own)
    };
    // Elsewhere, labels that name this Gateway would earn a stranger its rules and its certificate.
    let mut found = made_in(envoy_gateway_namespace);
    if found.is_empty() {
        found = made_in(&gateway.namespace);
    }
    let kind = match found.first() {
        None => {
            return Err(Fault::new(
                "NoProxies",
                format!(
                    "neither Istio nor Envoy Gateway has made a Deployment for {gateway} alone, in `{}` or `{envoy_gateway_namespace}`",
                    gateway.namespace
                ),
            ));
        }
        Some((.., true)) => {
            return Err(Fault::new(
                "Unsupported",
                "a waypoint takes no policies; use `redan export istio`",
            ));
        }
        Some((_, Mesh::Istio, _)) => ProxyKind::IstioGateway,
        Some((_, Mesh::EnvoyGateway, _)) => ProxyKind::EnvoyGateway {
            namespace: gateway.namespace.clone(),
            gateway: gateway.name.clone(),
            listeners: listeners(cluster, gateway).served,
        },
    };
    Ok((kind, found.into_iter().map(|(key, ..)| key).collect()))
}
