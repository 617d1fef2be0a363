//! The command line, which the Helm chart fills in.

use std::net::SocketAddr;

use clap::{Args, Parser, Subcommand};
use redan_config::address::Endpoint;
use redan_translate::export::istio::TrustedProxy;
use redan_translate::export::managed::Installation;

/// Serves WafPolicies and CachePolicies to the proxies of Istio and Envoy Gateway.
#[derive(Parser)]
#[command(name = "redan-controller", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Wait for the Lease, and then enforce the policies
    Run(Box<Options>),
    /// Stop the controller, and remove all that it made
    Uninstall(Home),
}

#[derive(Args)]
pub struct Home {
    /// The namespace of the controller's pods, its Lease and its CA
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// This pod's name
    #[arg(long, env = "POD_NAME")]
    pub pod: String,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub home: Home,
    /// The controller's own image, from which proxies mount the modules
    #[arg(long)]
    image: String,
    /// The Secret with which proxies pull it, in each of their namespaces
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,
    /// Where proxies find the leader
    #[arg(long, value_name = "HOST:PORT", value_parser = Endpoint::parse)]
    server: Endpoint,
    /// Where proxies get their mounts
    #[arg(long, value_name = "DIR", default_value = "/var/lib/redan")]
    mount_path: String,
    /// For sidecars: the networks or SPIFFE identities of proxies, other than Istio's gateways,
    /// whose X-Forwarded-For names the client
    #[arg(long, value_name = "PROXY", value_parser = TrustedProxy::parse)]
    trusted_proxy: Vec<TrustedProxy>,
    /// Where Envoy Gateway runs its proxies, if not beside each Gateway
    #[arg(long, value_name = "NAME", default_value = "envoy-gateway-system")]
    pub envoy_gateway_namespace: String,
    /// How long a proxy's certificate is valid. It is renewed after two thirds of that
    #[arg(long, value_name = "SECONDS", default_value_t = 365 * 86_400)]
    #[arg(value_parser = clap::value_parser!(u32).range(10..=1000 * 86_400))]
    pub certificate_secs: u32,
    /// How long proxies stay wired after their last policy has gone, as wiring restarts them
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pub unwire_after_secs: u64,
    /// The xDS port, which asks for mutual TLS
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:18000")]
    pub xds: SocketAddr,
    /// The port on which the API server asks about new listeners. Firewalls let it reach this one
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:10250")]
    pub webhook: SocketAddr,
    /// The port for /healthz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:9090")]
    pub metrics: SocketAddr,
    /// The admin port, on loopback, for `kubectl port-forward`
    #[arg(long, value_name = "PORT", default_value_t = 9900)]
    pub admin_port: u16,
}

impl Options {
    pub fn installation(&self) -> Installation {
        Installation {
            image: self.image.clone(),
            pull_secret: self.pull_secret.clone(),
            server: self.server.clone(),
            folder: self.mount_path.clone(),
            trusted_proxies: self.trusted_proxy.clone(),
        }
    }
}
