//! `[tls]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert_path: PathBuf,
    pub key_path: PathBuf,
}

impl Tls {
    /// Every private key that the table names.
    pub fn key_paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.key_path].into_iter()
    }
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
