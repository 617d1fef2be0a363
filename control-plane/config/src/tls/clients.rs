//! Which client certificates are accepted.

use std::path::Path;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use x509_parser::prelude::{ASN1Time, parse_x509_certificate, parse_x509_crl};

use super::{ClientAuth, pem};
use crate::diagnostic::{Fault, at};
use crate::{Inputs, schema};

pub struct Clients {
    pub auth: ClientAuth,
    /// PEM.
    pub roots: String,
    /// PEM revocation lists.
    pub revoked: Option<String>,
    /// One of the lists is a root's own, and so may revoke an intermediate CA.
    pub revokes_authorities: bool,
}

impl Clients {
    pub(super) fn load(
        table: &schema::Tls,
        folder: &Path,
        inputs: &mut Inputs,
        warnings: &mut Vec<Fault>,
    ) -> Result<Option<Self>, Fault> {
        let Some(ca_path) = &table.client_ca_path else {
            let stray = (table.client_auth.map(|_| "client_auth"))
                .or(table.client_crl_path.as_ref().map(|_| "client_crl_path"));
            let needs_ca = |key| fault(key, format!("`{key}` needs `client_ca_path`"));
            return stray.map_or(Ok(None), |key| Err(needs_ca(key)));
        };
        let roots = pem::read_roots(&folder.join(ca_path), inputs);
        let roots = roots.map_err(|cause| fault("client_ca_path", cause))?;
        if roots.contains("PRIVATE KEY-----") {
            // Unlike the secrets, a listener is shown in full by Envoy's configuration dump.
            let message = "the file holds a private key, which would be sent to every Envoy";
            return Err(fault("client_ca_path", message.to_owned()).help("keep only certificates"));
        }
        let revoked = (table.client_crl_path.as_ref())
            .map(|path| read_lists(&folder.join(path), inputs, warnings))
            .transpose()
            .map_err(|cause| fault("client_crl_path", cause))?;
        Ok(Some(Self {
            auth: table.client_auth.unwrap_or_default(),
            revokes_authorities: revoked
                .as_ref()
                .is_some_and(|lists| has_roots_list(&roots, lists)),
            roots,
            revoked,
        }))
    }
}

fn read_lists(
    path: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<String, String> {
    let text = pem::read(path, inputs)?;
    let path = path.display();
    let damaged = || format!("{path} holds a revocation list that is cut off or damaged");
    let lists: Vec<_> = CertificateRevocationListDer::pem_slice_iter(text.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| damaged())?;
    if lists.is_empty() {
        return Err(format!("{path} holds no PEM revocation list"));
    }
    for der in &lists {
        let (_, list) = parse_x509_crl(der).map_err(|_| damaged())?;
        if let Some(end) = list.next_update().filter(|end| *end < ASN1Time::now()) {
            let issuer = list.issuer();
            let message =
                format!("the list of {issuer} ended on {end}, so its clients are refused");
            warnings.push(fault("client_crl_path", message));
        }
    }
    Ok(text)
}

fn has_roots_list(roots: &str, lists: &str) -> bool {
    let lists = CertificateRevocationListDer::pem_slice_iter(lists.as_bytes()).flatten();
    let issuer = |der: CertificateRevocationListDer<'_>| {
        Some(parse_x509_crl(&der).ok()?.1.issuer().as_raw().to_vec())
    };
    let issuers = Vec::from_iter(lists.filter_map(issuer));
    (CertificateDer::pem_slice_iter(roots.as_bytes()).flatten()).any(|der| {
        parse_x509_certificate(&der).is_ok_and(|(_, ca)| {
            ca.subject() == ca.issuer() && issuers.iter().any(|name| name == ca.subject().as_raw())
        })
    })
}

fn fault(key: &str, message: String) -> Fault {
    Fault::new(at!["tls", key], message)
}
