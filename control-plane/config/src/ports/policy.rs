//! One port's rules for who may use it.

use std::fmt;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};

use super::{IdentityPattern, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Xds,
    Admin,
}

/// Who may use the xDS or the admin port. A reload replaces it, also for open connections.
#[derive(Clone)]
pub struct PortPolicy {
    pub port: Port,
    pub tls: Option<Tls>,
    pub token: Option<Token>,
    /// `gateways` or `clients`.
    pub privileged: Vec<IdentityPattern>,
}

#[derive(Clone)]
pub struct Tls {
    pub config: Arc<ServerConfig>,
    clients: Option<Arc<dyn ClientCertVerifier>>,
}

impl Tls {
    pub fn new(
        port: Port,
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
        client_roots: Option<RootCertStore>,
    ) -> anyhow::Result<Self> {
        let clients = client_roots.map(|roots| {
            let verifier = WebPkiClientVerifier::builder_with_provider(
                roots.into(),
                crate::crypto::provider(),
            );
            match port {
                Port::Xds => verifier.build(),
                // Probes have no certificate.
                Port::Admin => verifier.allow_unauthenticated().build(),
            }
        });
        let clients = clients.transpose()?;
        let verifier = (clients.clone()).unwrap_or_else(WebPkiClientVerifier::no_client_auth);
        let mut config = ServerConfig::builder_with_provider(crate::crypto::provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)?;
        config.alpn_protocols = match port {
            Port::Xds => vec![b"h2".into()],
            Port::Admin => vec![b"http/1.1".into()],
        };
        // A resumed session would stand on the old certificate of a client that has a new one.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        let config = config.into();
        Ok(Self { config, clients })
    }
}

impl PortPolicy {
    /// Whether it asks for no proof, which is safe only on loopback.
    pub fn is_open(&self) -> bool {
        self.token.is_none() && self.verifier().is_none()
    }

    /// Present if the port takes client certificates.
    pub fn verifier(&self) -> Option<&dyn ClientCertVerifier> {
        self.tls.as_ref()?.clients.as_deref()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Xds => "xDS",
            Self::Admin => "admin",
        })
    }
}
