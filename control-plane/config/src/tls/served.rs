//! The certificates that clients are shown.

use std::collections::BTreeSet;
use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{GeneralName, X509Certificate, parse_x509_certificate};

use super::pem::{Certificate, load_pair};
use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::{Inputs, schema};

/// The extension that demands a stapled OCSP response (RFC 7633).
const MUST_STAPLE: &str = "1.3.6.1.5.5.7.1.24";

/// A name and a kind of key. Envoy serves the first certificate that has both.
type NameAndKeyType = (String, String);

pub(super) fn load(
    table: &schema::Tls,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<Vec<Certificate>, Fault> {
    let default = default_pair(table)?.map(|pair| (KeyPath(at!["tls"]), pair));
    let listed = (table.certificates.iter().cloned().enumerate())
        .map(|(index, pair)| (KeyPath(at!["tls", "certificates", index]), pair));
    let (mut certificates, mut claimed) = (Vec::new(), BTreeSet::new());
    for (place, pair) in default.into_iter().chain(listed) {
        let certificate = load_pair(&place, &pair, folder, inputs)?;
        inspect(&certificate, &place, &mut claimed, warnings)?;
        certificates.push(certificate);
    }
    Ok(certificates)
}

fn default_pair(table: &schema::Tls) -> Result<Option<schema::Pair>, Fault> {
    let needs = |key, other| {
        Err(Fault::new(
            at!["tls", key],
            format!("`{key}` needs `{other}`"),
        ))
    };
    match (table.cert_path.clone(), table.key_path.clone()) {
        (Some(cert_path), Some(key_path)) => Ok(Some(schema::Pair {
            cert_path,
            key_path,
        })),
        (Some(_), None) => needs("cert_path", "key_path"),
        (None, Some(_)) => needs("key_path", "cert_path"),
        (None, None) => Ok(None),
    }
}

fn inspect(
    certificate: &Certificate,
    place: &KeyPath,
    claimed: &mut BTreeSet<NameAndKeyType>,
    warnings: &mut Vec<Fault>,
) -> Result<(), Fault> {
    let fault = |message: &str| place.fault("cert_path", message);
    let der = CertificateDer::from_pem_slice(certificate.chain.as_bytes()).ok();
    let leaf = der
        .as_ref()
        .and_then(|der| parse_x509_certificate(der).ok());
    let (_, leaf) = leaf.ok_or_else(|| fault("the certificate is damaged"))?;

    if (leaf.extensions().iter()).any(|extension| extension.oid.to_id_string() == MUST_STAPLE) {
        let message = "the certificate demands OCSP stapling, which Redan does not do";
        return Err(fault(message).help("have it issued without Must-Staple"));
    }
    let names = names(&leaf).ok_or_else(|| {
        fault("the certificate has neither a common name nor a subject alternative name")
    })?;
    if !leaf.validity().is_valid() {
        let (from, to) = (leaf.validity().not_before, leaf.validity().not_after);
        let message = format!("clients will refuse a certificate valid from {from} to {to}");
        warnings.push(fault(&message));
    }
    let algorithm = &leaf.public_key().algorithm;
    let curve = algorithm.parameters().map(|curve| curve.data);
    let kind = format!("{} {curve:?}", algorithm.algorithm);
    let before = claimed.len();
    claimed.extend(names.into_iter().map(|name| (name, kind.clone())));
    if before > 0 && claimed.len() == before {
        let message = "the certificate adds no DNS name to the earlier ones with its kind of key";
        warnings.push(fault(message).help("the first certificate for a name is the one served"));
    }
    Ok(())
}

impl Certificate {
    /// What Envoy compares with SNI, in lower case.
    pub fn server_names(&self) -> Vec<String> {
        let der = CertificateDer::from_pem_slice(self.chain.as_bytes()).ok();
        let leaf = der
            .as_ref()
            .and_then(|der| parse_x509_certificate(der).ok());
        leaf.and_then(|(_, leaf)| names(&leaf)).unwrap_or_default()
    }
}

/// What Envoy compares with SNI, or `None` for a certificate that it refuses as nameless.
fn names(leaf: &X509Certificate<'_>) -> Option<Vec<String>> {
    let common = leaf.subject().iter_common_name().next();
    let Ok(Some(alternatives)) = leaf.subject_alternative_name() else {
        return common.map(|name| name.as_str().into_iter().map(str::to_lowercase).collect());
    };
    let (mut names, mut is_named) = (Vec::new(), common.is_some());
    for name in &alternatives.value.general_names {
        match name {
            GeneralName::DNSName(name) => names.push(name.to_lowercase()),
            GeneralName::IPAddress(_) | GeneralName::URI(_) => {}
            _ => continue,
        }
        is_named = true;
    }
    is_named.then_some(names)
}
