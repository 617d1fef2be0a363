//! The link from a proxy to `redan serve`, over which its filters get their rules.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Args;
use redan_config::address::Endpoint;
use serde_json::{Value, json};

use super::{Filter, Settings, from_file, wasm};
use crate::link::{self, Link, LinkTls};
use crate::{BAN_FILTERS, SCORES, bans, clients, events};

#[derive(Args)]
pub struct Live {
    /// Take the rules from `redan serve` at this address; the file's are for a start without it
    #[arg(long, value_name = "HOST:PORT", value_parser = Endpoint::parse)]
    live: Option<Endpoint>,
    /// The folder in which the proxy finds its tls.crt and tls.key, and the server's ca.crt
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/etc/redan/tls",
        requires = "live"
    )]
    tls_dir: String,
    /// Connect without TLS, which only a loopback address allows
    #[arg(long, requires = "live", conflicts_with = "tls_dir")]
    plaintext: bool,
}

pub struct Wiring {
    /// Envoy takes a config source's cluster from the bootstrap only.
    pub cluster: Value,
    pub sds_files: Vec<(PathBuf, Value)>,
    pub tls_folder: Option<String>,
    endpoint: Endpoint,
    /// The `GrpcService` that leads to `redan serve`.
    pub service: Value,
}

impl Live {
    pub fn wiring(&self) -> anyhow::Result<Option<Wiring>> {
        let Some(endpoint) = self.live.clone() else {
            return Ok(None);
        };
        ensure!(
            endpoint.is_loopback() || !self.plaintext,
            "--plaintext needs a loopback address: elsewhere, `redan serve` asks for mutual TLS"
        );
        let tls_folder = (!self.plaintext).then(|| self.tls_dir.clone());
        Ok(Some(Wiring::new(endpoint, tls_folder, None)))
    }
}

impl Wiring {
    /// With `sds_dir`, Envoy follows renewed certificates.
    pub fn new(endpoint: Endpoint, tls_folder: Option<String>, sds_dir: Option<&str>) -> Self {
        let tls = tls_folder.as_ref().map(Path::new).map(|folder| LinkTls {
            cert: folder.join("tls.crt"),
            key: folder.join("tls.key"),
            ca: folder.join("ca.crt"),
            server_name: endpoint.host.to_str().into_owned(),
            sds_dir: sds_dir.map(Into::into),
        });
        let link = Link {
            endpoints: vec![endpoint.clone()],
            tls,
        };
        let service = json!({"envoy_grpc": {
            "cluster_name": link::CLUSTER,
            // By default, Envoy waits up to 30 s before it finds a restarted control plane.
            "retry_policy": {"retry_back_off": {"base_interval": "0.250s", "max_interval": "3s"}},
        }});
        Self {
            cluster: link.cluster(),
            sds_files: link.tls.map(|tls| tls.sds_files()).unwrap_or_default(),
            tls_folder,
            endpoint,
            service,
        }
    }

    /// For a proxy whose bootstrap is not ours to change. Envoy's other gRPC client needs no cluster.
    pub fn without_cluster(self) -> Self {
        let number = |value: i32| json!({"int_value": value});
        let mut client = json!({
            "target_uri": format!("dns:///{}", self.endpoint),
            "stat_prefix": link::CLUSTER,
            "channel_args": {"args": {
                // The default is 4 MiB, which a module and its rules can exceed.
                "grpc.max_receive_message_length": number(i32::MAX),
                "grpc.max_reconnect_backoff_ms": number(3000),
                // A stream that failed would make Envoy wait up to 30 s before the next.
                "grpc.service_config": {"string_value": r#"{"methodConfig":[{"name":[{}],"waitForReady":true}]}"#},
                // Without pings, a half-open link would serve old rules for hours.
                "grpc.keepalive_time_ms": number(30_000),
                "grpc.keepalive_timeout_ms": number(5000),
                "grpc.http2.max_pings_without_data": number(0),
            }},
        });
        if let Some(folder) = &self.tls_folder {
            let file = |name| json!({"filename": Path::new(folder).join(name)});
            client["channel_credentials"] = json!({"ssl_credentials": {
                "root_certs": file("ca.crt"),
                "cert_chain": file("tls.crt"),
                "private_key": file("tls.key"),
            }});
        }
        Self {
            service: json!({"google_grpc": client}),
            ..self
        }
    }

    /// An entry of `http_filters`. `module` is the path of the module on the proxy.
    pub fn http_filter(&self, settings: &Settings, filter: Filter, module: &str) -> Value {
        let default = from_file(settings, filter, module);
        self.discovered(filter.envoy_name(), default)
    }

    /// The entries that go before the WAF: bans, and scores if the file keeps them.
    pub fn client_filters(&self, settings: &Settings) -> Vec<Value> {
        let bans = BAN_FILTERS.map(|name| {
            let mut entry = self.discovered(name, wasm::nothing());
            entry["config_discovery"]["type_urls"] = json!(bans::type_urls());
            entry
        });
        let scores = (settings.has_scores).then(|| self.discovered(SCORES, clients::no_scores()));
        bans.into_iter().chain(scores).collect()
    }

    /// The entry of `access_log` through which the node reports, if the file wants reports.
    pub fn logger(&self, settings: &Settings) -> Option<Value> {
        (settings.wants_reports || settings.keeps_events)
            .then(|| events::foreign_logger(&self.service))
    }

    pub fn discovered(&self, name: &str, default: Value) -> Value {
        json!({
            "name": name,
            "config_discovery": {
                "config_source": {
                    "resource_api_version": "V3",
                    // A new listener waits this long for current rules, then takes the default.
                    "initial_fetch_timeout": "5s",
                    "api_config_source": {
                        "api_type": "GRPC",
                        "transport_api_version": "V3",
                        "grpc_services": [self.service],
                    },
                },
                "type_urls": [default["@type"]],
                "default_config": default,
            },
        })
    }
}
