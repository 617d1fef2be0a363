//! W3C trace context, and spans for an OpenTelemetry collector.

use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::config::core::v3::grpc_service::{EnvoyGrpc, TargetSpecifier};
use envoy_types::pb::envoy::config::core::v3::http_uri::HttpUpstreamType;
use envoy_types::pb::envoy::config::core::v3::{GrpcService, HttpService, HttpUri};
use envoy_types::pb::envoy::config::trace::v3::OpenTelemetryConfig;
use envoy_types::pb::envoy::config::trace::v3::tracing::{Http, http::ConfigType};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::Tracing;
use envoy_types::pb::envoy::r#type::tracing::v3::{CustomTag, custom_tag};
use envoy_types::pb::envoy::r#type::v3::Percent;
use envoy_types::util::pack_any;
use redan_config::Config;
use redan_config::edge::telemetry::{Collector, OtlpProtocol, TRACES_PATH};

use crate::access_log::{HOST, PATH};
use crate::proto::millis;
use crate::{Kind, Snapshot, cluster};

const CLUSTER: &str = "redan_traces";
const EXPORT_TIMEOUT_MS: i32 = 10_000;

pub fn insert(config: &Config, snapshot: &mut Snapshot) {
    match config
        .edge
        .tracing
        .as_ref()
        .map(|tracing| &tracing.collector)
    {
        None => {}
        Some(Some(collector)) => cluster::insert_one(CLUSTER, &collector.server, snapshot),
        // The tracer insists on an exporter, so it gets a cluster without endpoints.
        Some(None) => {
            let nowhere = Cluster {
                name: CLUSTER.to_owned(),
                ..Default::default()
            };
            snapshot.insert(Kind::Cluster, CLUSTER, &nowhere);
        }
    }
}

pub fn settings(config: &Config) -> Option<Tracing> {
    let tracing = config.edge.tracing.as_ref()?;
    let tracer = OpenTelemetryConfig {
        service_name: tracing.service_name.clone(),
        ..exporter(tracing.collector.as_ref())
    };
    let tag = |name: &str, format: &str| CustomTag {
        tag: name.to_owned(),
        r#type: Some(custom_tag::Type::Value(format.to_owned())),
    };
    Some(Tracing {
        random_sampling: Some(Percent {
            value: tracing.sample_percent,
        }),
        // Else `X-Client-Trace-Id` would force a trace.
        client_sampling: Some(Percent { value: 0.0 }),
        operation: "%REQ(:method)% %ROUTE_NAME%".to_owned(),
        custom_tags: vec![
            // Envoy's own has the query, which can hold secrets.
            tag("http.url", &format!("%REQ(:scheme)%://{HOST}{PATH}")),
            tag("http.route", "%ROUTE_NAME%"),
        ],
        provider: Some(Http {
            name: "envoy.tracers.opentelemetry".to_owned(),
            config_type: Some(ConfigType::TypedConfig(pack_any(tracer))),
        }),
        ..Default::default()
    })
}

fn exporter(collector: Option<&Collector>) -> OpenTelemetryConfig {
    let mut exporter = OpenTelemetryConfig::default();
    let url = collector.map_or("", |collector| &collector.url);
    match collector
        .map(|collector| collector.protocol)
        .unwrap_or_default()
    {
        OtlpProtocol::Grpc => {
            let authority = url.split("://").last().unwrap_or_default();
            let service = EnvoyGrpc {
                cluster_name: CLUSTER.to_owned(),
                authority: authority.to_owned(),
                ..Default::default()
            };
            exporter.grpc_service = Some(GrpcService {
                target_specifier: Some(TargetSpecifier::EnvoyGrpc(service)),
                timeout: millis(EXPORT_TIMEOUT_MS),
                ..Default::default()
            });
        }
        OtlpProtocol::Http => {
            let http_uri = Some(HttpUri {
                uri: format!("{url}{TRACES_PATH}"),
                timeout: millis(EXPORT_TIMEOUT_MS),
                http_upstream_type: Some(HttpUpstreamType::Cluster(CLUSTER.to_owned())),
            });
            exporter.http_service = Some(HttpService {
                http_uri,
                ..Default::default()
            });
        }
    }
    exporter
}
