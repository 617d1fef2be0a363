//! What the running process knows beyond the file.

mod records;
pub mod tickets;

use std::collections::BTreeMap;

pub use records::Records;

use crate::config::Certificate;
use crate::{acme, oidc};

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Learned {
    /// One for each certificate that `[acme]` asks for.
    pub certificates: Vec<Certificate>,
    /// What is known about each of those, in the same order.
    pub standings: Vec<acme::Standing>,
    /// The answer to each open challenge, by its token.
    pub challenges: BTreeMap<String, String>,
    /// 80 bytes each. The first encrypts, and all decrypt.
    pub ticket_keys: Vec<Vec<u8>>,
    pub providers: oidc::Providers,
}
