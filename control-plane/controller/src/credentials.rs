//! The controller's CA, and the certificates by which it and the proxies know each other.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use redan_config::Certificate;
use redan_config::ports::{Port, PortPolicy, Tls};
use redan_config::text::hex;
use redan_fleet::authority::Authority;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use time::{Duration, OffsetDateTime};

use crate::cluster::{Api, Key, MANAGER, Made, Resource};

pub struct Credentials {
    authority: Authority,
    /// The CA's certificate.
    pub root: String,
    /// It is the same for all replicas, and cannot be guessed.
    pub webhook_path: String,
    pub challenge_seed: [u8; 32],
    lifetime: Duration,
}

pub fn ca_secret(namespace: &str) -> Key {
    Key::new(Resource::Secret, namespace, "redan-ca")
}

/// An object with the label that makes it ours.
pub fn own_object(key: &Key) -> Value {
    let mut object = key.stub();
    object["metadata"]["labels"] =
        json!({"app.kubernetes.io/managed-by": MANAGER, "app.kubernetes.io/part-of": "redan"});
    object
}

/// For a Secret's `data`, or a ConfigMap's `binaryData`.
pub fn encoded<K: Into<String>, V: AsRef<[u8]>>(files: impl IntoIterator<Item = (K, V)>) -> Value {
    let encode = |(key, bytes): (K, V)| (key.into(), json!(BASE64_STANDARD.encode(bytes)));
    Value::Object(files.into_iter().map(encode).collect())
}

impl Credentials {
    /// Makes a CA if there is none, or if a certificate would soon outlast it. The proxies then get
    /// new certificates, and enforce what they have in the meantime.
    pub async fn open(api: &Api, namespace: &str, lifetime: Duration) -> anyhow::Result<Self> {
        let key = ca_secret(namespace);
        let with = |pem: Certificate| {
            let authority = Authority::open(&pem)?;
            let secret = |purpose: &str| {
                Sha256::new_with_prefix(purpose)
                    .chain_update(&pem.key)
                    .finalize()
            };
            anyhow::Ok(Self {
                challenge_seed: secret("challenge").into(),
                authority,
                webhook_path: format!("/{}", hex(&secret("webhook"))),
                root: pem.chain,
                lifetime,
            })
        };
        if let Some(stored) = api.get(&key).await?.as_ref().and_then(Made::read) {
            anyhow::ensure!(stored.is_ours, "{key} is someone else's");
            let [chain, key] = ["tls.crt", "tls.key"]
                .map(|name| stored.data.get(name).cloned().unwrap_or_default());
            match with(Certificate { chain, key }) {
                Ok(own) if own.authority.expires > OffsetDateTime::now_utc() + 2 * lifetime => {
                    return Ok(own);
                }
                Ok(_) => tracing::warn!("the CA is replaced, as it expires soon"),
                Err(error) => tracing::warn!("the CA is replaced, as {error:#}"),
            }
        }
        let (pem, mut secret) = (Authority::generate()?, own_object(&key));
        secret["data"] = encoded([("tls.crt", &pem.chain), ("tls.key", &pem.key)]);
        api.apply(&key, &secret).await?;
        with(pem)
    }

    /// The key is in this process alone, so the certificate can last as long as the CA. Only the
    /// xDS port asks for a client's.
    pub fn port(&self, port: Port, name: String) -> anyhow::Result<PortPolicy> {
        let pem = self
            .authority
            .issue(&[name], ServerAuth, self.authority.expires)?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.root.as_bytes())?)?;
        let chain = vec![CertificateDer::from_pem_slice(pem.chain.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(pem.key.as_bytes())?;
        Ok(PortPolicy {
            port,
            tls: Some(Tls::new(
                port,
                chain,
                key,
                (port == Port::Xds).then_some(roots),
            )?),
            token: None,
            privileged: Vec::new(),
        })
    }

    pub fn issue(&self, identity: String) -> anyhow::Result<Certificate> {
        let expires = OffsetDateTime::now_utc() + self.lifetime;
        (self.authority.issue(&[identity], ClientAuth, expires))
            .context("cannot issue a certificate")
    }

    /// Whether it has more than a third of a lifetime left.
    pub fn is_fresh(&self, certificate: &Certificate) -> bool {
        let block = x509_parser::pem::parse_x509_pem(certificate.chain.as_bytes()).ok();
        let expires = block.and_then(|(_, block)| {
            Some(block.parse_x509().ok()?.validity().not_after.to_datetime())
        });
        expires.is_some_and(|expires| expires > OffsetDateTime::now_utc() + self.lifetime / 3)
    }
}
