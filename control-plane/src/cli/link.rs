//! The flags that tell an Envoy how to reach `redan serve`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use redan_config::DEFAULT_XDS;
use redan_config::address::{Endpoint, parse_host};
use redan_config::ports::Identity;
use redan_translate::link::{Link, LinkTls};

#[derive(Args)]
pub struct LinkArgs {
    /// Where the Envoy finds `redan serve`; repeat it for replicas, the preferred one first [default: `listen` in [xds], or 127.0.0.1:18000]
    #[arg(long, value_name = "HOST:PORT", value_parser = Endpoint::parse)]
    xds: Vec<Endpoint>,
    /// The Envoy's client certificate, as a path on its machine
    #[arg(long, value_name = "FILE", requires_all = ["xds_key", "xds_ca"])]
    xds_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "xds_cert")]
    xds_key: Option<PathBuf>,
    /// The CA that signed the xDS port's certificate
    #[arg(long, value_name = "FILE", requires = "xds_cert")]
    xds_ca: Option<PathBuf>,
    /// The DNS name, address or URI in the xDS port's certificate [default: the host in --xds]
    #[arg(long, value_name = "NAME", requires = "xds_cert", value_parser = parse_server_name)]
    xds_server_name: Option<String>,
    /// Write two SDS files here, through which the Envoy follows renewed certificates
    #[arg(long, value_name = "DIR", requires = "xds_cert")]
    xds_sds_dir: Option<PathBuf>,
}

impl LinkArgs {
    /// `config` is the file that `redan serve` runs with. Writes the SDS files, if asked to.
    pub fn resolve(self, config: Option<&Path>) -> anyhow::Result<Link> {
        let file = config.map(redan_config::load_ports).transpose()?;
        let listen = file.as_ref().and_then(|(process, _)| process.xds);
        let mut endpoints = self.xds;
        if endpoints.is_empty() {
            endpoints.push(listen.unwrap_or(DEFAULT_XDS).into());
        }
        let remote = endpoints.iter().find(|endpoint| !endpoint.is_loopback());
        let endpoint = remote.unwrap_or(&endpoints[0]);
        let serves_tls = file.map(|(_, files)| files.xds.pair.is_some());
        let (Some(cert), Some(key), Some(ca)) = (self.xds_cert, self.xds_key, self.xds_ca) else {
            ensure!(
                serves_tls != Some(true) && endpoint.is_loopback(),
                "xDS on {endpoint} needs mutual TLS; give --xds-cert, --xds-key and --xds-ca"
            );
            return Ok(Link {
                endpoints,
                tls: None,
            });
        };
        ensure!(
            serves_tls != Some(false),
            "--xds-cert needs `cert_path`, `key_path` and `client_ca_path` in [xds]"
        );
        ensure!(
            self.xds_server_name.is_some() || endpoints.iter().all(|e| e.host == endpoint.host),
            "give the name that all replicas' certificates have with --xds-server-name"
        );
        let tls = LinkTls {
            cert,
            key,
            ca,
            server_name: (self.xds_server_name).unwrap_or(endpoint.host.to_str().into_owned()),
            sds_dir: self.xds_sds_dir,
        };
        for (path, content) in tls.sds_files() {
            (path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| fs::write(&path, format!("{content:#}\n")))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Link {
            endpoints,
            tls: Some(tls),
        })
    }
}

pub(super) fn parse_server_name(text: &str) -> Result<String, String> {
    match text.trim() {
        uri if uri.contains("://") => Ok(Identity::parse(uri)?.to_string()),
        host => Ok(parse_host(host)?.to_str().into_owned()),
    }
}
