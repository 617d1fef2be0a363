//! `[tls]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    /// The default certificate, for names that no other has: a PEM chain with the server's
    /// certificate first.
    pub cert_path: Option<PathBuf>,
    /// Its unencrypted PEM key: RSA of 2048 to 4096 bits, P-256 or P-384.
    pub key_path: Option<PathBuf>,
    /// More certificates. Each is served for the names that it contains.
    pub certificates: Vec<Pair>,
    /// The oldest version of TLS that clients may use. Default: `"1.3"`.
    pub min_version: TlsVersion,
    /// Lets returning clients resume their session, which saves most of a handshake. Default:
    /// `true`.
    pub session_tickets: Option<bool>,
    /// Lets returning HTTP/3 clients send requests with the handshake (0-RTT). Unsafe methods
    /// among them get 425. Default: `true`.
    pub early_data: Option<bool>,
    /// The PEM roots that clients' certificates must chain to. Default: clients are not asked for one.
    pub client_ca_path: Option<PathBuf>,
    /// Whether clients must present a certificate. Needs `client_ca_path`. Default: `"required"`.
    pub client_auth: Option<ClientAuth>,
    /// PEM revocation lists, one from each CA that signs clients' certificates. Default: none.
    pub client_crl_path: Option<PathBuf>,
}

impl Tls {
    /// Every private key that the table names.
    pub fn key_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let listed = self.certificates.iter().map(|pair| &pair.key_path);
        self.key_path.iter().chain(listed)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum TlsVersion {
    #[serde(rename = "1.2")]
    V1_2,
    #[default]
    #[serde(rename = "1.3")]
    V1_3,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientAuth {
    Optional,
    #[default]
    Required,
}

/// A chain and its key.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pair {
    /// The PEM chain, with the server's certificate first.
    pub cert_path: PathBuf,
    /// Its unencrypted PEM key: RSA of 2048 to 4096 bits, P-256 or P-384.
    pub key_path: PathBuf,
}
