//! The certificates at hand: issued ones, and stand-ins for those still to come.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use rcgen::{
    CertificateParams, DistinguishedName, DnType, KeyPair, PKCS_ECDSA_P256_SHA256, PublicKeyData,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use x509_parser::extensions::GeneralName;

use super::standing::{Standing, Term};
use crate::config::{Certificate, Config};
use crate::state::{Learned, Records};
use crate::store::{Record, Store, Unreadable};

/// The chain and its key are one record, so that a crash cannot part them.
#[derive(Serialize, Deserialize)]
pub struct Issued {
    #[serde(flatten)]
    pub term: Term,
    chain: String,
    key: String,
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
        let term = Term {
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

    pub fn install(self, learned: &watch::Sender<Learned>, domain: &str) {
        let Self { term, chain, key } = self;
        update(learned, domain, |certificate, standing| {
            (*certificate, standing.term) = (Certificate { chain, key }, Some(term));
            standing.forgive();
        });
    }
}

/// Does nothing if the domain has left the file.
pub fn update(
    learned: &watch::Sender<Learned>,
    domain: &str,
    change: impl FnOnce(&mut Certificate, &mut Standing),
) {
    learned.send_if_modified(|learned| {
        let mut held = learned.certificates.iter_mut().zip(&mut learned.standings);
        let found = held.find(|(_, standing)| standing.domain == domain);
        found
            .map(|(certificate, standing)| change(certificate, standing))
            .is_some()
    });
}

/// Makes sure that there is a certificate for each of the configuration's domains, and no other.
/// A listener without one would never open, and the challenge would wait for that.
pub fn stock(
    config: &Config,
    store: &Arc<Store>,
    learned: &watch::Sender<Learned>,
) -> anyhow::Result<()> {
    let wanted = config.acme.as_ref().map_or(&[][..], |acme| &acme.domains);
    let held: Vec<_> = (learned.borrow().standings.iter())
        .map(|s| s.domain.clone())
        .collect();
    if held == wanted {
        return Ok(());
    }
    let store = Records::new(&config.state_dir, Some(store));
    let missing = wanted.iter().filter(|domain| !held.contains(domain));
    let mut all = (missing.map(|domain| first(&store, domain))).collect::<Result<Vec<_>, _>>()?;
    learned.send_modify(|learned| {
        all.extend(
            learned
                .certificates
                .drain(..)
                .zip(learned.standings.drain(..)),
        );
        all.retain(|(_, standing)| wanted.contains(&standing.domain));
        all.sort_by_cached_key(|(_, standing)| wanted.iter().position(|d| *d == standing.domain));
        (learned.certificates, learned.standings) = all.into_iter().unzip();
    });
    Ok(())
}

fn first(store: &Records, domain: &str) -> anyhow::Result<(Certificate, Standing)> {
    // A record that cannot be read fails the first attempt, which reports it.
    let (certificate, term) = match Issued::load(store, domain) {
        Ok(Some(Issued { term, chain, key })) => (Certificate { chain, key }, Some(term)),
        Ok(None) | Err(_) => (stand_in(domain)?, None),
    };
    let standing = Standing {
        domain: domain.to_owned(),
        term,
        ..Standing::default()
    };
    Ok((certificate, standing))
}

/// A request for this name, with a new key. Envoy 1.37 serves no P-384, rcgen's default, over QUIC.
pub fn application(domain: &str) -> anyhow::Result<(CertificateParams, KeyPair)> {
    let mut params = CertificateParams::new([domain.to_owned()])?;
    params.distinguished_name = DistinguishedName::new();
    Ok((params, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?))
}

fn stand_in(domain: &str) -> anyhow::Result<Certificate> {
    let (mut params, key) = application(domain)?;
    (params.distinguished_name).push(DnType::CommonName, "Redan stand-in");
    Ok(Certificate {
        chain: params.self_signed(&key)?.pem(),
        key: key.serialize_pem(),
    })
}
