//! The bootstrap that connects an Envoy to us.

use std::path::Path;

use serde_json::{Value, json};

use super::link::{self, CLUSTER, Link};
use super::refresh;
use crate::config::connections::CEILING;
use crate::stats::histogram;

/// Without it, Envoy skips bytes that follow a chunk's stated size.
const STRICT_CHUNKS: &str = "strict_chunk_parsing";
/// Without it, each worker seals QUIC's session tickets with a key of its own.
const SHARED_QUIC_TICKETS: &str = "quic_session_ticket_support";

/// For the Envoy that `redan run` starts. We read its statistics from its admin socket.
pub fn supervised(node: &str, envoy: (u32, u32), xds: &Path, admin: &Path) -> Value {
    let mut bootstrap = common(node, link::cluster(vec![pipe(xds)]));
    bootstrap["admin"] = json!({"address": pipe(admin)});
    // Histograms are then as fresh as counters, and an Envoy that nobody watches gathers none.
    bootstrap["stats_flush_on_admin"] = json!(true);
    if envoy >= (1, 40) {
        enable(&mut bootstrap, STRICT_CHUNKS);
        enable(&mut bootstrap, SHARED_QUIC_TICKETS);
    }
    bootstrap
}

/// For an Envoy that someone else starts. It streams its statistics to us.
pub fn remote(node: &str, xds: &Link) -> Value {
    let mut bootstrap = common(node, xds.cluster());
    enable(&mut bootstrap, STRICT_CHUNKS);
    enable(&mut bootstrap, SHARED_QUIC_TICKETS);
    bootstrap["stats_flush_interval"] = json!("2s");
    bootstrap["stats_sinks"] = json!([{
        "name": "envoy.stat_sinks.metrics_service",
        "typed_config": {
            "@type": "type.googleapis.com/envoy.config.metrics.v3.MetricsServiceConfig",
            "transport_api_version": "V3",
            "grpc_service": {"envoy_grpc": {"cluster_name": CLUSTER}},
            "histogram_emit_mode": "HISTOGRAM",
        },
    }]);
    bootstrap
}

fn common(node: &str, xds_cluster: Value) -> Value {
    let ads = json!({"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"});
    json!({
        "node": {"id": node, "cluster": "redan"},
        "dynamic_resources": {
            "ads_config": {
                "api_type": "GRPC",
                "transport_api_version": "V3",
                "set_node_on_first_message_only": true,
                "grpc_services": [{"envoy_grpc": {
                    "cluster_name": CLUSTER,
                    // By default, Envoy waits up to 30 s before it finds a restarted control plane.
                    "retry_policy": {
                        "retry_back_off": {"base_interval": "0.1s", "max_interval": "1s"},
                    },
                }}],
            },
            "cds_config": ads,
            "lds_config": ads,
        },
        "static_resources": {
            "clusters": [xds_cluster, refresh::cluster(), link::limits_cluster(&xds_cluster)],
            "listeners": [refresh::listener(&ads)],
        },
        "stats_config": {"histogram_bucket_settings": [{
            "match": {"exact": histogram::STAT},
            "buckets": histogram::bounds(),
        }]},
        "bootstrap_extensions": [refresh::extension()],
        // Envoy warns at every start unless this is set. The limit on open files is the real one.
        "overload_manager": {"resource_monitors": [{
            "name": "envoy.resource_monitors.global_downstream_max_connections",
            "typed_config": {
                "@type": "type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
                "max_active_downstream_connections": CEILING,
            },
        }]},
        "layered_runtime": {"layers": [{
            "name": "redan",
            // The expressions that route tables hold grow with the number of routes.
            "static_layer": {"re2.max_program_size.error_level": 1_000_000},
        }]},
    })
}

/// An Envoy that lacks the feature logs a stack trace, and goes on.
fn enable(bootstrap: &mut Value, feature: &str) {
    let runtime = &mut bootstrap["layered_runtime"]["layers"][0]["static_layer"];
    runtime[format!("envoy.reloadable_features.{feature}")] = json!(true);
}

fn pipe(path: &Path) -> Value {
    json!({"pipe": {"path": path.to_string_lossy()}})
}
