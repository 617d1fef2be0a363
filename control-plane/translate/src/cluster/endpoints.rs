//! An upstream's endpoints, by tier.

use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::envoy::config::endpoint::v3::cluster_load_assignment::Policy;
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::HealthCheckConfig;
use envoy_types::pb::envoy::config::endpoint::v3::{
    self as envoy, ClusterLoadAssignment, LbEndpoint, LocalityLbEndpoints, lb_endpoint,
};
use redan_config::Upstream;
use redan_config::upstream::{Endpoint, MAX_ENDPOINTS};

use super::health;
use crate::proto::{address, count, socket};
use crate::upstream_tls;

/// In percent. Envoy spills over to the next tier once the healthy share times this is below 100%,
/// so with this much, one healthy endpoint keeps all requests from the backups.
const OVERPROVISIONING: u32 = 100 * MAX_ENDPOINTS as u32;

pub fn assignment(cluster: &str, upstream: &Upstream) -> ClusterLoadAssignment {
    let tiers = upstream.endpoints.chunk_by(|a, b| a.tier == b.tier);
    let tier = |(endpoints, priority): (&[Endpoint], u32)| LocalityLbEndpoints {
        lb_endpoints: endpoints.iter().map(|e| endpoint(upstream, e)).collect(),
        priority,
        ..Default::default()
    };
    ClusterLoadAssignment {
        cluster_name: cluster.to_owned(),
        endpoints: tiers.zip(0..).map(tier).collect(),
        policy: Some(Policy {
            overprovisioning_factor: count(OVERPROVISIONING),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn endpoint(upstream: &Upstream, endpoint: &Endpoint) -> LbEndpoint {
    let probed_as_itself = upstream.health_check.is_some() && health::host(upstream).is_none();
    let server = envoy::Endpoint {
        address: match endpoint.socket.clone() {
            Some(path) => Some(core::Address {
                address: Some(core::address::Address::Pipe(core::Pipe { path, mode: 0 })),
            }),
            None => address(socket(endpoint.host.to_string(), endpoint.port)),
        },
        hostname: endpoint.authority(),
        health_check_config: probed_as_itself.then(|| HealthCheckConfig {
            hostname: endpoint.authority(),
            ..Default::default()
        }),
        ..Default::default()
    };
    LbEndpoint {
        host_identifier: Some(lb_endpoint::HostIdentifier::Endpoint(server)),
        load_balancing_weight: count(endpoint.weight),
        metadata: upstream_tls::label(upstream, endpoint),
        ..Default::default()
    }
}
