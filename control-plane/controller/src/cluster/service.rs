//! Which of a Service's ports an Istio sidecar reads as HTTP.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Pod;
use super::objects::items;

/// Istio passes these on as bytes.
const OPAQUE_PROTOCOLS: [&str; 8] = [
    "tcp",
    "udp",
    "tls",
    "https",
    "kubernetes.io/wss",
    "mongo",
    "mysql",
    "redis",
];
const HTTP_PROTOCOLS: [&str; 6] = [
    "http",
    "http2",
    "http_proxy",
    "grpc",
    "kubernetes.io/h2c",
    "kubernetes.io/ws",
];
/// Without a protocol, it looks for HTTP on any other port.
const SERVER_FIRST_PORTS: [u64; 4] = [25, 53, 3306, 27017];

#[derive(PartialEq)]
pub struct Service {
    selector: BTreeMap<String, String>,
    /// Those for TCP, and whether HTTP filters see their traffic.
    pub ports: Vec<(u64, bool)>,
}

impl Service {
    pub(super) fn read(object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        let ports = items(&spec["ports"]).filter(|port| port["protocol"] == "TCP");
        let read = |port: &Value| {
            let number = port["port"].as_u64()?;
            let name = port["appProtocol"].as_str().or(port["name"].as_str());
            let protocol = name.unwrap_or_default().split('-').next()?.to_lowercase();
            let is_sniffed =
                !OPAQUE_PROTOCOLS.contains(&&*protocol) && !SERVER_FIRST_PORTS.contains(&number);
            Some((number, is_sniffed || HTTP_PROTOCOLS.contains(&&*protocol)))
        };
        let selector = BTreeMap::deserialize(&spec["selector"]).ok();
        Some(Self {
            selector: selector.filter(|labels| !labels.is_empty())?,
            ports: ports.filter_map(read).collect(),
        })
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        (self.selector.iter()).all(|(name, value)| pod.labels.get(name) == Some(value))
    }
}
