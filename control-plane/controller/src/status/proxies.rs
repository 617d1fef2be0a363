//! Matches each group's running pods with the nodes that are connected.

use std::collections::BTreeMap;

use redan_resources::Kind;
use redan_translate::export::managed::ProxyKind;
use redan_xds::{Node, Progress as Answer};

use crate::cluster::{Cluster, Key, Resource, within};
use crate::planner::{Plan, Progress};
use crate::targets::{Located, identity};
use crate::wiring::Obstacles;

/// By ancestor.
#[derive(PartialEq)]
pub struct Fleet(pub BTreeMap<Key, Proxies>);

#[derive(PartialEq)]
pub struct Proxies {
    pub pods: Vec<Proxy>,
    pub obstacle: Option<String>,
    /// The ports of a sidecar's Services, in words, and whether the filters see their traffic.
    pub ports: Vec<(String, bool)>,
}

#[derive(PartialEq)]
pub struct Proxy {
    pub pod: String,
    pub is_wired: bool,
    pub is_connected: bool,
    /// By the kind of policy.
    pub progress: [Option<Progress>; 2],
    pub rejection: Option<String>,
}

impl Fleet {
    pub fn of(cluster: &Cluster, plan: &Plan, nodes: &[Node], obstacles: &Obstacles) -> Self {
        // A later connection takes the place of one that has yet to time out.
        let by_pod = nodes
            .iter()
            .filter_map(|node| Some(((node.group.as_deref()?, pod_of(node)), node)));
        let by_pod = BTreeMap::from_iter(by_pod);
        let groups = plan.groups.iter().map(|(ancestor, group)| {
            let name = identity(ancestor);
            let pods = cluster
                .running_pods(&group.located.workloads)
                .map(|(pod, own)| {
                    let node = by_pod.get(&(&*name, pod));
                    let progress = |kind: Kind| {
                        let version = if kind == Kind::Waf {
                            node?.waf
                        } else {
                            node?.cache
                        };
                        group.served[kind as usize].progress(version?)
                    };
                    Proxy {
                        pod: pod.to_owned(),
                        is_wired: own.is_wired(),
                        is_connected: node.is_some(),
                        progress: Kind::ALL.map(progress),
                        rejection: node.and_then(|node| match &node.progress {
                            Answer::Rejected { message, .. } => Some(message.clone()),
                            _ => None,
                        }),
                    }
                });
            let (pods, obstacle) = (pods.collect(), obstacles.get(ancestor).cloned());
            let ports = sidecar_ports(cluster, &group.located);
            (
                ancestor.clone(),
                Proxies {
                    pods,
                    obstacle,
                    ports,
                },
            )
        });
        Self(groups.collect())
    }
}

fn sidecar_ports(cluster: &Cluster, located: &Located) -> Vec<(String, bool)> {
    let mut ports = Vec::new();
    if located.proxies.kind == ProxyKind::IstioSidecar {
        let pods = Vec::from_iter(cluster.running_pods(&located.workloads));
        for (key, service) in within(&cluster.services, Resource::Service, &located.namespace) {
            if pods.iter().any(|(_, pod)| service.selects(pod)) {
                let named = |&(port, is_http)| (format!("port {port} of {key}"), is_http);
                ports.extend(service.ports.iter().map(named));
            }
        }
    }
    ports
}

/// Envoy Gateway's id is the pod's name, and Istio's `TYPE~ADDRESS~POD.NAMESPACE~DOMAIN`.
fn pod_of(node: &Node) -> &str {
    let of_istio = node
        .id
        .split('~')
        .nth(2)
        .and_then(|part| part.rsplit_once('.'));
    of_istio.map_or(&node.id, |(pod, _)| pod)
}
