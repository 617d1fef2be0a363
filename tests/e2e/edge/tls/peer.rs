//! A TLS client that takes any certificate and tells how the handshake went.

use std::net::SocketAddr;
use std::sync::Arc;

use redan_harness::{Certificate, Client, Version, patiently, request};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, HandshakeKind, SignatureScheme,
    SupportedProtocolVersion,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::pki::der;

pub const RSA_ONLY: &[SignatureScheme] = &[SignatureScheme::RSA_PSS_SHA256];
pub const ANY_KEY: &[SignatureScheme] = &[
    SignatureScheme::ECDSA_NISTP256_SHA256,
    SignatureScheme::ECDSA_NISTP384_SHA384,
    SignatureScheme::RSA_PSS_SHA256,
];

#[allow(deprecated)] // ring is the one provider that Redan builds.
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// It keeps its session tickets.
pub struct Peer(TlsConnector);

pub struct Visit {
    pub client: Client,
    pub certificate: CertificateDer<'static>,
    pub resumed: bool,
    /// The body of the answer to `GET /`.
    pub text: String,
}

impl Peer {
    pub fn modern(identity: Option<&Certificate>) -> Self {
        Self::new(&rustls::version::TLS13, ANY_KEY, identity)
    }

    pub fn new(
        version: &'static SupportedProtocolVersion,
        signatures: &[SignatureScheme],
        identity: Option<&Certificate>,
    ) -> Self {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[version])
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Credulous(signatures.to_vec())));
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some(identity) => {
                let key = PrivateKeyDer::from_pem_slice(identity.key_pem.as_bytes()).unwrap();
                builder
                    .with_client_auth_cert(vec![der(identity)], key)
                    .unwrap()
            }
        };
        Self(Arc::new(config).into())
    }

    /// Connects and makes one request. In TLS 1.3, only that shows whether the client was accepted.
    pub async fn visit(&self, address: SocketAddr, name: &str) -> Option<Visit> {
        let tcp = TcpStream::connect(address).await.unwrap();
        let handshake = self.0.connect(name.to_owned().try_into().unwrap(), tcp);
        let stream = patiently("a handshake", handshake).await;
        let stream = stream
            .inspect_err(|error| eprintln!("refused: {error}"))
            .ok()?;
        let session = stream.get_ref().1;
        let certificate = session.peer_certificates().unwrap()[0].clone();
        let resumed = session.handshake_kind() == Some(HandshakeKind::Resumed);
        let mut client = Client::over(stream, Version::Http1, "https").await;
        let reply = client.try_send(request("GET", "/", &[], "")).await;
        let reply = reply
            .inspect_err(|error| eprintln!("refused: {error:?}"))
            .ok()?;
        Some(Visit {
            client,
            certificate,
            resumed,
            text: reply.text(),
        })
    }
}

#[derive(Debug)]
struct Credulous(Vec<SignatureScheme>);

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
