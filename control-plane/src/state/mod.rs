//! What the running process knows beyond the file.

use crate::config::Certificate;
use crate::oidc;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Learned {
    /// One for each certificate that `[acme]` asks for.
    pub certificates: Vec<Certificate>,
    /// 80 bytes each. The first encrypts, and all decrypt.
    pub ticket_keys: Vec<Vec<u8>>,
    pub providers: oidc::Providers,
}
