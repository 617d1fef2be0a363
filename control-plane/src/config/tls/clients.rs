//! Which client certificates are accepted.

use std::path::Path;

use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{ASN1Time, parse_x509_crl};

use super::{ClientAuth, pem};
use crate::config::diagnostic::{Fault, at};
use crate::config::{Inputs, schema};

pub struct Clients {
    pub auth: ClientAuth,
    /// PEM.
    pub roots: String,
    /// PEM revocation lists.
    pub revoked: Option<String>,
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
            .transpose();
        Ok(Some(Self {
            auth: table.client_auth.unwrap_or_default(),
            roots,
            revoked: revoked.map_err(|cause| fault("client_crl_path", cause))?,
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

fn fault(key: &str, message: String) -> Fault {
    Fault::new(at!["tls", key], message)
}
