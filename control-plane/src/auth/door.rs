//! One port's rules for who may use it.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{CertificateError, RootCertStore, ServerConfig};
use x509_parser::extensions::GeneralName;

use super::{Identity, IdentityPattern, Peer, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Xds,
    Admin,
}

#[derive(Clone)]
pub struct Door {
    pub port: Port,
    pub tls: Option<Tls>,
    pub token: Option<Token>,
    /// `gateways` or `clients`.
    pub privileged: Vec<IdentityPattern>,
}

#[derive(Clone)]
pub struct Tls {
    pub(super) config: Arc<ServerConfig>,
    clients: Option<Arc<dyn ClientCertVerifier>>,
}

/// What a client showed when it connected.
pub(super) enum Proof {
    Plaintext,
    /// The chain is empty if it sent no certificate.
    Tls(Vec<CertificateDer<'static>>),
}

impl Tls {
    pub fn new(
        port: Port,
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
        client_roots: Option<RootCertStore>,
    ) -> anyhow::Result<Self> {
        let clients = client_roots.map(|roots| {
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), super::provider());
            match port {
                Port::Xds => verifier.build(),
                // Probes have no certificate.
                Port::Admin => verifier.allow_unauthenticated().build(),
            }
        });
        let clients = clients.transpose()?;
        let verifier = (clients.clone()).unwrap_or_else(WebPkiClientVerifier::no_client_auth);
        let mut config = ServerConfig::builder_with_provider(super::provider())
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

impl Door {
    /// Whether it asks for no proof, which is safe only on loopback.
    pub fn is_open(&self) -> bool {
        self.token.is_none() && self.verifier().is_none()
    }

    fn verifier(&self) -> Option<&dyn ClientCertVerifier> {
        self.tls.as_ref()?.clients.as_deref()
    }

    /// What the client is under these rules, at this time.
    pub(super) fn admit(&self, address: SocketAddr, proof: &Proof) -> Result<Peer, String> {
        let chain = match (proof, &self.tls) {
            (Proof::Plaintext, None) => &[],
            (Proof::Tls(chain), Some(_)) => chain.as_slice(),
            _ => return Err("TLS was switched on or off".to_owned()),
        };
        let identities = match (self.verifier(), chain.split_first()) {
            (Some(verifier), Some((leaf, intermediates))) => {
                let verified = verifier.verify_client_cert(leaf, intermediates, UnixTime::now());
                verified.map_err(|error| explain(&error))?;
                Some(identities(leaf)?.into())
            }
            (Some(verifier), None) if verifier.client_auth_mandatory() => {
                return Err(explain(&rustls::Error::NoCertificatesPresented));
            }
            _ => None,
        };
        let mut peer = Peer {
            port: self.port,
            address: Some(address),
            identities,
            privileged: false,
        };
        peer.privileged = self.is_open() || peer.matches(&self.privileged);
        Ok(peer)
    }
}

fn identities(leaf: &CertificateDer<'_>) -> Result<Vec<Identity>, String> {
    let (_, leaf) = x509_parser::parse_x509_certificate(leaf)
        .map_err(|_| "its certificate cannot be read".to_owned())?;
    let names = leaf.subject_alternative_name().ok().flatten();
    let mut identities: Vec<_> = (names.iter().flat_map(|names| &names.value.general_names))
        // A CA vouches for a name as its kind, so a DNS name that reads like a URI is neither.
        .filter_map(|name| match name {
            GeneralName::URI(uri) if uri.contains("://") => Identity::parse(uri).ok(),
            GeneralName::DNSName(dns) if !dns.contains("://") => Identity::parse(dns).ok(),
            _ => None,
        })
        .collect();
    if identities.is_empty() {
        let cause = "its certificate has no URI or DNS name among its subject alternative names; \
            a common name or a wildcard is no identity";
        return Err(cause.to_owned());
    }
    identities.sort();
    Ok(identities)
}

/// The same words for the same fault, so that the log can tell a repeat.
pub(super) fn explain(error: &rustls::Error) -> String {
    use CertificateError as C;
    use rustls::Error as E;
    let cause = match error {
        E::NoCertificatesPresented => "it sent no client certificate",
        E::InvalidCertificate(C::UnknownIssuer | C::BadSignature) => {
            "its certificate is not from a CA in `client_ca_path`"
        }
        E::InvalidCertificate(C::Expired | C::ExpiredContext { .. }) => {
            "its certificate has expired"
        }
        E::InvalidCertificate(C::NotValidYet | C::NotValidYetContext { .. }) => {
            "its certificate is not valid yet; compare the clocks"
        }
        E::InvalidCertificate(C::InvalidPurpose | C::InvalidPurposeContext { .. }) => {
            "its certificate is not for client authentication"
        }
        E::InvalidMessage(_) => "it does not speak TLS",
        E::AlertReceived(alert) => {
            return format!(
                "it broke off with {alert:?}; check the CA and the name that it expects of us"
            );
        }
        other => return other.to_string(),
    };
    cause.to_owned()
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Xds => "xDS",
            Self::Admin => "admin",
        })
    }
}
