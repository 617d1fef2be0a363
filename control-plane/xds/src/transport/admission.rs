//! Decides what a client is, from its certificate and the port's policy.

use std::net::SocketAddr;

use redan_config::ports::{Identity, PortPolicy};
use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::extensions::GeneralName;

use super::Peer;

/// What a client showed when it connected.
pub(super) enum Proof {
    Plaintext,
    /// The chain is empty if it sent no certificate.
    Tls(Vec<CertificateDer<'static>>),
}

/// What the client is under the policy, at this time.
pub fn admit(policy: &PortPolicy, address: SocketAddr, proof: &Proof) -> Result<Peer, String> {
    let chain = match (proof, &policy.tls) {
        (Proof::Plaintext, None) => &[],
        (Proof::Tls(chain), Some(_)) => chain.as_slice(),
        _ => return Err("TLS was switched on or off".to_owned()),
    };
    let identities = match (policy.verifier(), chain.split_first()) {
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
        port: policy.port,
        address: Some(address),
        identities,
        privileged: false,
    };
    peer.privileged = policy.is_open() || peer.matches(&policy.privileged);
    Ok(peer)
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
