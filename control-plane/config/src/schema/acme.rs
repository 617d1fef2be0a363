//! `[acme]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acme {
    /// The DNS names to get certificates for, one each. Each must reach `listen_http` on port 80.
    pub domains: Vec<String>,
    /// Must be `true`, to accept the CA's terms of service.
    #[serde(default)]
    pub agree_to_terms: bool,
    /// An email address at which the CA can reach you. Default: none.
    pub contact: Option<String>,
    /// The HTTPS URL of the CA's ACME directory. Default: Let's Encrypt's.
    pub directory: Option<String>,
    /// The PEM roots that verify a private directory's own certificate. Default: the system's.
    pub ca_path: Option<PathBuf>,
}
