//! The cluster through which an Envoy reaches our xDS port.

use std::path::{Path, PathBuf};

use redan_config::address::Endpoint;
use serde_json::{Value, json};

pub const CLUSTER: &str = "redan_xds";
pub const LIMITS_CLUSTER: &str = "redan_limits";

const TLS_TYPES: &str = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3";
const CERTIFICATE: &str = "redan_xds_certificate";
const TRUST: &str = "redan_xds_trust";

/// How an Envoy reaches the control plane.
pub struct Link {
    /// The replicas, in the order in which an Envoy prefers them.
    pub endpoints: Vec<Endpoint>,
    pub tls: Option<LinkTls>,
}

/// The paths are on the Envoy's machine.
pub struct LinkTls {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub ca: PathBuf,
    /// A DNS name, an IP address or a URI that our certificate must have.
    pub server_name: String,
    /// Where [`LinkTls::sds_files`] are. Envoy follows renewed certificates only through those.
    pub sds_dir: Option<PathBuf>,
}

impl Link {
    /// For `static_resources.clusters` in a bootstrap.
    pub fn cluster(&self) -> Value {
        let address = |endpoint: &Endpoint| json!({"socket_address": {"address": endpoint.host.to_str(), "port_value": endpoint.port}});
        let mut cluster = cluster(self.endpoints.iter().map(address).collect());
        if self
            .endpoints
            .iter()
            .any(|endpoint| endpoint.ip().is_none())
        {
            cluster["type"] = json!("STRICT_DNS");
            cluster["dns_lookup_family"] = json!("V4_PREFERRED");
        }
        if let Some(tls) = &self.tls {
            cluster["transport_socket"] = tls.socket();
        }
        cluster
    }
}

impl LinkTls {
    /// The files that belong in `sds_dir`, with their content.
    pub fn sds_files(&self) -> Vec<(PathBuf, Value)> {
        let secrets = [
            (CERTIFICATE, "tls_certificate", self.certificate()),
            (TRUST, "validation_context", self.validation()),
        ];
        let file = |(name, kind, value): (&str, &str, Value)| {
            let secret = json!({"@type": format!("{TLS_TYPES}.Secret"), "name": name, kind: value});
            Some((
                sds_path(self.sds_dir.as_ref()?, name),
                json!({"resources": [secret]}),
            ))
        };
        secrets.into_iter().filter_map(file).collect()
    }

    fn socket(&self) -> Value {
        let mut common = match &self.sds_dir {
            None => json!({
                "tls_certificates": [self.certificate()],
                "validation_context": self.validation(),
            }),
            Some(folder) => json!({
                "tls_certificate_sds_secret_configs": [sds(folder, CERTIFICATE)],
                "validation_context_sds_secret_config": sds(folder, TRUST),
            }),
        };
        common["alpn_protocols"] = json!(["h2"]);
        common["tls_params"] = json!({"tls_maximum_protocol_version": "TLSv1_3"});
        let mut context = json!({
            "@type": format!("{TLS_TYPES}.UpstreamTlsContext"),
            "common_tls_context": common,
        });
        if self.san_type() == "DNS" {
            context["sni"] = json!(self.server_name);
        }
        json!({"name": "envoy.transport_sockets.tls", "typed_config": context})
    }

    fn certificate(&self) -> Value {
        json!({"certificate_chain": file(&self.cert), "private_key": file(&self.key)})
    }

    /// Without the name, any client of the same CA could pose as the control plane.
    fn validation(&self) -> Value {
        json!({
            "trusted_ca": file(&self.ca),
            "match_typed_subject_alt_names": [
                {"san_type": self.san_type(), "matcher": {"exact": self.server_name}},
            ],
        })
    }

    fn san_type(&self) -> &'static str {
        match self.server_name.parse::<std::net::IpAddr>() {
            Ok(_) => "IP_ADDRESS",
            Err(_) if self.server_name.contains("://") => "URI",
            Err(_) => "DNS",
        }
    }
}

fn file(path: &Path) -> Value {
    json!({"filename": path.to_string_lossy()})
}

fn sds_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.json"))
}

fn sds(folder: &Path, name: &str) -> Value {
    let source = json!({"path": sds_path(folder, name).to_string_lossy()});
    json!({"name": name, "sds_config": {"path_config_source": source, "resource_api_version": "V3"}})
}

/// The same replicas, for global limits. Its circuit breaker must not keep an Envoy from xDS.
pub(super) fn limits_cluster(xds: &Value) -> Value {
    let mut cluster = xds.clone();
    cluster["name"] = json!(LIMITS_CLUSTER);
    let groups = xds["load_assignment"]["endpoints"]
        .as_array()
        .into_iter()
        .flatten();
    let all = Vec::from_iter(groups.map(|group| &group["lb_endpoints"][0]));
    cluster["load_assignment"] =
        json!({"cluster_name": LIMITS_CLUSTER, "endpoints": [{"lb_endpoints": all}]});
    cluster["outlier_detection"] = breaker(5);
    // With every replica out, a request gets its answer at once.
    cluster["common_lb_config"] = json!({"healthy_panic_threshold": {"value": 0}});
    // A flood must not open a limit by filling a queue.
    let room = 1_000_000;
    cluster["circuit_breakers"] = json!({"thresholds": [
        {"max_requests": room, "max_pending_requests": room, "max_retries": room},
    ]});
    cluster
}

/// Takes a replica out for 3 s after so many failures in a row.
fn breaker(failures: u32) -> Value {
    json!({
        "consecutive_5xx": failures,
        "interval": "0.5s",
        "base_ejection_time": "3s",
        "max_ejection_time": "3s",
        "max_ejection_percent": 100,
        "enforcing_success_rate": 0,
    })
}

/// Without TLS, to each `envoy.config.core.v3.Address` in turn. So a node's streams stay together,
/// and the replica that configures it also gets its statistics.
pub(super) fn cluster(addresses: Vec<Value>) -> Value {
    let group = |(priority, address)| {
        let mut group = json!({"lb_endpoints": [{"endpoint": {"address": address}}]});
        if priority > 0 {
            group["priority"] = json!(priority);
        }
        group
    };
    let groups = Vec::from_iter(addresses.iter().enumerate().map(group));
    let options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
    let mut cluster = json!({
        "name": CLUSTER,
        "type": "STATIC",
        "connect_timeout": "5s",
        "load_assignment": {
            "cluster_name": CLUSTER,
            "endpoints": groups,
        },
        "typed_extension_protocol_options": {options: {
            "@type": format!("type.googleapis.com/{options}"),
            "explicit_http_config": {"http2_protocol_options": {
                // Without pings, a half-open link would serve old rules for hours.
                "connection_keepalive": {"interval": "30s", "timeout": "5s"},
            }},
        }},
    });
    if addresses.len() > 1 {
        cluster["outlier_detection"] = breaker(1);
    }
    cluster
}
