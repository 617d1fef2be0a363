//! Upstreams as clusters.

mod endpoints;
mod health;
mod retry;
mod unavailable;

use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, CommonLbConfig, DiscoveryType, DnsLookupFamily, EdsClusterConfig,
    LbConfig, LbPolicy, LeastRequestLbConfig, PreconnectPolicy,
};
use envoy_types::pb::envoy::config::cluster::v3::{
    CircuitBreakers, Cluster, UpstreamConnectionOptions, circuit_breakers,
};
use envoy_types::pb::envoy::config::core::v3::{self as core, TcpKeepalive};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions, explicit_http_config::ProtocolConfig,
};
use envoy_types::pb::envoy::r#type::v3::Percent;
use envoy_types::pb::google::protobuf::DoubleValue;
use envoy_types::util::pack_any;
use prost::Name;
use redan_config::edge::limits::{MOST_HEADERS, MOST_HEADERS_KB};
use redan_config::upstream::{Endpoint, Form};
use redan_config::{Config, Protocol, Upstream};
use sha2::{Digest, Sha256};

use crate::overload::CONNECTION_BUFFER;
use crate::proto::{ads, count, duration, millis};
use crate::{Kind, Snapshot, abbreviate, upstream_tls};

pub use retry::{Repeat, retry_policy};
pub use unavailable::{UNAVAILABLE, UNAVAILABLE_FLAGS, unavailable};

/// Envoy's default of 1,024 would refuse the 1,025th WebSocket.
pub const MAX_CONCURRENCY: u32 = 1 << 20;

/// Envoy draws so many endpoints, repeats included, and takes the least busy. Of two, the busy one
/// gets 1 request in 16. A full scan would make every retry choose the idle, failed endpoint.
const DRAWS: u32 = 4;

/// A request that meets a connection as the server closes it is lost, and a POST cannot be sent again.
/// So we close first. Gunicorn waits 2 s, and Node and Apache 5 s.
const HTTP1_IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// The name of an upstream's cluster. The prefix keeps users' names apart from the bootstrap's.
///
/// Envoy takes clusters before the routes that name them. So that an edit which moves an upstream
/// and changes its gates never pairs the new servers with the old gates, such an edit changes the
/// name: the old routes keep the old cluster. A lone server has nothing to lose when it moves, and
/// a pool must keep its health when its endpoints change.
pub fn name(config: &Config, upstream: &str) -> String {
    let (plain, servers) = (stat_name(upstream), &config.upstreams[upstream]);
    let Some(gates) = config.gates.upstreams.get(upstream) else {
        return plain;
    };
    let first = &servers.endpoints[0];
    let server_name = servers.server_name().map(ToString::to_string);
    let changing = match servers.form {
        Form::Url => &format!("{:?} {} {server_name:?}", first.scheme, first.location()),
        Form::Pool => gates,
    };
    format!("{plain}@{}", abbreviate(Sha256::new_with_prefix(changing)))
}

fn stat_name(upstream: &str) -> String {
    format!("upstream_{upstream}")
}

pub fn insert(config: &Config, snapshot: &mut Snapshot) {
    for (written, upstream) in &config.upstreams {
        let mut cluster = cluster(&name(config, written), upstream);
        if cluster.name != stat_name(written) {
            cluster.alt_stat_name = stat_name(written);
        }
        complete(cluster, upstream, snapshot);
    }
}

/// `name` is the cluster's. Only those of `[upstreams]` start with `upstream_`.
pub fn insert_one(name: &str, upstream: &Upstream, snapshot: &mut Snapshot) {
    complete(cluster(name, upstream), upstream, snapshot);
}

/// The same, with filters that each request to it passes. The last must be the codec.
pub fn insert_filtered(
    name: &str,
    upstream: &Upstream,
    http_filters: Vec<HttpFilter>,
    snapshot: &mut Snapshot,
) {
    let mut cluster = cluster(name, upstream);
    let options = HttpProtocolOptions {
        http_filters,
        ..http(upstream)
    };
    (cluster.typed_extension_protocol_options)
        .insert(HttpProtocolOptions::full_name(), pack_any(options));
    complete(cluster, upstream, snapshot);
}

/// Envoy forgets the health of a changed cluster's endpoints. So addresses travel separately, as
/// does a client certificate. Names cannot: Envoy resolves only those in the cluster itself.
fn complete(mut cluster: Cluster, upstream: &Upstream, snapshot: &mut Snapshot) {
    let name = &cluster.name.clone();
    upstream_tls::apply(upstream, &mut cluster, snapshot);
    let endpoints = endpoints::assignment(name, upstream);
    let discovery = discovery(upstream);
    cluster.cluster_discovery_type = Some(ClusterDiscoveryType::Type(discovery.into()));
    if discovery == DiscoveryType::Eds {
        cluster.eds_cluster_config = Some(EdsClusterConfig {
            eds_config: ads(),
            ..Default::default()
        });
        snapshot.insert(Kind::Endpoints, name, &endpoints);
    } else {
        // So `localhost` works whichever family the application listens on.
        cluster.dns_lookup_family = DnsLookupFamily::All.into();
        cluster.load_assignment = Some(endpoints);
    }
    snapshot.insert(Kind::Cluster, name, &cluster);
}

