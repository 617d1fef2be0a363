//! A certificate as the CA issued it, and as it is stored.

use anyhow::{Context, anyhow, ensure};
use rcgen::{KeyPair, PublicKeyData};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use x509_parser::extensions::GeneralName;

use super::Records;
use super::renewal::Validity;
use crate::store::{Record, Unreadable};

/// The chain and its key are one record, so that a crash cannot part them.
#[derive(Serialize, Deserialize)]
pub struct Issued {
    #[serde(flatten)]
    pub term: Validity,
    pub(super) chain: String,
    pub(super) key: String,
}

impl Record for Issued {
    const KIND: &str = "acme/certificates";
    const VERSION: u32 = 1;
}

impl Issued {
    /// Checks what Envoy would refuse only after it was published, or a client after that.
    pub fn new(directory: &str, domain: &str, chain: String, key: String) -> anyhow::Result<Self> {
        let ders: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
        let ders = ders.ok().context("the chain is not PEM")?;
        let parsed = ders
            .iter()
            .map(|der| x509_parser::parse_x509_certificate(der).ok());
        let parsed: Vec<_> = parsed
            .collect::<Option<_>>()
            .context("the chain is damaged")?;
        let (_, leaf) = parsed.first().context("the chain is empty")?;
        let pair = KeyPair::from_pem(&key).ok().context("the key is damaged")?;
        let public = &*leaf.public_key().subject_public_key.data;
        ensure!(
            public == pair.der_bytes(),
            "the certificate is for another key"
        );
        let names = leaf.subject_alternative_name()?;
        let is_ours = |name: &GeneralName<'_>| matches!(name, GeneralName::DNSName(n) if n.eq_ignore_ascii_case(domain));
        ensure!(
            names.is_some_and(|names| names.value.general_names.iter().any(is_ours)),
            "the certificate is for another name"
        );
        let term = Validity {
            directory: directory.to_owned(),
            not_before: leaf.validity().not_before.timestamp().try_into()?,
            not_after: leaf.validity().not_after.timestamp().try_into()?,
        };
        Ok(Self { term, chain, key })
    }

    /// A damaged one counts as none, so that it is replaced.
    pub fn load(store: &Records, domain: &str) -> anyhow::Result<Option<Self>> {
        let damage = match store.read::<Self>(domain) {
            Ok(None) => return Ok(None),
            Ok(Some(read)) => match Self::new(&read.term.directory, domain, read.chain, read.key) {
                Ok(issued) => return Ok(Some(issued)),
                Err(error) => error.to_string(),
            },
            Err(Unreadable::Damaged(cause)) => cause,
            Err(Unreadable::Foreign(cause)) => return Err(anyhow!(cause)),
        };
        tracing::warn!("the stored certificate for {domain} is of no use: {damage}");
        Ok(None)
    }
}
