//! What the running process knows beyond the file.

use std::collections::BTreeMap;

use redan_challenge::keys::Key;
use redan_config::Certificate;
use redan_config::gates::Auth;
use serde::Deserialize;

/// The part of a snapshot that comes from ACME, OpenID providers and our own random keys.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RuntimeState {
    /// One for each domain in `[acme]`, in that order.
    pub certificates: Vec<Certificate>,
    /// The answer to each open challenge, by its token.
    pub challenges: BTreeMap<String, String>,
    /// 80 bytes each. The first encrypts, and all decrypt.
    pub ticket_keys: Vec<Vec<u8>>,
    pub challenge_keys: Vec<Key>,
    pub providers: Providers,
}

/// The OpenID providers that have been discovered.
pub type Providers = BTreeMap<Issuer, Provider>;

/// With its roots, so that what one profile believes is not thereby believed by another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Issuer {
    pub url: String,
    pub roots: Option<String>,
}

impl Issuer {
    pub fn of(auth: &Auth) -> Self {
        Self {
            url: auth.issuer.clone(),
            roots: auth.roots.clone(),
        }
    }
}

/// A discovery document (OpenID Connect Discovery 1.0, section 3).
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Provider {
    pub issuer: String,
    pub jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub end_session_endpoint: Option<String>,
}
