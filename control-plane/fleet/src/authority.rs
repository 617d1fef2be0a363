//! A small certificate authority, for `redan certs` and the Kubernetes controller.

use anyhow::{Context, anyhow, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SanType,
};
use redan_config::Certificate;
use redan_config::text::hex;
use time::{Duration, OffsetDateTime};

const CA_DAYS: i64 = 3650;
/// Another machine's clock may be behind.
const BACKDATED: Duration = Duration::hours(1);
/// RFC 5280, appendix A.1.
const MAX_COMMON_NAME: usize = 64;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub expires: OffsetDateTime,
}

impl Authority {
    pub fn generate() -> anyhow::Result<Certificate> {
        let key = KeyPair::generate()?;
        // Two CAs share a bundle while one replaces the other, and are looked up by name.
        let tail = key.der_bytes().iter().rev().take(4);
        let id = hex(&Vec::from_iter(tail.copied()));
        let expires = OffsetDateTime::now_utc() + Duration::days(CA_DAYS);
        let mut params = params(&format!("Redan CA {id}"), expires);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Certificate {
            chain: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// Takes the first certificate in the chain.
    pub fn open(pem: &Certificate) -> anyhow::Result<Self> {
        let key = KeyPair::from_pem(&pem.key)
            .map_err(|_| anyhow!("its key is not unencrypted PKCS #8 in PEM"))?;
        let (_, block) = x509_parser::pem::parse_x509_pem(pem.chain.as_bytes())
            .map_err(|_| anyhow!("its certificate is not PEM"))?;
        let certificate = block.parse_x509().context("its certificate is damaged")?;
        ensure!(certificate.is_ca(), "its certificate is not a CA's");
        ensure!(
            certificate.validity().is_valid(),
            "it has expired, or is not valid yet"
        );
        ensure!(
            *certificate.public_key().subject_public_key.data == *key.der_bytes(),
            "its key does not match its certificate"
        );
        Ok(Self {
            expires: certificate.validity().not_after.to_datetime(),
            issuer: Issuer::from_ca_cert_der(&block.contents.as_slice().into(), key)?,
        })
    }

    /// With one purpose each, a client cannot pose as the server, nor the server as a client.
    pub fn issue(
        &self,
        names: &[String],
        purpose: ExtendedKeyUsagePurpose,
        expires: OffsetDateTime,
    ) -> anyhow::Result<Certificate> {
        let first = names.first().context("a certificate needs a name")?;
        let mut params = params(
            &first[..first.floor_char_boundary(MAX_COMMON_NAME)],
            expires,
        );
        params.subject_alt_names = names.iter().map(|n| san(n)).collect::<Result<_, _>>()?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Certificate {
            chain: params.signed_by(&key, &self.issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

fn params(common_name: &str, expires: OffsetDateTime) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    (params.distinguished_name).push(DnType::CommonName, common_name);
    params.not_before = OffsetDateTime::now_utc() - BACKDATED;
    params.not_after = expires;
    params
}

fn san(name: &str) -> Result<SanType, rcgen::Error> {
    Ok(match name.parse() {
        Ok(address) => SanType::IpAddress(address),
        Err(_) if name.contains("://") => SanType::URI(name.try_into()?),
        Err(_) => SanType::DnsName(name.try_into()?),
    })
}
