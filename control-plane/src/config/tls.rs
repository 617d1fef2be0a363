//! `[tls]`, and other PEM files. Envoy would refuse a bad pair only after it was published.

use std::path::Path;

use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;

use super::diagnostic::{Fault, at};
use super::{Inputs, schema};

pub struct Tls {
    pub certificate: Certificate,
}

/// A chain and its key, as PEM. It has no `Debug`, so that the key cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Certificate {
    pub chain: String,
    pub key: String,
}

pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<Option<Tls>, Fault> {
    match (&file.server.listen_https, &file.tls) {
        (Some(_), Some(tls)) => {
            let pair = schema::Pair {
                cert_path: tls.cert_path.clone(),
                key_path: tls.key_path.clone(),
            };
            let certificate = load_pair("tls", &pair, folder, inputs)?;
            Ok(Some(Tls { certificate }))
        }
        (Some(_), None) => Err(Fault::new(
            at!["server", "listen_https"],
            "`listen_https` needs a certificate",
        )
        .help("add [tls] with `cert_path` and `key_path`")),
        (None, Some(_)) => {
            let message = "[tls] has no effect without `listen_https` in [server]";
            warnings.push(Fault::new(at!["tls"], message));
            Ok(None)
        }
        (None, None) => Ok(None),
    }
}

pub(super) fn load_pair(
    table: &str,
    tls: &schema::Pair,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Certificate, Fault> {
    let in_chain = |message: String| Fault::new(at![table, "cert_path"], message);
    let in_key = |message: String| Fault::new(at![table, "key_path"], message);
    let (chain_path, key_path) = (folder.join(&tls.cert_path), folder.join(&tls.key_path));

    let chain = read(&chain_path, inputs).map_err(in_chain)?;
    let leaf = first_certificate(&chain, &chain_path).map_err(in_chain)?;
    let key = read(&key_path, inputs).map_err(in_key)?;
    let public_key = public_key(&key, &key_path).map_err(in_key)?;
    // A search instead of a parse, since the parser refuses version 1 certificates and Envoy does not.
    if !leaf.windows(public_key.len()).any(|at| at == public_key) {
        return Err(in_key(format!(
            "the key in {} does not match the first certificate in {}",
            key_path.display(),
            chain_path.display()
        )));
    }
    Ok(Certificate { chain, key })
}

pub(super) fn read_roots(path: &Path, inputs: &mut Inputs) -> Result<String, String> {
    let pem = read(path, inputs)?;
    first_certificate(&pem, path)?;
    Ok(pem)
}

fn read(path: &Path, inputs: &mut Inputs) -> Result<String, String> {
    let text = inputs.read(path);
    text.map_err(|error| format!("cannot read {} as PEM text: {error}", path.display()))
}

/// Checks every certificate in the file. The PEM parser's own errors are not shown: they quote it.
fn first_certificate(pem: &str, path: &Path) -> Result<CertificateDer<'static>, String> {
    let path = path.display();
    let damaged = || format!("{path} holds a certificate that is cut off or damaged");
    let chain: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| damaged())?;
    let bad_encoding = rustls::Error::from(rustls::CertificateError::BadEncoding);
    if (chain.iter()).any(|der| ParsedCertificate::try_from(der).is_err_and(|e| e == bad_encoding))
    {
        return Err(damaged());
    }
    let first = chain.into_iter().next();
    first.ok_or_else(|| format!("{path} holds no PEM certificate"))
}

fn public_key(pem: &str, path: &Path) -> Result<Vec<u8>, String> {
    let path = path.display();
    let der = PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| format!("{path} holds no complete, unencrypted PEM private key"))?;
    let key = any_supported_type(&der).ok();
    key.filter(|key| key.algorithm() != rustls::SignatureAlgorithm::ED25519)
        .and_then(|key| Some(key.public_key()?.to_vec()))
        .ok_or_else(|| {
            format!("the key in {path} must be RSA of 2048 to 4096 bits, P-256 or P-384")
        })
}
