//! PEM files. Envoy would refuse a bad pair only after it was published.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;
use sha2::{Digest, Sha256};

use crate::diagnostic::Fault;
use crate::key_path::KeyPath;
use crate::{Inputs, schema};

/// The digests of pairs that were found to match. Checking thousands of keys again would be most of
/// each reload.
static MATCHED: Mutex<BTreeSet<[u8; 32]>> = Mutex::new(BTreeSet::new());
const MAX_MATCHED: usize = 1 << 16;

/// A chain and its key, as PEM. It has no `Debug`, so that the key cannot reach a log.
#[derive(Clone, PartialEq, Eq)]
pub struct Certificate {
    pub chain: String,
    pub key: String,
}

pub fn load_pair(
    place: &KeyPath,
    tls: &schema::Pair,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Certificate, Fault> {
    let in_chain = |message: String| place.fault("cert_path", message);
    let in_key = |message: String| place.fault("key_path", message);
    let (chain_path, key_path) = (folder.join(&tls.cert_path), folder.join(&tls.key_path));

    let chain = read(&chain_path, inputs).map_err(in_chain)?;
    let leaf = first_certificate(&chain, &chain_path).map_err(in_chain)?;
    let key = read(&key_path, inputs).map_err(in_key)?;
    let digest = Sha256::new()
        .chain_update(Sha256::digest(&leaf))
        .chain_update(&key)
        .finalize();
    let matched = || MATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    if matched().contains(digest.as_slice()) {
        return Ok(Certificate { chain, key });
    }
    let public_key = public_key(&key, &key_path).map_err(in_key)?;
    // A search instead of a parse, since the parser refuses version 1 certificates and Envoy does not.
    if !leaf.windows(public_key.len()).any(|at| at == public_key) {
        return Err(in_key(format!(
            "the key in {} does not match the first certificate in {}",
            key_path.display(),
            chain_path.display()
        )));
    }
    let mut matched = matched();
    if matched.len() == MAX_MATCHED {
        matched.clear();
    }
    matched.insert(digest.into());
    Ok(Certificate { chain, key })
}

pub fn read_roots(path: &Path, inputs: &mut Inputs) -> Result<String, String> {
    let pem = read(path, inputs)?;
    first_certificate(&pem, path)?;
    Ok(pem)
}

pub(super) fn read(path: &Path, inputs: &mut Inputs) -> Result<String, String> {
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
