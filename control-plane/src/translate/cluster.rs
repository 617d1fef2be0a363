//! Upstreams as clusters and endpoints.

use envoy_types::pb::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, DiscoveryType, DnsLookupFamily, EdsClusterConfig,
};
use envoy_types::pb::envoy::config::cluster::v3::{CircuitBreakers, Cluster, circuit_breakers};
use envoy_types::pb::envoy::config::endpoint::v3::{
    ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints, lb_endpoint,
};
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
};
use envoy_types::util::pack_any;
use prost::Name;

use super::proto::{address, ads, count, millis, socket};
use super::upstream_tls;
use crate::config::{Config, Host, Protocol, Upstream};
use crate::xds::{Kind, Snapshot};

/// Envoy's default of 1,024 would refuse the 1,025th WebSocket.
pub const MAX_CONCURRENCY: u32 = 1 << 20;

/// The prefix keeps users' names apart from the bootstrap's clusters.
pub fn name(upstream: &str) -> String {
    format!("upstream_{upstream}")
}

/// What Envoy calls the upstream's endpoint. It changes when the server does.
pub fn host_name(upstream: &Upstream) -> String {
    format!("{}:{}", upstream.host, upstream.port)
}

pub fn insert(config: &Config, snapshot: &mut Snapshot) {
    for (upstream_name, upstream) in &config.upstreams {
        insert_one(&name(upstream_name), upstream, snapshot);
    }
}

/// `name` is the cluster's. Only those of `[upstreams]` start with `upstream_`.
pub fn insert_one(name: &str, upstream: &Upstream, snapshot: &mut Snapshot) {
    let (cluster, endpoints) = cluster(name, upstream);
    if let Some(endpoints) = endpoints {
        snapshot.insert(Kind::Endpoints, name, &endpoints);
    }
    snapshot.insert(Kind::Cluster, name, &cluster);
}

/// The cluster, and its endpoints if they travel separately. They do for an IP address, so that a
/// new address leaves the cluster alone.
fn cluster(name: &str, upstream: &Upstream) -> (Cluster, Option<ClusterLoadAssignment>) {
    let mut cluster = Cluster {
        name: name.to_owned(),
        connect_timeout: millis(5000),
        circuit_breakers: Some(limits()),
        transport_socket: upstream_tls::socket(upstream),
        ..Default::default()
    };
    if upstream.protocol == Protocol::Http2 {
        let options = &mut cluster.typed_extension_protocol_options;
        options.insert(HttpProtocolOptions::full_name(), pack_any(http2()));
    }
    let endpoints = endpoints(&cluster.name, upstream);
    let discovery = |kind: DiscoveryType| Some(ClusterDiscoveryType::Type(kind.into()));
    match upstream.host {
        Host::Address(_) => {
            cluster.cluster_discovery_type = discovery(DiscoveryType::Eds);
            cluster.eds_cluster_config = Some(EdsClusterConfig {
                eds_config: ads(),
                ..Default::default()
            });
            (cluster, Some(endpoints))
        }
        Host::Name(_) => {
            // Tries every address of the name, so `localhost` works whichever family the
            // application listens on.
            cluster.cluster_discovery_type = discovery(DiscoveryType::LogicalDns);
            cluster.dns_lookup_family = DnsLookupFamily::All.into();
            cluster.load_assignment = Some(endpoints);
            (cluster, None)
        }
    }
}

fn endpoints(cluster: &str, upstream: &Upstream) -> ClusterLoadAssignment {
    let endpoint = Endpoint {
        address: address(socket(upstream.host.to_string(), upstream.port)),
        hostname: host_name(upstream),
        ..Default::default()
    };
    ClusterLoadAssignment {
        cluster_name: cluster.to_owned(),
        endpoints: vec![LocalityLbEndpoints {
            lb_endpoints: vec![LbEndpoint {
                host_identifier: Some(lb_endpoint::HostIdentifier::Endpoint(endpoint)),
                ..Default::default()
            }],
            ..Default::default()
        }],
        ..Default::default()
    }
}

fn limits() -> CircuitBreakers {
    CircuitBreakers {
        thresholds: vec![circuit_breakers::Thresholds {
            max_connections: count(MAX_CONCURRENCY),
            max_pending_requests: count(MAX_CONCURRENCY),
            max_requests: count(MAX_CONCURRENCY),
            ..Default::default()
        }],
        ..Default::default()
    }
}

fn http2() -> HttpProtocolOptions {
    let explicit = ExplicitHttpConfig {
        protocol_config: Some(ProtocolConfig::Http2ProtocolOptions(Default::default())),
    };
    HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(explicit)),
        ..Default::default()
    }
}
