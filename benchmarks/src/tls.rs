//! One P-256 certificate for every proxy, and how each is told to use it with TLS 1.3 and AES-128.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use redan_harness::Certificate;
use rustls::{ClientConfig, ClientConnection};
use serde_json::json;
use tempfile::TempDir;

const NAME: &str = "localhost";

#[derive(Clone)]
pub struct Tls {
    client: Arc<ClientConfig>,
    /// The certificate and the key.
    file: String,
    _folder: Arc<TempDir>,
}

impl Tls {
    pub fn new() -> Result<Self> {
        let (certificate, folder) = (Certificate::new(NAME), TempDir::new()?);
        let file = folder.path().join("tls.pem");
        fs::write(&file, [&*certificate.pem, &certificate.key_pem].concat())?;
        Ok(Self {
            client: certificate.client_config("http/1.1"),
            file: file.display().to_string(),
            _folder: folder.into(),
        })
    }

    /// It speaks no other version.
    pub fn client(&self) -> Result<ClientConnection> {
        Ok(ClientConnection::new(
            self.client.clone(),
            NAME.try_into()?,
        )?)
    }

    /// Changes the listener in any set-up's configuration.
    pub fn secure(&self, config: &str) -> String {
        let file = &self.file;
        let socket = json!({"name": "tls", "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext",
            "common_tls_context": {
                "tls_params": {"tls_minimum_protocol_version": "TLSv1_3"},
                "alpn_protocols": ["h2", "http/1.1"],
                "tls_certificates": [{"certificate_chain": {"filename": file}, "private_key": {"filename": file}}],
            },
        }});
        let edits = [
            (
                "[server]\nlisten_http ",
                format!(
                    "[tls]\ncert_path = '{file}'\nkey_path = '{file}'\n[server]\nlisten_https "
                ),
            ),
            (
                "        - filters:\n",
                format!("        - transport_socket: {socket}\n          filters:\n"),
            ),
            (
                "listen @PROXY@;",
                format!(
                    "listen @PROXY@ ssl http2; ssl_certificate {file}; ssl_certificate_key {file}; \
                 ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;"
                ),
            ),
            (
                "bind @PROXY@",
                format!(
                    "bind @PROXY@ ssl crt {file} alpn h2,http/1.1 ssl-min-ver TLSv1.3 ciphersuites TLS_AES_128_GCM_SHA256"
                ),
            ),
        ];
        (edits.iter()).fold(config.to_owned(), |config, (old, new)| {
            config.replace(old, new)
        })
    }
}
