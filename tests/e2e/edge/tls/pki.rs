//! Certificates of every kind that the tests need.

use std::process::Command;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use redan_harness::{Certificate, Site};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sha2::{Digest, Sha256};

pub fn named(names: &[&str]) -> CertificateParams {
    CertificateParams::new(Vec::from_iter(names.iter().map(|&name| name.to_owned()))).unwrap()
}

/// On the one curve that every supported Envoy serves over HTTP/3.
pub fn ecdsa() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

/// ring cannot make these.
pub fn rsa() -> KeyPair {
    let mut openssl = Command::new("openssl");
    let made = openssl.args(["genpkey", "-algorithm", "RSA"]).output();
    let pem = String::from_utf8(made.expect("openssl must be on PATH").stdout).unwrap();
    KeyPair::from_pem(&pem).unwrap()
}

pub fn self_signed(params: CertificateParams, key: KeyPair) -> Certificate {
    Certificate {
        pem: params.self_signed(&key).unwrap().pem(),
        key_pem: key.serialize_pem(),
    }
}

pub fn der(certificate: &Certificate) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(certificate.pem.as_bytes()).unwrap()
}

pub fn fingerprint(certificate: &Certificate) -> String {
    let hash = Sha256::digest(der(certificate));
    let hex: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

/// Writes the two files, and returns the table that lists them.
pub fn install(site: &Site, stem: &str, certificate: &Certificate) -> String {
    site.write(&format!("{stem}.crt"), &certificate.pem);
    site.write(&format!("{stem}.key"), &certificate.key_pem);
    format!("[[tls.certificates]]\ncert_path = '{stem}.crt'\nkey_path = '{stem}.key'\n")
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = named(&[]);
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, ecdsa()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, serial: u64) -> Certificate {
        self.issue_with(|params| params.serial_number = Some(serial.into()))
    }

    pub fn intermediate(&self, serial: u64) -> Self {
        let mut params = named(&[]);
        (params.distinguished_name).push(DnType::CommonName, format!("intermediate {serial}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.serial_number = Some(serial.into());
        Self(CertifiedIssuer::signed_by(params, ecdsa(), &self.0).unwrap())
    }

    pub fn issue_with(&self, edit: impl FnOnce(&mut CertificateParams)) -> Certificate {
        let (mut params, key) = (named(&["client.test"]), ecdsa());
        edit(&mut params);
        Certificate {
            pem: params.signed_by(&key, &self.0).unwrap().pem(),
            key_pem: key.serialize_pem(),
        }
    }

    /// A revocation list with one entry, which holds until the start of that year.
    pub fn revoke(&self, serial: u64, until: i32) -> String {
        let issued = date_time_ymd(2000, 1, 1);
        let list = CertificateRevocationListParams {
            this_update: issued,
            next_update: date_time_ymd(until, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![RevokedCertParams {
                serial_number: serial.into(),
                revocation_time: issued,
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.0).unwrap().pem().unwrap()
    }
}
