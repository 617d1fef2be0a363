//! `redan auto`: one application behind the balanced WAF.

use std::net::SocketAddr;

use anyhow::{anyhow, ensure};
use clap::Args;
use redan_config::address::parse_listen_address;
use redan_config::{Config, Host};

use super::{Envoy, Logging};
use crate::daemon::{Daemon, Start};

#[derive(Args)]
pub struct Auto {
    /// The application: `:3000`, `host:port` or a URL
    #[arg(long, value_name = "ADDRESS")]
    upstream: String,
    /// Where to take HTTP requests; `:8080` means every interface
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = parse_listen_address)]
    listen: SocketAddr,
    /// The admin address [default: 127.0.0.1:9900]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_listen_address)]
    admin: Option<SocketAddr>,
    #[command(flatten)]
    envoy: Envoy,
    #[command(flatten)]
    logging: Logging,
}

impl Auto {
    pub async fn run(self) -> anyhow::Result<()> {
        let (upstream, listen) = (self.upstream, self.listen.to_string());
        let mut file = toml::toml! {
            [server]
            listen_http = listen
            [upstreams]
            app = upstream
            [waf_profile.default]
            mode = "balanced"
            [[route]]
            path = "/{*rest}"
            upstream = "app"
            waf_profile = "default"
        };
        if let Some(admin) = self.admin.map(|address| address.to_string()) {
            file.extend(toml::toml! { admin = { listen = admin } });
        }
        let config = Config::from_text(&file.to_string());
        let config = config.map_err(|fault| anyhow!("{}", fault.message()))?;

        let mut endpoints = config.upstreams.values().flat_map(|u| &u.endpoints);
        let loops = endpoints.any(|endpoint| {
            let local = match &endpoint.host {
                Host::Address(address) => address.is_loopback(),
                Host::Name(name) => name == "localhost",
            };
            local && endpoint.port == self.listen.port()
        });
        ensure!(
            !loops,
            "the application has port {}; give Redan another with --listen",
            self.listen.port()
        );
        Daemon::without_file(config)
            .run(self.envoy.find()?, Start::Fresh, || ())
            .await
    }
}
