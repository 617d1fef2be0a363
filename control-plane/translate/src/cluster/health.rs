//! Probes, and outlier detection as a circuit breaker.

use std::ops::Range;
use std::time::Duration;

use envoy_types::pb::envoy::config::cluster::v3::OutlierDetection;
use envoy_types::pb::envoy::config::core::v3::HealthCheck;
use envoy_types::pb::envoy::config::core::v3::health_check::{
    GrpcHealthCheck, HealthChecker, HttpHealthCheck,
};
use envoy_types::pb::envoy::r#type::v3::{CodecClientType, Int64Range};
use redan_config::schema::Failures;
use redan_config::upstream::{Breaker, Probe};
use redan_config::{Host, Protocol, Upstream};

use crate::proto::{count, duration, flag, millis};

/// With jitter and a probe that runs into the default timeout, a recovery shows within 2 s.
const WHILE_FAILED: Duration = Duration::from_millis(500);
const JITTER_PERCENT: u32 = 20;

pub fn check(upstream: &Upstream) -> Option<HealthCheck> {
    let check = upstream.health_check.as_ref()?;
    let (usual, quick) = (
        duration(check.interval),
        duration(WHILE_FAILED.min(check.interval)),
    );
    Some(HealthCheck {
        timeout: duration(check.timeout),
        interval: usual,
        unhealthy_interval: quick,
        unhealthy_edge_interval: quick,
        // Until a cluster has had a request, Envoy would probe once a minute.
        no_traffic_interval: quick,
        no_traffic_healthy_interval: usual,
        interval_jitter_percent: JITTER_PERCENT,
        unhealthy_threshold: count(check.failures),
        healthy_threshold: count(1),
        // An old connection says nothing about new ones, and would occupy a one-thread server.
        reuse_connection: flag(false),
        health_checker: Some(checker(upstream, &check.probe)),
        ..Default::default()
    })
}

/// The `Host` of probes, if it is the same for all endpoints.
pub fn host(upstream: &Upstream) -> Option<String> {
    let written = upstream.health_check.as_ref()?.host.clone();
    written.or_else(|| upstream.server_name().map(Host::bracketed))
}

fn checker(upstream: &Upstream, probe: &Probe) -> HealthChecker {
    let host = host(upstream).unwrap_or_default();
    let range = |statuses: &Range<u16>| Int64Range {
        start: statuses.start.into(),
        end: statuses.end.into(),
    };
    let codec = match upstream.protocol {
        Protocol::Http1 => CodecClientType::Http1,
        Protocol::Http2 => CodecClientType::Http2,
    };
    match probe {
        Probe::Connect => HealthChecker::TcpHealthCheck(Default::default()),
        Probe::Get { path, statuses } => HealthChecker::HttpHealthCheck(HttpHealthCheck {
            host,
            path: path.clone(),
            expected_statuses: statuses.iter().map(range).collect(),
            // Or one bad status would take the endpoint out, whatever the threshold.
            retriable_statuses: vec![range(&(100..600))],
            codec_client_type: codec.into(),
            ..Default::default()
        }),
        Probe::Grpc { service } => HealthChecker::GrpcHealthCheck(GrpcHealthCheck {
            service_name: service.clone(),
            authority: host,
            ..Default::default()
        }),
    }
}

pub fn breaker(breaker: &Breaker) -> OutlierDetection {
    let percent_for = |failures| count(if breaker.counts == failures { 100 } else { 0 });
    OutlierDetection {
        consecutive_gateway_failure: count(breaker.failures),
        enforcing_consecutive_gateway_failure: percent_for(Failures::GatewayErrors),
        consecutive_5xx: count(breaker.failures),
        enforcing_consecutive_5xx: percent_for(Failures::ServerErrors),
        enforcing_success_rate: count(0),
        max_ejection_percent: count(100),
        // Equal, because a rest that grows with each failure would delay the recovery.
        base_ejection_time: duration(breaker.open),
        max_ejection_time: duration(breaker.open),
        // How often Envoy looks for rests that are over.
        interval: millis(250),
        // A server that fails requests may well pass its probes.
        successful_active_health_check_uneject_host: flag(false),
        ..Default::default()
    }
}
