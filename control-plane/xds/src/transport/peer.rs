//! Who is at the other end of a connection.

use std::net::SocketAddr;
use std::sync::Arc;

use redan_config::ports::{Identity, IdentityPattern, Port};
use tonic::{Request, Status};

use super::refusals;

/// What a connection has proven. The connection ends if a new policy would judge it otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub(super) port: Port,
    pub(super) address: Option<SocketAddr>,
    /// From a verified certificate, sorted.
    pub(super) identities: Option<Arc<[Identity]>>,
    /// It is among `gateways` or `clients`, or the port asks for no proof.
    pub(super) privileged: bool,
}

impl Peer {
    /// An xDS client on the private socket.
    pub fn local() -> Self {
        Self {
            port: Port::Xds,
            address: None,
            identities: None,
            privileged: true,
        }
    }

    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        let peer = request.extensions().get().cloned();
        peer.ok_or_else(|| Status::unauthenticated("the connection has no known peer"))
    }

    /// An xDS client has none only on loopback without TLS, or on the private socket.
    pub fn identities(&self) -> Option<&[Identity]> {
        self.identities.as_deref()
    }

    pub fn matches(&self, patterns: &[IdentityPattern]) -> bool {
        let mut identities = self.identities().into_iter().flatten();
        identities.any(|identity| patterns.iter().any(|pattern| pattern.matches(identity)))
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// All its identities. Two peers with one name cannot be told apart.
    pub fn name(&self) -> Option<String> {
        let names: Vec<_> = self.identities()?.iter().map(Identity::to_string).collect();
        Some(names.join(", "))
    }

    pub fn is_privileged(&self) -> bool {
        self.privileged
    }

    /// ADS carries private keys.
    pub fn require_gateway(&self) -> Result<(), Status> {
        if self.privileged {
            return Ok(());
        }
        let name = self.name().unwrap_or_default();
        Err(self.refuse(&format!(
            "{name} is not among `gateways` in [xds], so it gets no ADS"
        )))
    }

    /// Logs the cause, and returns it for the client.
    pub fn refuse(&self, cause: &str) -> Status {
        self.log_refusal(cause);
        Status::permission_denied(cause)
    }

    pub fn log_refusal(&self, cause: &str) {
        refusals::log(self.port, self.address, cause);
    }
}
