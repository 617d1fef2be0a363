//! `[admin]`, `[xds]` and `[nodes]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// The address. Off loopback it needs a token or client certificates. A change needs a restart.
    /// Default: `127.0.0.1:9900`, or a free port if that is taken.
    pub listen: Option<String>,
    /// A file with a bearer token of at least 24 characters.
    pub token_path: Option<PathBuf>,
    /// A PEM chain. The port then speaks HTTPS only.
    pub cert_path: Option<PathBuf>,
    /// The key of `cert_path`.
    pub key_path: Option<PathBuf>,
    /// The CAs of client certificates. Needs `cert_path` and `clients`.
    pub client_ca_path: Option<PathBuf>,
    /// The [identities](operate/fleet.md#identities) that need no token.
    pub clients: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Xds {
    /// The address. Off loopback it needs mutual TLS. The Envoy under `run` uses a private socket
    /// instead. A change needs a restart. Default: `127.0.0.1:18000` for `serve`, none for `run`.
    pub listen: Option<String>,
    /// A PEM chain, for mutual TLS. Needs `key_path` and `client_ca_path`.
    pub cert_path: Option<PathBuf>,
    /// The key of `cert_path`.
    pub key_path: Option<PathBuf>,
    /// The CAs of the Envoys' certificates.
    pub client_ca_path: Option<PathBuf>,
    /// The [identities](operate/fleet.md#identities) that get ADS, and with it the private keys.
    pub gateways: Vec<String>,
    /// The directory on the nodes that has [the modules](mesh/live-rules.md#smaller-updates).
    /// Default: they are sent over xDS.
    pub modules: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nodes {
    /// The [identities](operate/fleet.md#identities) of the group's Envoys.
    pub identities: Vec<String>,
}
