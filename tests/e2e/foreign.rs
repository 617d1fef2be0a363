//! An Envoy that `redan` did not configure.

use std::net::SocketAddr;
use std::path::Path;

use redan_harness::{Envoy, Origin, free_address, is_native, library};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// One listener, and by default one route to the cluster `app`.
pub struct Layout {
    /// Those before the router.
    pub filters: Vec<Value>,
    pub routes: Vec<Value>,
    pub clusters: Vec<Value>,
    /// For connections and HTTP/2 streams, in both directions.
    pub buffer: u32,
    modules: Vec<NamedTempFile>,
    /// The filters that are to run natively, by position, each with its `filter_name`.
    native: Vec<(usize, &'static str)>,
}

pub struct Foreign {
    pub envoy: Envoy,
    pub address: SocketAddr,
    _modules: Vec<NamedTempFile>,
}

pub fn filter(name: &str, mut config: Value) -> Value {
    config["@type"] = format!("type.googleapis.com/envoy.extensions.filters.{name}").into();
    json!({"name": name, "typed_config": config})
}

pub fn dynamic_module(library: &Path, name: &str, configuration: &str) -> Value {
    let module =
        json!({"module": {"local": {"filename": library}}, "metrics_namespace": "wasmcustom"});
    let configuration =
        json!({"@type": "type.googleapis.com/google.protobuf.StringValue", "value": configuration});
    filter(
        "http.dynamic_modules.v3.DynamicModuleFilter",
        json!({"dynamic_module_config": module, "filter_name": name, "filter_config": configuration}),
    )
}

pub fn cluster(name: &str, origin: &Origin) -> Value {
    cluster_at(name, origin.address)
}

fn cluster_at(name: &str, address: SocketAddr) -> Value {
    let endpoints = json!([{"lb_endpoints": [{"endpoint": {"address": socket(address)}}]}]);
    json!({"name": name, "load_assignment": {"cluster_name": name, "endpoints": endpoints}})
}

fn socket(at: SocketAddr) -> Value {
    json!({"socket_address": {"address": at.ip(), "port_value": at.port()}})
}

impl Layout {
    pub fn new(origin: &Origin) -> Self {
        Self::to(origin.address)
    }

    pub fn to(app: SocketAddr) -> Self {
        Self {
            filters: Vec::new(),
            routes: vec![json!({"match": {"prefix": "/"}, "route": {"cluster": "app"}})],
            clusters: vec![cluster_at("app", app)],
            buffer: 1 << 20,
            modules: Vec::new(),
            native: Vec::new(),
        }
    }

    /// Adds a Wasm filter as a mesh does, with no `vm_id`, and returns its `PluginConfig`.
    pub fn plugin(&mut self, module: &[u8], configuration: &str) -> &mut Value {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, module).unwrap();
        let plugin = json!({
            "name": format!("plugin-{}", self.filters.len()),
            "failure_policy": "FAIL_RELOAD",
            "configuration": {"@type": "type.googleapis.com/google.protobuf.StringValue", "value": configuration},
            "vm_config": {"runtime": "envoy.wasm.runtime.v8", "code": {"local": {"filename": file.path()}}},
        });
        self.modules.push(file);
        let ours = [
            (redan_modules::WAF, "redan.waf"),
            (redan_modules::CACHE, "redan.cache"),
        ];
        let name = ours
            .into_iter()
            .find(|(own, _)| is_native() && *own == module);
        self.native
            .extend(name.map(|(_, name)| (self.filters.len(), name)));
        let added = (self.filters).push_mut(filter("http.wasm.v3.Wasm", json!({"config": plugin})));
        &mut added["typed_config"]["config"]
    }

    pub async fn start(mut self) -> Foreign {
        let (bootstrap, address) = self.bootstrap();
        Foreign {
            envoy: Envoy::start(&bootstrap).await,
            address,
            _modules: self.modules,
        }
    }

    /// With its listener's address.
    pub fn bootstrap(&mut self) -> (String, SocketAddr) {
        for &(position, name) in &self.native {
            let wasm = &mut self.filters[position];
            let configuration = &wasm["typed_config"]["config"]["configuration"]["value"];
            *wasm = dynamic_module(
                &library(crate::REDAN.as_ref()),
                name,
                configuration.as_str().unwrap_or_default(),
            );
        }
        self.filters
            .push(filter("http.router.v3.Router", json!({})));
        let manager = filter(
            "network.http_connection_manager.v3.HttpConnectionManager",
            json!({
                "stat_prefix": "test",
                "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": self.routes}]},
                "http2_protocol_options": {"initial_stream_window_size": self.buffer.max(65_535)},
                "http_filters": self.filters,
            }),
        );
        for cluster in &mut self.clusters {
            cluster["per_connection_buffer_limit_bytes"] = self.buffer.into();
        }
        let address = free_address();
        let listener = json!({
            "address": socket(address),
            "per_connection_buffer_limit_bytes": self.buffer,
            "filter_chains": [{"filters": [manager]}],
        });
        let resources = json!({"listeners": [listener], "clusters": self.clusters});
        (json!({"static_resources": resources}).to_string(), address)
    }
}
