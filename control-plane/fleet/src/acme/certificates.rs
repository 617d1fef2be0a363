//! The certificates that gateways serve: issued ones, and placeholders for those still to come.

use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PKCS_ECDSA_P256_SHA256};
use redan_config::{Certificate, Config};
use redan_translate::RuntimeState;
use tokio::sync::watch;

use super::{Issued, Records, Renewal};
use crate::store::Store;

/// Keeps the runtime state's certificates, and when each is due.
pub struct Certificates {
    pub(super) store: Arc<Store>,
    runtime: watch::Sender<RuntimeState>,
    /// In the order of the file's domains.
    held: Mutex<Vec<(Certificate, Renewal)>>,
}

impl Certificates {
    pub fn new(store: Arc<Store>, runtime: watch::Sender<RuntimeState>) -> Self {
        let held = Mutex::default();
        Self {
            store,
            runtime,
            held,
        }
    }

    pub fn renewals(&self) -> Vec<Renewal> {
        Vec::from_iter(self.held.lock().iter().map(|(_, renewal)| renewal.clone()))
    }

    /// Makes sure that there is a certificate for each of the configuration's domains, and no other.
    /// A listener without one would never open, and the challenge would wait for that. Blocks.
    pub fn provide_for(&self, config: &Config) -> anyhow::Result<()> {
        let wanted = config.acme.as_ref().map_or(&[][..], |acme| &acme.domains);
        let known = Vec::from_iter(self.renewals().into_iter().map(|renewal| renewal.domain));
        if known == wanted {
            return Ok(());
        }
        let records = Records::new(&config.state_dir, Some(&self.store));
        let missing = wanted.iter().filter(|domain| !known.contains(domain));
        let added =
            (missing.map(|domain| first(&records, domain))).collect::<Result<Vec<_>, _>>()?;
        self.edit(|held| {
            held.extend(added);
            held.retain(|(_, renewal)| wanted.contains(&renewal.domain));
            held.sort_by_cached_key(|(_, renewal)| {
                wanted.iter().position(|d| *d == renewal.domain)
            });
        });
        Ok(())
    }

    pub(super) fn install(&self, domain: &str, Issued { term, chain, key }: Issued) {
        self.update(domain, |certificate, renewal| {
            (*certificate, renewal.term) = (Certificate { chain, key }, Some(term));
            renewal.reset();
        });
    }

    pub(super) fn forget_failures(&self) {
        self.edit(|held| held.iter_mut().for_each(|(_, renewal)| renewal.reset()));
    }

    /// Does nothing if the domain has left the file.
    pub(super) fn update(&self, domain: &str, change: impl FnOnce(&mut Certificate, &mut Renewal)) {
        self.edit(|held| {
            if let Some((certificate, renewal)) = held.iter_mut().find(|(_, r)| r.domain == domain)
            {
                change(certificate, renewal);
            }
        });
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<(Certificate, Renewal)>)) {
        let mut held = self.held.lock();
        change(&mut held);
        let certificates = Vec::from_iter(held.iter().map(|(certificate, _)| certificate.clone()));
        self.runtime.send_if_modified(|runtime| {
            std::mem::replace(&mut runtime.certificates, certificates) != runtime.certificates
        });
    }
}

fn first(store: &Records, domain: &str) -> anyhow::Result<(Certificate, Renewal)> {
    // A record that cannot be read fails the first attempt, which reports it.
    let (certificate, term) = match Issued::load(store, domain) {
        Ok(Some(Issued { term, chain, key })) => (Certificate { chain, key }, Some(term)),
        Ok(None) | Err(_) => (placeholder(domain)?, None),
    };
    let renewal = Renewal {
        domain: domain.to_owned(),
        term,
        ..Renewal::default()
    };
    Ok((certificate, renewal))
}

/// A request for this name, with a new key. Envoy 1.37 serves no P-384, rcgen's default, over QUIC.
pub fn request_for(domain: &str) -> anyhow::Result<(CertificateParams, KeyPair)> {
    let mut params = CertificateParams::new([domain.to_owned()])?;
    params.distinguished_name = DistinguishedName::new();
    Ok((params, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?))
}

fn placeholder(domain: &str) -> anyhow::Result<Certificate> {
    let (mut params, key) = request_for(domain)?;
    (params.distinguished_name).push(DnType::CommonName, "Redan stand-in");
    Ok(Certificate {
        chain: params.self_signed(&key)?.pem(),
        key: key.serialize_pem(),
    })
}
