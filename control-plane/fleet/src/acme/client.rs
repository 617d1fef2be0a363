//! The HTTP client for a CA. It notes when the CA asks us to wait (RFC 8555, 6.6 and 7.4).

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Request, header};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use instant_acme::{Account, AccountBuilder, BodyWrapper, BytesResponse, Error, HttpClient};
use parking_lot::Mutex;
use redan_config::acme::Acme;
use redan_config::crypto;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::clock::now;

/// Let's Encrypt's limits last a week at most.
const LONGEST_WAIT: u64 = 7 * 86_400;

/// A CA, during one attempt.
pub struct Authority<'a> {
    pub settings: &'a Acme,
    last: Arc<Mutex<Answer>>,
}

#[derive(Clone, Copy, Default)]
pub struct Answer {
    /// 0 if none came.
    pub status: u16,
    /// The time that it names, or 0.
    pub retry_at: u64,
}

impl<'a> Authority<'a> {
    pub fn new(settings: &'a Acme) -> Self {
        let last = Arc::default();
        Self { settings, last }
    }

    pub fn last_answer(&self) -> Answer {
        *self.last.lock()
    }

    pub fn accounts(&self) -> anyhow::Result<AccountBuilder> {
        let connector = HttpsConnectorBuilder::new();
        let connector = match &self.settings.roots {
            None => connector.with_provider_and_platform_verifier(crypto::provider())?,
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                let certificates = CertificateDer::pem_slice_iter(pem.as_bytes());
                roots.add_parsable_certificates(certificates.flatten());
                let tls = ClientConfig::builder_with_provider(crypto::provider())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots)
                    .with_no_client_auth();
                connector.with_tls_config(tls)
            }
        };
        let connector = connector.https_only().enable_http1().build();
        Ok(Account::builder_with_http(Box::new(ObservingClient {
            client: Box::new(Client::builder(TokioExecutor::new()).build(connector)),
            last: self.last.clone(),
        })))
    }
}

struct ObservingClient {
    client: Box<dyn HttpClient>,
    last: Arc<Mutex<Answer>>,
}

impl HttpClient for ObservingClient {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let (response, last) = (self.client.request(request), self.last.clone());
        Box::pin(async move {
            last.lock().status = 0;
            let response = response.await?;
            let asked = response.parts.headers.get(header::RETRY_AFTER);
            *last.lock() = Answer {
                status: response.parts.status.as_u16(),
                retry_at: asked.and_then(|at| time(at, now())).unwrap_or(0),
            };
            Ok(response)
        })
    }
}

/// RFC 9110, 10.2.3.
fn time(retry_after: &HeaderValue, now: u64) -> Option<u64> {
    let at = match retry_after.to_str().ok()?.parse() {
        Ok(seconds) => now.saturating_add(seconds),
        Err(_) => redan_http::date(retry_after.as_bytes())?.as_secs(),
    };
    Some(at.min(now + LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_a_week_at_most() {
        let times = [
            "3600",
            "Thu, 01 Jan 1970 01:00:00 GMT",
            "99999999999",
            "soon",
        ]
        .map(|text| time(&HeaderValue::from_static(text), 10));
        assert_eq!(times, [Some(3610), Some(3600), Some(604_810), None]);
    }
}
