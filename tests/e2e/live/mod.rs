//! Standalone ECDS, for Envoys whose listeners come from another source.

mod mesh;
mod replicas;
mod streams;

use std::net::SocketAddr;

use redan_harness::{Envoy, Origin, Site, free_address, get};
use serde_json::{Value, json};

/// The comment keeps the harness from adding that table.
const HEAD: &str = "# There is no [server].\n[xds]\nlisten = '$XDS'\n";

/// The status with which the listener's own WAF configuration blocks.
const COLD_STATUS: u16 = 418;

fn socket(at: SocketAddr) -> Value {
    json!({"socket_address": {"address": at.ip(), "port_value": at.port()}})
}

fn of_type(name: &str) -> String {
    format!("type.googleapis.com/envoy.{name}")
}

fn cluster(name: &str, at: SocketAddr) -> Value {
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": socket(at)}}]}]);
    json!({"name": name, "load_assignment": {"cluster_name": name, "endpoints": endpoints}})
}

/// Through a cluster in the bootstrap.
fn envoy_grpc() -> Value {
    let back_off = json!({"base_interval": "0.1s", "max_interval": "0.5s"});
    json!({"envoy_grpc": {"cluster_name": "redan", "retry_policy": {"retry_back_off": back_off}}})
}

/// Needs nothing in the bootstrap.
fn google_grpc(site: &Site) -> Value {
    json!({"google_grpc": {"target_uri": format!("ipv4:{}", site.xds), "stat_prefix": "redan"}})
}

fn write_modules(site: &Site) {
    site.write("redan-waf.wasm", redan_modules::WAF);
    site.write("redan-cache.wasm", redan_modules::CACHE);
}

struct Node {
    envoy: Envoy,
    address: SocketAddr,
}

impl Node {
    /// Its listener comes from a file. The routes are `assets-v1` for `/assets`, and one with
    /// metadata for all else.
    async fn start(id: &str, site: &Site, origin: &Origin, api_type: &str, grpc: Value) -> Self {
        write_modules(site);
        let wasm = of_type("extensions.filters.http.wasm.v3.Wasm");
        let discovered = |name: &str, cold: Value| {
            let code = json!({"local": {"filename": site.path(&format!("redan-{name}.wasm"))}});
            let name = format!("redan.{name}");
            let text = "type.googleapis.com/google.protobuf.StringValue";
            json!({"name": name, "config_discovery": {
                "type_urls": [wasm],
                "config_source": {"resource_api_version": "V3", "api_config_source": {
                    "api_type": api_type,
                    "transport_api_version": "V3",
                    "grpc_services": [grpc],
                }},
                "apply_default_config_without_warming": true,
                "default_config": {"@type": wasm, "config": {
                    "configuration": {"@type": text, "value": cold.to_string()},
                    "vm_config": {"vm_id": name, "runtime": "envoy.wasm.runtime.v8", "code": code},
                }},
            }})
        };
        let routes = json!([
            {"name": "assets-v1", "match": {"prefix": "/assets"}, "route": {"cluster": "app"}},
            {
                "match": {"prefix": "/"},
                "route": {"cluster": "app"},
                "metadata": {"filter_metadata": {"team": {"tier": "front"}}},
            },
        ]);
        let router = of_type("extensions.filters.http.router.v3.Router");
        let manager = json!({
            "@type": of_type("extensions.filters.network.http_connection_manager.v3.HttpConnectionManager"),
            "stat_prefix": "test",
            "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": routes}]},
            "http_filters": [
                discovered("waf", json!({"profiles": {"default": {"block_status": COLD_STATUS}}})),
                discovered("cache", json!({"profiles": {"unused": {}}})),
                {"name": "router", "typed_config": {"@type": router}},
            ],
        });
        let (address, lds) = (free_address(), format!("{id}-listeners.json"));
        let listeners = json!({"resources": [{
            "@type": of_type("config.listener.v3.Listener"),
            "name": "theirs",
            "address": socket(address),
            "per_connection_buffer_limit_bytes": 32 << 10,
            "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}],
        }]});
        site.write(&lds, listeners.to_string());

        let mut clusters = vec![cluster("app", origin.address)];
        if grpc.get("envoy_grpc").is_some() {
            let mut ours = cluster("redan", site.xds);
            ours["http2_protocol_options"] = json!({});
            clusters.push(ours);
        }
        let bootstrap = json!({
            "node": {"id": id, "cluster": "theirs"},
            "dynamic_resources": {"lds_config": {"path_config_source": {"path": site.path(&lds)}}},
            "static_resources": {"clusters": clusters},
        });
        let envoy = Envoy::start(&bootstrap.to_string()).await;
        Self { envoy, address }
    }

    async fn status(&self, target: &str) -> u16 {
        get(self.address, target).await.status
    }
}

/// The counters of all that an Envoy has applied.
async fn reconfigurations(envoy: &Envoy) -> String {
    let filter = "/stats?filter=(config_reload%7C_modified%7C_added%7C_in_place_updated)$";
    let counters = get(envoy.admin, filter).await.text();
    assert!(counters.contains("redan.waf.config_reload: "), "{counters}");
    counters
}