fn discovery(upstream: &Upstream) -> DiscoveryType {
    if !upstream.endpoints.iter().any(Endpoint::has_name) {
        DiscoveryType::Eds
    } else if upstream.form == Form::Url && upstream.health_check.is_none() {
        // One endpoint, whose addresses each connection tries in turn.
        DiscoveryType::LogicalDns
    } else {
        DiscoveryType::StrictDns
    }
}

fn cluster(name: &str, upstream: &Upstream) -> Cluster {
    let connections = &upstream.connections;
    let mut cluster = Cluster {
        name: name.to_owned(),
        connect_timeout: duration(connections.connect_timeout),
        per_connection_buffer_limit_bytes: count(CONNECTION_BUFFER),
        circuit_breakers: Some(limits(upstream)),
        upstream_connection_options: keepalive(connections.tcp_keepalive_secs),
        preconnect_policy: connections.preconnect_ratio.map(|value| PreconnectPolicy {
            per_upstream_preconnect_ratio: Some(DoubleValue { value }),
            ..Default::default()
        }),
        health_checks: Vec::from_iter(health::check(upstream)),
        outlier_detection: upstream.breaker.as_ref().map(health::breaker),
        // Or a removed endpoint would serve for as long as it passes its probes.
        ignore_health_on_host_removal: true,
        common_lb_config: Some(CommonLbConfig {
            // Or with most endpoints down, Envoy would send requests to those too.
            healthy_panic_threshold: Some(Percent { value: 0.0 }),
            // Or workers would learn of a change in health up to a second late.
            update_merge_window: millis(0),
            ..Default::default()
        }),
        ..Default::default()
    };
    if upstream.sticky.is_some() {
        // When an endpoint comes or goes, nearly all clients of the others stay.
        cluster.lb_policy = LbPolicy::Maglev.into();
    } else if upstream.form == Form::Pool {
        cluster.lb_policy = LbPolicy::LeastRequest.into();
        cluster.lb_config = Some(LbConfig::LeastRequestLbConfig(LeastRequestLbConfig {
            choice_count: count(DRAWS),
            ..Default::default()
        }));
    }
    let options = &mut cluster.typed_extension_protocol_options;
    options.insert(HttpProtocolOptions::full_name(), pack_any(http(upstream)));
    cluster
}

fn limits(upstream: &Upstream) -> CircuitBreakers {
    CircuitBreakers {
        thresholds: vec![circuit_breakers::Thresholds {
            max_connections: count(MAX_CONCURRENCY),
            max_pending_requests: count(MAX_CONCURRENCY),
            max_requests: count(MAX_CONCURRENCY),
            retry_budget: upstream.retries.map(retry::budget),
            ..Default::default()
        }],
        ..Default::default()
    }
}

fn keepalive(seconds: u32) -> Option<UpstreamConnectionOptions> {
    (seconds > 0).then(|| UpstreamConnectionOptions {
        tcp_keepalive: Some(TcpKeepalive {
            keepalive_time: count(seconds),
            keepalive_interval: count(10),
            keepalive_probes: count(3),
        }),
        ..Default::default()
    })
}

fn http(upstream: &Upstream) -> HttpProtocolOptions {
    let (protocol, idle_timeout) = match upstream.protocol {
        Protocol::Http1 => (
            ProtocolConfig::HttpProtocolOptions(Default::default()),
            Some(HTTP1_IDLE_TIMEOUT),
        ),
        // Its servers announce the end of a connection.
        Protocol::Http2 => (ProtocolConfig::Http2ProtocolOptions(http2()), None),
    };
    let explicit = ExplicitHttpConfig {
        protocol_config: Some(protocol),
    };
    HttpProtocolOptions {
        common_http_protocol_options: Some(core::HttpProtocolOptions {
            idle_timeout: (upstream.connections.idle_timeout.or(idle_timeout)).and_then(duration),
            max_headers_count: count(MOST_HEADERS),
            max_response_headers_kb: count(MOST_HEADERS_KB),
            ..Default::default()
        }),
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(explicit)),
        ..Default::default()
    }
}

/// Clients share a connection, and what a slow one has not read counts against its window. So that
/// window is the largest, and each stream has a small one of its own.
fn http2() -> core::Http2ProtocolOptions {
    core::Http2ProtocolOptions {
        initial_stream_window_size: count(1 << 20),
        initial_connection_window_size: count(i32::MAX as u32),
        ..Default::default()
    }
}
