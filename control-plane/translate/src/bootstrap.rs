//! The bootstrap that connects an Envoy to us.

use std::path::Path;

use redan_http::pacing;
use serde_json::{Value, json};

use crate::link::{self, CLUSTER, Link};
use crate::overload::{self, Capacity};
use crate::{internal, latency, pacer, refresh};

/// Without it, Envoy skips bytes that follow a chunk's stated size.
const STRICT_CHUNKS: &str = "strict_chunk_parsing";
/// Without it, each worker seals QUIC's session tickets with a key of its own.
const SHARED_QUIC_TICKETS: &str = "quic_session_ticket_support";

/// For the Envoy that `redan run` starts. We read its statistics from its admin socket.
pub fn supervised(
    node: &str,
    envoy: (u32, u32),
    capacity: &Capacity,
    [xds, admin]: [&Path; 2],
) -> Value {
    let mut bootstrap = common(node, link::cluster(vec![pipe(xds)]), capacity);
    bootstrap["admin"] = json!({"address": pipe(admin), "ignore_global_conn_limit": true});
    // Histograms are then as fresh as counters, and an Envoy that nobody watches gathers none.
    bootstrap["stats_flush_on_admin"] = json!(true);
    if envoy >= (1, 38) {
        enable(&mut bootstrap, STRICT_CHUNKS);
    }
    if envoy >= (1, 40) {
        enable(&mut bootstrap, SHARED_QUIC_TICKETS);
    }
    bootstrap
}

/// For an Envoy that someone else starts. It streams its statistics to us.
pub fn remote(node: &str, xds: &Link, capacity: &Capacity) -> Value {
    let mut bootstrap = common(node, xds.cluster(), capacity);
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

/// The variables from which the dynamic module reads what Wasm finds in the node's metadata.
pub fn native_environment(bootstrap: &Value) -> Option<(&'static str, &str)> {
    let mebibytes = bootstrap["node"]["metadata"]["redan_max_buffered_mb"].as_str()?;
    Some(("REDAN_MAX_BUFFERED_MB", mebibytes))
}

fn common(node: &str, xds_cluster: Value, capacity: &Capacity) -> Value {
    let ads = json!({"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"});
    let mut metadata = json!({pacing::NODE_MARK: "1"});
    if let Some(mib) = capacity.buffered_mib() {
        metadata["redan_max_buffered_mb"] = json!(mib.to_string());
    }
    json!({
        "node": {"id": node, "cluster": "redan", "metadata": metadata},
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
            "clusters": [xds_cluster, refresh::cluster(), link::limits_cluster(&xds_cluster), pacer::cluster()],
            "listeners": [refresh::listener(&ads), pacer::listener(&ads)],
        },
        "stats_config": {"histogram_bucket_settings": [{
            "match": {"exact": latency::STAT},
            "buckets": latency::bounds(),
        }]},
        "bootstrap_extensions": [internal::extension()],
        "overload_manager": overload::manager(capacity),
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
