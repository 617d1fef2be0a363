//! How a command reaches the admin port of a running instance.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use redan_config::address::Endpoint;
use redan_config::ports::Token;
use redan_config::{Inputs, read_ca, read_certificates};
use redan_xds::transport::Io;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::fetch;

pub struct AdminClient {
    pub endpoint: Endpoint,
    pub tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    pub token: Option<Token>,
}

/// How the server is verified.
pub enum Trust<'a> {
    Ca(&'a Path),
    /// It must have the certificate in this file, whatever the names in it.
    Exactly(&'a Path),
}

impl AdminClient {
    pub async fn get(&self, path: &str) -> anyhow::Result<(StatusCode, String)> {
        let request = self.head(Method::GET, path).body(Bytes::new().into())?;
        fetch::exchange(self.connect(), request, fetch::TIMEOUT).await
    }

    /// `wait` is how long the server may take on purpose.
    pub async fn post_json(
        &self,
        path: &str,
        body: &impl serde::Serialize,
        wait: Duration,
    ) -> anyhow::Result<(StatusCode, String)> {
        let request = (self.head(Method::POST, path))
            .header(header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(body)?.into())?;
        fetch::exchange(self.connect(), request, wait + fetch::TIMEOUT).await
    }

    fn head(&self, method: Method, path: &str) -> http::request::Builder {
        // An address may be a tunnel to a loopback port, which purges only under a loopback name.
        let host = match self.endpoint.ip() {
            Some(_) => "localhost".to_owned(),
            None => self.endpoint.to_string(),
        };
        let request = Request::builder().method(method).uri(path);
        let request = request.header(header::HOST, host);
        match &self.token {
            Some(token) => request.header(header::AUTHORIZATION, token.header()),
            None => request,
        }
    }

    async fn connect(&self) -> io::Result<Box<dyn Io>> {
        let tcp = TcpStream::connect(self.endpoint.to_string()).await?;
        let Some((config, name)) = self.tls.clone() else {
            return Ok(Box::new(tcp));
        };
        Ok(Box::new(
            TlsConnector::from(config).connect(name, tcp).await?,
        ))
    }
}

/// `pair` is the client's certificate and key.
pub fn tls(trust: Trust<'_>, pair: Option<(&Path, &Path)>) -> anyhow::Result<ClientConfig> {
    let inputs = &mut Inputs::default();
    let builder = ClientConfig::builder_with_provider(redan_config::crypto::provider())
        .with_safe_default_protocol_versions()?;
    let builder = match trust {
        Trust::Ca(path) => {
            builder.with_root_certificates(read_ca(path, inputs).map_err(anyhow::Error::msg)?)
        }
        Trust::Exactly(path) => {
            let pinned = Pinned {
                chain: read_certificates(path, inputs).map_err(anyhow::Error::msg)?,
                algorithms: builder.crypto_provider().signature_verification_algorithms,
            };
            (builder.dangerous()).with_custom_certificate_verifier(Arc::new(pinned))
        }
    };
    let Some((cert_path, key_path)) = pair else {
        return Ok(builder.with_no_client_auth());
    };
    let chain = read_certificates(cert_path, inputs).map_err(anyhow::Error::msg)?;
    let shown = key_path.display();
    let pem = (inputs.read(key_path)).with_context(|| format!("cannot read {shown}"))?;
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| anyhow!("{shown} holds no complete, unencrypted PEM private key"))?;
    (builder.with_client_auth_cert(chain, key))
        .with_context(|| format!("{shown} is not a usable key for {}", cert_path.display()))
}

#[derive(Debug)]
struct Pinned {
    chain: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.chain.first().is_some_and(|own| own[..] == leaf[..]) {
            return Ok(ServerCertVerified::assertion());
        }
        let cause = "the server's certificate is not the one in `cert_path` of [admin]";
        Err(rustls::Error::General(cause.to_owned()))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
